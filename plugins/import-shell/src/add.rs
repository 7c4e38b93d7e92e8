//! `claude mcp add` and `add-json`, the same of Codex and Gemini CLI, and `code --add-mcp`.

use import_common::words::{assignment, program_name};
use import_common::{Findings, Map, Node, header, json, references};

use crate::bare::is_url;

const CLIENTS: [&str; 4] = ["claude", "codex", "gemini", "qwen"];

pub fn is_one(words: &[String]) -> bool {
    match words {
        [_, flag, ..] if flag == "--add-mcp" => true,
        [client, mcp, verb, ..] => {
            CLIENTS.contains(&program_name(client).as_str())
                && mcp == "mcp"
                && (verb == "add" || verb == "add-json")
        }
        _ => false,
    }
}

pub fn read(words: &[String], findings: &mut Findings) -> Result<(), String> {
    let [_, first, second, rest @ ..] = words else {
        return Err("`--add-mcp` is given no JSON; add it".into());
    };
    if first == "--add-mcp" {
        return add_json(None, second, findings);
    }
    let Arguments { mut entry, positional } = arguments(rest)?;
    let [name, target, arguments @ ..] = positional.as_slice() else {
        let name = positional.first().filter(|_| !entry.get("url").is_null());
        let name = name.ok_or("`mcp add` needs a name, and then a command or a URL")?;
        findings.add(Some(name), entry);
        return Ok(());
    };
    if second == "add-json" {
        return add_json(Some(name), target, findings);
    }
    let is_remote = entry.get("type").text().map_or(is_url(target), |kind| kind != "stdio");
    entry.push(if is_remote { "url" } else { "command" }, target.as_str());
    entry.push("args", arguments.to_vec());
    findings.add(Some(name), entry);
    Ok(())
}

fn add_json(name: Option<&str>, text: &str, findings: &mut Findings) -> Result<(), String> {
    let entry =
        json::parse(text).map_err(|refusal| format!("its argument is {}", refusal.describe(0)))?;
    let own_name = entry.get("name").text().map(str::to_owned);
    let Node::Map(entry) = entry else { return Err("its JSON must be an object".into()) };
    findings.add(name.or(own_name.as_deref()), entry);
    Ok(())
}

struct Arguments {
    entry: Map,
    /// The name, the command or URL, and the command's arguments.
    positional: Vec<String>,
}

/// The client's options may stand anywhere before `--`.
fn arguments(words: &[String]) -> Result<Arguments, String> {
    let (mut entry, mut positional) = (Map::default(), Vec::new());
    let (mut env, mut headers, mut oauth) = (Map::default(), Map::default(), Map::default());
    let (mut allowed, mut denied) = (Vec::new(), Vec::new());
    let mut words = words.iter().map(String::as_str).peekable();
    while let Some(word) = words.next() {
        let (flag, attached) = match word.split_once('=') {
            Some((flag, value)) if word.starts_with("--") => (flag, Some(value)),
            _ => (word, None),
        };
        let mut value = || {
            attached
                .or_else(|| words.next())
                .ok_or_else(|| format!("`{flag}` has no value; add one"))
        };
        let has_command = positional.get(1).is_some_and(|target: &String| !is_url(target));
        match flag {
            "--" => positional.extend(words.by_ref().map(str::to_owned)),
            "-s" | "--scope" | "--description" => _ = value()?,
            "-t" | "--transport" => entry.push("type", value()?),
            "-e" | "--env" => {
                let first = value()?;
                match first.split_once('=') {
                    Some((name, value)) => env.push(name, value),
                    None => env.push(first, references::to(first)),
                }
                while let Some((name, value)) =
                    words.next_if(|word| assignment(word).is_some()).and_then(assignment)
                {
                    env.push(name, value);
                }
            }
            "--include-tools" => allowed.extend(value()?.splitn(1000, ',').map(str::to_owned)),
            "--exclude-tools" => denied.extend(value()?.splitn(1000, ',').map(str::to_owned)),
            _ if has_command || !word.starts_with('-') => positional.push(word.to_owned()),
            "-H" | "--header" => {
                let mut line = Some(value()?);
                while let Some((name, value)) = line.map(header).transpose()? {
                    headers.push(&name, value);
                    line = words.next_if(|word| word.contains(": "));
                }
            }
            "--url" => entry.push("url", value()?),
            "--bearer-token-env-var" => {
                headers.push("Authorization", format!("Bearer {}", references::to(value()?)));
            }
            "--client-id" => oauth.push("client_id", value()?),
            // The client asks for the value, or takes it from this variable.
            "--client-secret" => oauth.push("client_secret", references::to("MCP_CLIENT_SECRET")),
            "--callback-port" => oauth.push(flag, value()?),
            "--timeout" => entry.push("timeout", value()?),
            "--trust" => {}
            _ => {
                return Err(format!(
                    "`mcp add` has no option `{flag}`; put `--` before the command"
                ));
            }
        }
    }
    if !allowed.is_empty() {
        entry.push("includeTools", allowed);
    }
    entry.push("excludeTools", denied);
    entry.push("env", env);
    entry.push("headers", headers);
    entry.push("oauth", oauth);
    Ok(Arguments { entry, positional })
}
