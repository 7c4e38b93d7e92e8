//! Continue's `mcpServers` and Goose's `extensions`, whole or as fragments.

use import_common::{Findings, Map, Node};

pub const CONTAINERS: [&str; 3] = ["mcpServers", "mcp_servers", "extensions"];
const GOOSE_OWN_TYPES: [&str; 4] = ["builtin", "platform", "frontend", "inline_python"];

pub fn read(document: Node, findings: &mut Findings) {
    match document {
        Node::Map(map) if map.0.iter().any(|(key, _)| CONTAINERS.contains(&key.as_str())) => {
            for (key, entries) in map.0 {
                match key.as_str() {
                    "extensions" => findings.add_all(entries, &from_goose),
                    key if CONTAINERS.contains(&key) => findings.add_all(entries, &from_continue),
                    _ => {}
                }
            }
        }
        fragment => findings.add_fragment(fragment, &|entry| {
            let is_goose = ["cmd", "uri", "bundled"].iter().any(|key| !entry.get(key).is_null());
            if is_goose { from_goose(entry) } else { from_continue(entry) }
        }),
    }
}

fn from_continue(entry: &mut Map) -> bool {
    if let Node::Map(mut options) = entry.take("requestOptions") {
        entry.underlay("headers", options.take("headers").members().to_vec());
        entry.0.extend(
            options.0.into_iter().map(|(key, value)| (format!("requestOptions.{key}"), value)),
        );
    }
    if let Some(key) = entry.take("apiKey").text() {
        entry.underlay("headers", vec![("Authorization".into(), format!("Bearer {key}").into())]);
    }
    entry.milliseconds_to_seconds("connectionTimeout", "startTimeout");
    true
}

fn from_goose(entry: &mut Map) -> bool {
    entry.rename("cmd", "command");
    entry.rename("envs", "env");
    entry.rename("timeout", "callTimeout");
    entry.pass_variables("env_keys");
    !entry.get("type").text().is_some_and(|kind| GOOSE_OWN_TYPES.contains(&kind))
}
