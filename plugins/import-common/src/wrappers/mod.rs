//! Takes off the programs that only stand between a client and its server.

mod docker;
mod mcp_remote;
mod mounts;
mod windows;

use std::mem::take;

use mcpbay_sdk::importer::{Command, Target};

use crate::draft::Draft;
use crate::words::{self, assignment, program_name};
use crate::{Findings, naming};

const MAX_WRAPPERS: usize = 8;

/// `is_one_line` says that `argv` is a single string, which may be a whole command line.
pub fn unwrap(
    mut argv: Vec<String>,
    is_one_line: bool,
    draft: &mut Draft,
    findings: &mut Findings,
) -> Result<Target, String> {
    if is_one_line {
        argv = last_of_chain(chain_in(&argv[0])?, draft)?;
    }
    for _ in 0..MAX_WRAPPERS {
        let program = argv.first().ok_or("its command names no program to run; add one")?;
        let inner = match program_name(program).as_str() {
            "cmd" => windows::inside_cmd(&argv),
            "wsl" => windows::inside_wsl(&argv, draft),
            _ => None,
        };
        let Some(inner) = inner else {
            return innermost(argv, draft, findings);
        };
        let chain = match inner.as_slice() {
            [line] => chain_in(line)?,
            words => words.split(|word| word == "&&" || word == "&").map(Vec::from).collect(),
        };
        argv = last_of_chain(chain, draft)?;
    }
    Err(format!("its command is inside over {MAX_WRAPPERS} wrappers; remove them"))
}

pub fn split_if(is_one_line: bool, argv: Vec<String>) -> Result<Vec<String>, String> {
    if is_one_line { words::split(&argv[0]) } else { Ok(argv) }
}

fn innermost(
    argv: Vec<String>,
    draft: &mut Draft,
    findings: &mut Findings,
) -> Result<Target, String> {
    if let Some(arguments) = docker::run_arguments(&argv, draft) {
        docker::read(arguments, draft, findings)
    } else if let Some(arguments) = mcp_remote::arguments(&argv) {
        mcp_remote::read(arguments, draft, findings)
    } else {
        let env = take(&mut draft.env).into_iter().collect();
        Ok(Target::Command(Command { argv, env, cwd: draft.cwd.take() }))
    }
}

/// Splits a command line whose program may be a path with spaces and no quotes.
fn chain_in(line: &str) -> Result<Vec<Vec<String>>, String> {
    if !line.contains(char::is_whitespace) && !line.starts_with(['"', '\'']) {
        return Ok(vec![vec![line.to_owned()]]);
    }
    let (program, arguments) = line.split_at(unquoted_path_length(line));
    if program.is_empty() {
        return words::chain(line);
    }
    let mut chain = words::chain(&format!("program{arguments}"))?;
    chain[0][0] = program.to_owned();
    Ok(chain)
}

/// A path goes on over its spaces for as long as more folders follow and no argument has begun.
fn unquoted_path_length(line: &str) -> usize {
    let is_rooted = |word: &str| {
        word.starts_with(['/', '\\', '~', '.', '$'])
            || word.get(1..3) == Some(":\\")
            || word.contains(":/")
    };
    if !is_rooted(line.split(' ').next().unwrap_or(line)) {
        return 0;
    }
    let words: Vec<_> = line.split(' ').take(64).collect();
    let is_program = |word: &str| {
        let extensions = [".exe", ".cmd", ".bat", ".sh", ".py", ".js"];
        naming::is_launcher(word) || extensions.iter().any(|end| word.ends_with(end))
    };
    let mut count = 1;
    for (index, pair) in words.windows(2).enumerate() {
        let begins_argument = is_rooted(pair[1]) || pair[1].starts_with(['-', '"', '\'', '@', '&']);
        if is_program(pair[0]) || pair[0].ends_with('\\') || begins_argument {
            break;
        }
        if pair[1].contains(['/', '\\']) || pair[1].ends_with(".exe") {
            count = index + 2;
        }
    }
    if count == 1 { 0 } else { words[..count].join(" ").len() }
}

/// Reads `cd notes && set MODE=fast && A=1 node server.js`, where all but the last only prepare.
fn last_of_chain(mut chain: Vec<Vec<String>>, draft: &mut Draft) -> Result<Vec<String>, String> {
    let mut argv = chain.pop().unwrap_or_default();
    for command in &chain {
        let words: Vec<_> = command.iter().map(String::as_str).collect();
        match words.as_slice() {
            ["cd", folder] | ["cd", "/d", folder] => draft.cwd = Some((*folder).to_owned()),
            ["chcp", ..] => {}
            ["set" | "export", word] if let Some((name, value)) = assignment(word) => {
                draft.env.insert(name.to_owned(), value.to_owned());
            }
            _ => return Err(words::SEVERAL_COMMANDS.into()),
        }
    }
    let assignments: Vec<_> = argv.iter().map_while(|word| assignment(word)).collect();
    let count = assignments.len();
    draft.env.extend(assignments.into_iter().map(|(name, value)| (name.into(), value.into())));
    Ok(argv.split_off(count))
}
