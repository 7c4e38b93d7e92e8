//! Definitions as a file that `serve` accepts.

use serde_json::{Map, Value, json};

use crate::definition::{Definition, Target};

/// The entry of `mcpServers` that imports as `definition`, secrets and all.
pub fn entry(definition: &Definition) -> Value {
    let members = match &definition.target {
        Target::Command(target) => {
            let (command, args) = match target.command.as_slice() {
                // As a string, it would be read as a whole command line.
                [only]
                    if only
                        .contains(|each: char| each.is_whitespace() || "\"'=".contains(each)) =>
                {
                    (json!([only]), json!([]))
                }
                [program, args @ ..] => (json!(program), json!(args)),
                [] => (Value::Null, Value::Null),
            };
            json!({"command": command, "args": args, "env": target.env, "cwd": target.cwd})
        }
        Target::Image(target) => json!({
            "image": target.image,
            "entrypoint": target.entrypoint,
            "args": target.command,
            "env": target.env,
        }),
        Target::Remote(target) => {
            json!({"type": target.transport, "url": target.url, "headers": target.headers})
        }
    };
    let mut entry: Map<_, _> = members
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| ![Value::Null, json!([]), json!({})].contains(value))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    if !definition.enabled {
        entry.insert("disabled".into(), true.into());
    }
    if let Value::Object(settings) = json!(definition.settings) {
        entry.extend(settings);
    }
    entry.into()
}
