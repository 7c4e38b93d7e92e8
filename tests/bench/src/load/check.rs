//! Decides whether a message is the right reply to a call.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::wire::{excerpt, text};

pub struct Expected<'a> {
    pub id: u64,
    pub label: &'a str,
    pub filler: &'a [u8],
    pub modern: bool,
}

#[derive(Deserialize)]
struct Reply<'a> {
    jsonrpc: &'a str,
    id: u64,
    #[serde(borrow)]
    result: ToolResult<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    #[serde(borrow)]
    content: [Content<'a>; 1],
    #[serde(default)]
    is_error: bool,
    result_type: Option<&'a str>,
}

#[derive(Deserialize)]
struct Content<'a> {
    text: &'a str,
}

impl Expected<'_> {
    /// `envelope` is scratch space.
    pub fn check(&self, message: &[u8], envelope: &mut Vec<u8>) -> Result<()> {
        let context = || format!("wrong reply to call {}: {}", self.id, excerpt(message));
        self.compare(message, envelope).with_context(context)
    }

    fn compare(&self, message: &[u8], envelope: &mut Vec<u8>) -> Result<()> {
        let text = text::cut_out(message, envelope);
        let Reply { jsonrpc, id, result } = serde_json::from_slice(envelope)?;
        ensure!(jsonrpc == "2.0", "it is not JSON-RPC 2.0");
        ensure!(id == self.id, "it has another id");
        ensure!(!result.is_error, "it is an error");
        ensure!(!self.modern || result.result_type == Some("complete"), "it is not complete");
        ensure!(result.content[0].text.is_empty(), "its content is other text");
        let filler = text.strip_prefix(self.label.as_bytes()).context("it has another nonce")?;
        ensure!(filler == self.filler, "it has another payload");
        Ok(())
    }
}
