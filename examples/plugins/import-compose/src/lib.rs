//! Reads the MCP servers in a Docker Compose file.
//!
//! ```sh
//! mcpbay import compose.yaml --importer import-compose
//! ```
//!
//! A service is taken for a server if it has `mcp` in its name or image, or has an `x-mcp` key.
//! That is `true`, `false`, or a map of mcpbay's own settings, such as `x-mcp: { path: /sse }`.

mod service; // One service becomes a definition.
mod variables; // Compose's interpolation becomes references.

use mcpbay_sdk::importer::{Confidence, Importer, Note, Report};
use serde_json::Value;

struct Compose;

impl Importer for Compose {
    fn recognize(text: String) -> Confidence {
        match parse(&text) {
            Ok(file) if file["services"].is_object() => Confidence::Yes,
            Err(_) if text.contains("services:") => Confidence::Maybe,
            _ => Confidence::No,
        }
    }

    fn read(text: String) -> Result<Report, String> {
        let file = parse(&text)?;
        let services =
            file["services"].as_object().ok_or("it has no `services`; give a Compose file")?;
        let mut report = Report::default();
        if !file["include"].is_null() {
            let message = "`include` is dropped: import what `docker compose config` prints".into();
            report.warnings.push(Note { server: None, message });
        }
        for (name, service) in services {
            let says_mcp = |text: &str| text.to_lowercase().contains("mcp");
            let image = service["image"].as_str().unwrap_or_default();
            match &service["x-mcp"] {
                Value::Bool(false) => {}
                Value::Null if !says_mcp(name) && !says_mcp(image) => {
                    report
                        .warning(name, "it is skipped; if it is an MCP server, add `x-mcp: true`");
                }
                _ => match service::read(name, service) {
                    Ok((server, warnings)) => {
                        report.add(server);
                        warnings.into_iter().for_each(|warning| report.warning(name, warning));
                    }
                    Err(problem) => report.problem(name, problem),
                },
            }
        }
        if report.servers.is_empty() && report.problems.is_empty() {
            return Err("no service looks like an MCP server; mark each with `x-mcp: true`".into());
        }
        Ok(report)
    }
}

fn parse(text: &str) -> Result<Value, String> {
    // Web pages leave them behind, and YAML takes them for letters.
    let has_hard_space = |line: &str| line.contains('\u{a0}') && !line.trim().starts_with('#');
    if let Some(index) = text.lines().position(has_hard_space) {
        return Err(format!("line {} has a no-break space; type a plain one", index + 1));
    }
    // A snippet could quote a secret. `NO` and `007` stay as they were typed.
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| format!("it is not valid YAML: {error}"))
}

mcpbay_sdk::export_importer!(Compose, "recognize": true);
