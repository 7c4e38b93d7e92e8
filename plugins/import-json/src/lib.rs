//! Reads the configs that are JSON.

mod clients; // Where each client keeps its servers.
mod registry; // The MCP Registry's `server.json`.

use import_common::json::{self, Opening};
use import_common::{Findings, Format, Refusal};
use mcpbay_sdk::importer::Confidence;

const TELLTALES: [&str; 5] =
    ["mcpServers", "servers\"", "\"mcp\"", "\"registryType\"", "\"remotes\""];

struct Json;

impl Format for Json {
    fn recognize(text: &str) -> Confidence {
        let has_telltale = || TELLTALES.iter().any(|word| text.contains(word));
        match json::opening(text) {
            Opening::Document if has_telltale() => Confidence::Yes,
            Opening::Document | Opening::Member => Confidence::Maybe,
            Opening::Other => Confidence::No,
        }
    }

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal> {
        let document = json::parse(text)?;
        if !registry::read(&document, findings) {
            clients::read(document, findings);
        }
        Ok(())
    }
}

import_common::export_format!(Json);
