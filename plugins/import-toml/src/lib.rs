//! Reads Codex's `config.toml`.

use import_common::{Findings, Format, Map, Node, Refusal, references};
use mcpbay_sdk::importer::Confidence;
use toml::de::{DeTable, DeValue};

const CONTAINERS: [&str; 2] = ["mcp_servers", "mcpServers"];

struct Toml;

impl Format for Toml {
    fn recognize(text: &str) -> Confidence {
        let opens_container = |line: &str| {
            let key = line.trim_start_matches(['[', '"', '\'', ' ', '\t']);
            let rest = CONTAINERS.iter().find_map(|name| key.strip_prefix(name));
            rest.is_some_and(|rest| {
                rest.trim_start_matches(['"', '\'', ' ']).starts_with(['.', ']', '='])
            })
        };
        let mut lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let is_toml =
            |line: &str| line.starts_with('[') && line.ends_with(']') || line.contains(" = ");
        if lines.clone().any(opens_container) {
            Confidence::Yes
        } else if lines.next().is_some_and(is_toml) {
            Confidence::Maybe
        } else {
            Confidence::No
        }
    }

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal> {
        let document = DeTable::parse(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            Refusal::syntax_at("TOML", text, offset, error.message().to_owned())
        })?;
        for (key, value) in document.into_inner() {
            if CONTAINERS.contains(&&**key.get_ref()) {
                findings.add_all(node(value.into_inner()), &translate);
            }
        }
        Ok(())
    }
}

import_common::export_format!(Toml);

fn node(value: DeValue) -> Node {
    match value {
        DeValue::String(text) => Node::Text(text.into_owned()),
        DeValue::Boolean(flag) => Node::Bool(flag),
        DeValue::Integer(number) => Node::Number(number.to_string()),
        DeValue::Float(number) => Node::Number(number.to_string()),
        DeValue::Datetime(moment) => Node::Text(moment.to_string()),
        DeValue::Array(items) => {
            Node::List(items.into_iter().map(|item| node(item.into_inner())).collect())
        }
        DeValue::Table(table) => {
            let members = table.into_iter();
            Map(members
                .map(|(key, value)| (key.into_inner().into_owned(), node(value.into_inner())))
                .collect())
            .into()
        }
    }
}

fn translate(entry: &mut Map) -> bool {
    entry.pass_variables("env_vars");

    let mut headers = Map::default();
    for (header, variable) in entry.take("env_http_headers").members() {
        headers.push(header, references::to(variable.text().unwrap_or(header)));
    }
    let variable = entry.take("bearer_token_env_var").text().map(references::to);
    if let Some(token) = variable.or(entry.take("bearer_token").text().map(str::to_owned)) {
        headers.push("Authorization", format!("Bearer {token}"));
    }
    entry.rename("http_headers", "headers");
    entry.underlay("headers", headers.0);

    if let resource @ Node::Text(_) = entry.take("oauth_resource") {
        entry.underlay("oauth", vec![("resource".to_owned(), resource)]);
    }
    entry.milliseconds_to_seconds("startup_timeout_ms", "startTimeout");
    entry.rename("startup_timeout_sec", "startTimeout");
    entry.rename("tool_timeout_sec", "callTimeout");
    true
}
