//! A URL, or the command that starts a server.

use std::mem::take;

use import_common::Map;
use import_common::words::{assignment, program_name};

pub fn is_one(words: &[String]) -> bool {
    let words = words.strip_prefix(&["sudo".to_owned()]).unwrap_or(words);
    let has_any = |verbs: &[&str]| words.iter().any(|word| verbs.contains(&word.as_str()));
    match words {
        [] => false,
        [only] => is_url(only),
        [program, ..] => match program_name(program).as_str() {
            "npx" | "pnpx" | "bunx" | "uvx" | "dnx" | "node" | "mcp-remote" | "cmd" | "wsl" => true,
            "python" | "python3" => !has_any(&["pip", "venv"]),
            "java" => has_any(&["-jar"]),
            "docker" | "podman" | "uv" | "pipx" | "deno" => has_any(&["run"]),
            "npm" | "pnpm" | "yarn" | "bun" => has_any(&["exec", "dlx", "x"]),
            _ => false,
        },
    }
}

pub fn is_url(word: &str) -> bool {
    let is_scheme =
        |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    word.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// What `cd` and `export` have prepared for the next command.
#[derive(Default)]
pub struct Surroundings {
    cwd: Option<String>,
    env: Map,
}

impl Surroundings {
    /// Says whether the command was such a preparation.
    pub fn take_in(&mut self, words: Vec<String>) -> bool {
        match words.as_slice() {
            [cd, folder] if cd == "cd" => self.cwd = Some(folder.clone()),
            [export, rest @ ..] if export == "export" || export == "set" => _ = self.assign(rest),
            _ => return false,
        }
        true
    }

    pub fn entry(&mut self, mut words: Vec<String>) -> Map {
        let mut words = words.split_off(self.assign(&words));
        let mut entry = Map::default();
        match words.as_mut_slice() {
            [url] => entry.push("url", take(url)),
            _ => entry.push("command", words),
        }
        entry.push("env", take(&mut self.env));
        entry.0.extend(self.cwd.take().map(|cwd| ("cwd".to_owned(), cwd.into())));
        entry
    }

    /// Takes in the leading `NAME=value` words, and counts them.
    fn assign(&mut self, words: &[String]) -> usize {
        let pairs = words.iter().map_while(|word| assignment(word));
        pairs.map(|(name, value)| self.env.push(name, value)).count()
    }
}
