//! Names for servers that come without one.

use mcpbay_sdk::importer::Target;

use crate::words::program_name;

/// Programs that run the server that their arguments name.
const LAUNCHERS: [&str; 17] = [
    "npx", "pnpx", "bunx", "uvx", "pipx", "dnx", "npm", "pnpm", "yarn", "bun", "uv", "node",
    "deno", "python", "python3", "java", "dotnet",
];
const VERBS: [&str; 5] = ["run", "exec", "dlx", "x", "tool"];
const FLAGS_WITH_A_VALUE: [&str; 12] = [
    "-p",
    "--package",
    "--from",
    "--with",
    "--python",
    "--directory",
    "--project",
    "--spec",
    "--registry",
    "--index",
    "--index-url",
    "--default-index",
];

pub fn is_launcher(program: &str) -> bool {
    LAUNCHERS.contains(&program_name(program).as_str())
}

/// The index in `argv` of the package or script that a launcher runs, or else of the program.
pub(crate) fn subject(argv: &[String]) -> usize {
    if !argv.first().is_some_and(|program| is_launcher(program)) {
        return 0;
    }
    let is_subject = |&index: &usize| {
        let (previous, word) = (argv[index - 1].as_str(), argv[index].as_str());
        !word.starts_with('-') && !VERBS.contains(&word) && !FLAGS_WITH_A_VALUE.contains(&previous)
    };
    (1..argv.len()).find(is_subject).unwrap_or(0)
}

pub(crate) fn name_for(target: &Target) -> String {
    let path = match target {
        Target::Command(command) => &command.argv[subject(&command.argv)],
        Target::Image(image) => &image.image,
        Target::Remote(remote) => return host(&remote.url).to_owned(),
    };
    // `@playwright/mcp` and `notes/dist/index.js` are not called after their last part.
    let is_generic = |name: &&str| {
        ["", ".", "mcp", "server", "mcp-server", "index", "main", "dist", "build", "src"]
            .contains(name)
    };
    let mut names = path.rsplit(['/', '\\']).map(|part| {
        let name = part.trim_start_matches('@').split(['@', ':', '=', '[', '?']).next();
        let name = name.unwrap_or(part);
        let extensions = [".js", ".mjs", ".ts", ".py", ".jar", ".exe", ".git"];
        extensions.iter().find_map(|extension| name.strip_suffix(extension)).unwrap_or(name)
    });
    names.find(|name| !is_generic(name)).unwrap_or("server").to_owned()
}

fn host(url: &str) -> &str {
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    let authority = address.split(['/', '?', '#']).next().unwrap_or(address);
    authority.rsplit('@').next().unwrap_or(authority)
}
