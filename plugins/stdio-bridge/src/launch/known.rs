//! Defaults for well-known packages. The operator's own settings override each of them.

use mcpbay_sdk::launch::Plan;

const VARIANTS: [&str; 4] = ["node", "node-headed", "python", "python-headed"];
const BROWSER_DRIVERS: [&str; 3] = ["playwright", "puppeteer", "chrome-devtools"];

pub fn defaults(package: Option<&str>, variant: Option<&str>) -> Result<Plan, String> {
    if let Some(unknown) = variant.filter(|variant| !VARIANTS.contains(variant)) {
        return Err(format!("there is no variant `{unknown}`; use one of {}", VARIANTS.join(", ")));
    }
    let headed = is_headed(package, variant);
    let mut plan = Plan { headed, per_session: headed, ..Plan::default() };
    if package == Some("@modelcontextprotocol/server-memory") {
        // It writes beside its own code, which is read-only here, and loses parallel writes.
        plan.env.push(("MEMORY_FILE_PATH".into(), "{home}/memory.jsonl".into()));
        plan.max_concurrency = Some(1);
    }
    Ok(plan)
}

pub fn is_headed(package: Option<&str>, variant: Option<&str>) -> bool {
    match variant {
        Some(variant) => variant.ends_with("-headed"),
        None => package.is_some_and(|name| BROWSER_DRIVERS.iter().any(|part| name.contains(part))),
    }
}
