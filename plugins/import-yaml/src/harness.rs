//! The patch rows of DeepSeek Harness: those of its MCP client, and of its OAuth bridge.

use import_common::{Findings, Map, Node};

use crate::javascript;

pub const NAME_KEY: &str = "serverName";

pub fn is_row(node: &Node) -> bool {
    ["insert", "config", "id"].iter().any(|key| !node.get(key).is_null())
}

pub fn read(rows: Vec<Node>, findings: &mut Findings) {
    for row in rows {
        let Node::Map(mut row) = row else { continue };
        let is_client = row.get("name").text().is_some_and(|name| name.ends_with("-mcp-client"));
        match row.take_any(&["insert", "config"]) {
            Node::List(rows) => read(rows, findings),
            Node::Map(config) if is_client || !config.get(NAME_KEY).is_null() => {
                server(row, config, findings)
            }
            _ => {}
        }
    }
}

fn server(mut row: Map, mut config: Map, findings: &mut Findings) {
    let name = config.take(NAME_KEY);
    config.push("disabled", row.take("disabled"));
    if let Some((key, _)) = config.0.iter().find(|(_, value)| javascript::is_in(value)) {
        let cause = format!("`{key}` holds JavaScript that cannot be run here; write its value");
        return findings.refuse(name.text(), cause);
    }
    config.milliseconds_to_seconds("toolCallTimeoutMs", "callTimeout");
    config.take_any(&["failOnStartupError", "callbackPort"]);

    // The bridge runs `mcp-remote`, so its row is read as that command.
    let (strategy, extra) = (config.take("transportStrategy"), config.take("extraArgs"));
    if !strategy.is_null() || !extra.is_null() {
        let mut argv = vec!["mcp-remote".into(), config.take("url")];
        argv.retain(|word| !word.is_null());
        if !strategy.is_null() {
            argv.extend(["--transport".into(), strategy]);
        }
        for (header, value) in config.take("headers").members() {
            let value = value.text().unwrap_or_default();
            argv.extend(["--header".into(), format!("{header}:{value}").into()]);
        }
        argv.extend_from_slice(extra.items());
        config.push("command", Node::List(argv));
    }
    findings.add(name.text(), config);
}
