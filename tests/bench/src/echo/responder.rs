//! Answers one message, whatever carried it.

use std::io::Write;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Server;
use crate::wire::{LEGACY_VERSION, MODERN_VERSION, excerpt, text};

pub struct Responder {
    modern: bool,
    envelope: Vec<u8>,
    opening: Vec<u8>,
    filler: Vec<u8>,
}

pub struct Reply<'a> {
    /// The HTTP status that the era gives this reply.
    pub status: u16,
    pub opens_session: bool,
    /// The message, in parts so that no payload is copied.
    pub parts: [&'a [u8]; 4],
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    protocol_version: Option<&'a str>,
    arguments: Arguments,
    #[serde(rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
struct Arguments {
    /// Asks for the text to be filled up to this many bytes.
    fill: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
}

impl Responder {
    pub fn new(server: Server) -> Self {
        let modern = server.is_modern();
        Self { modern, envelope: Vec::new(), opening: Vec::new(), filler: Vec::new() }
    }

    /// The reply to `message`, if it is a request.
    pub fn answer<'a>(&'a mut self, message: &'a [u8]) -> Result<Option<Reply<'a>>> {
        let text = text::cut_out(message, &mut self.envelope);
        let request: Request = serde_json::from_slice(&self.envelope)
            .with_context(|| format!("not a JSON-RPC message: {}", excerpt(message)))?;
        let (Some(id), Some(method)) = (request.id, request.method) else { return Ok(None) };
        let in_era = !self.modern || request.params.meta.version == Some(MODERN_VERSION);
        self.opening.clear();
        write!(self.opening, r#"{{"jsonrpc":"2.0","id":{id},"#)?;

        if method == "tools/call" && in_era {
            let filler_bytes = request.params.arguments.fill.unwrap_or(0);
            if self.filler.len() != filler_bytes.saturating_sub(text::LABEL_BYTES) {
                self.filler = text::Filler::Plain.of(filler_bytes);
            }
            self.opening.extend_from_slice(br#""result":{"content":[{"type":"text","text":""#);
            let closing = if self.modern { r#""}],"resultType":"complete"}}"# } else { r#""}]}}"# };
            let parts = [&self.opening, text, &self.filler, closing.as_bytes()];
            return Ok(Some(Reply { status: 200, opens_session: false, parts }));
        }

        let (status, member, value) = match result(self.modern, method, &request.params) {
            _ if !in_era => (400, "error", unsupported_version(&request.params)),
            Some(result) => (200, "result", result),
            None => {
                let status = if self.modern { 404 } else { 200 };
                (status, "error", json!({"code": -32601, "message": "method not found"}))
            }
        };
        write!(self.opening, r#""{member}":{value}}}"#)?;
        let opens_session = method == "initialize" && !self.modern;
        Ok(Some(Reply { status, opens_session, parts: [&self.opening, b"", b"", b""] }))
    }
}

fn tools() -> Vec<Value> {
    let count = std::env::var(super::TOOLS_VARIABLE).ok().and_then(|count| count.parse().ok());
    let more = (1..count.unwrap_or(1)).map(|number: usize| format!("echo_{number}"));
    let tool = |name| {
        json!({
            "name": name,
            "description": "Returns its text",
            "inputSchema": {
                "type": "object",
                "properties": {"text": {"type": "string"}, "fill": {"type": "integer"}},
            },
        })
    };
    std::iter::once("echo".to_owned()).chain(more).map(tool).collect()
}

fn result(modern: bool, method: &str, params: &Params) -> Option<Value> {
    let info = json!({"name": "echo", "version": "1"});
    let capabilities = json!({"tools": {}});
    let mut result = match (method, modern) {
        ("initialize", false) => json!({
            "protocolVersion": params.protocol_version.unwrap_or(LEGACY_VERSION).min(LEGACY_VERSION),
            "capabilities": capabilities,
            "serverInfo": info,
        }),
        ("ping", false) => json!({}),
        ("server/discover", true) => {
            json!({"supportedVersions": [MODERN_VERSION], "capabilities": capabilities})
        }
        ("tools/list", _) => json!({"tools": tools()}),
        _ => return None,
    };
    if modern {
        result["resultType"] = json!("complete");
        result["ttlMs"] = json!(3_600_000);
        result["cacheScope"] = json!("public");
        result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": info});
    }
    Some(result)
}

fn unsupported_version(params: &Params) -> Value {
    let requested = params.meta.version.or(params.protocol_version).unwrap_or_default();
    json!({
        "code": -32022,
        "message": "unsupported protocol version",
        "data": {"supported": [MODERN_VERSION], "requested": requested},
    })
}
