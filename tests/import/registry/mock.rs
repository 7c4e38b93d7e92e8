//! A registry on loopback that follows the reading half of the published OpenAPI description.

use std::collections::HashMap;

use http::Response;
use mcpbay_tests::fixture::Remote;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

/// A registry may give fewer items than `limit` asks for.
const PAGE_SIZE: usize = 2;

/// A `ServerResponse` for the latest version of an active server.
pub fn entry(name: &str, members: Value) -> Value {
    let server = json!({"name": name, "description": "Does things", "version": "1.0.0"});
    json!({
        "server": mcpbay_tests::fixture::with(server, members),
        "_meta": {"io.modelcontextprotocol.registry/official": {"status": "active", "isLatest": true}},
    })
}

pub fn official(entry: &mut Value) -> &mut Value {
    &mut entry["_meta"]["io.modelcontextprotocol.registry/official"]
}

pub fn serving(entries: Vec<Value>) -> Remote {
    let registry = Remote::start(&[]);
    registry.intercept(move |request| {
        let url = Url::parse(&format!("http://registry{}", request.target)).unwrap();
        let (status, body) = match answer(&url, entries.clone()) {
            Some(body) => (200, body),
            None => (404, json!({"error": "Server not found"})),
        };
        Some(reply(status, body.to_string()))
    });
    registry
}

pub fn reply(status: u16, body: String) -> Response<String> {
    Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body)
        .unwrap()
}

fn answer(url: &Url, mut entries: Vec<Value>) -> Option<Value> {
    let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
    let mut keep_version = |version: &str| {
        entries.retain_mut(|entry| match version {
            "latest" => official(entry)["isLatest"] == true,
            _ => entry["server"]["version"] == version,
        });
    };
    match url.path_segments()?.collect::<Vec<_>>()[..] {
        ["v0.1", "servers", name, "versions", version] => {
            keep_version(version);
            let (name, _) = form_urlencoded::parse(name.as_bytes()).next()?;
            entries.into_iter().find(|entry| entry["server"]["name"] == *name)
        }
        ["v0.1", "servers"] => {
            query.get("version").inspect(|version| keep_version(version));
            let search = query.get("search").cloned().unwrap_or_default();
            entries.retain(|entry| entry["server"]["name"].as_str().unwrap().contains(&search));
            // Cursors are opaque, so these hold characters that need escaping.
            let start =
                query.get("cursor").map_or(0, |cursor| cursor["a+b&c=".len()..].parse().unwrap());
            let end = entries.len().min(start + PAGE_SIZE);
            let next = (end < entries.len()).then(|| format!("a+b&c={end}"));
            Some(
                json!({"servers": entries[start..end], "metadata": {"nextCursor": next, "count": end - start}}),
            )
        }
        _ => None,
    }
}
