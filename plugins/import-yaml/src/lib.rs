//! Reads the configs that are YAML.

mod clients; // Continue and Goose.
mod harness; // DeepSeek Harness.
mod javascript; // The values that it tags `!!js`.
mod parse; // Events become nodes, within limits.

use import_common::json::{self, Opening};
use import_common::{Findings, Format, Node, Refusal};
use mcpbay_sdk::importer::Confidence;

struct Yaml;

impl Format for Yaml {
    fn recognize(text: &str) -> Confidence {
        let is_telltale = |key| clients::CONTAINERS.contains(&key) || key == harness::NAME_KEY;
        let mut lines =
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        // Broken JSON may be valid YAML that means something else.
        let opening = json::opening(text);
        if opening == Opening::Document {
            Confidence::No
        } else if opening == Opening::Member {
            Confidence::Maybe
        } else if lines.clone().filter_map(key_of).any(is_telltale) {
            Confidence::Yes
        } else if lines.next().is_some_and(|line| line == "---" || key_of(line).is_some()) {
            Confidence::Maybe
        } else {
            Confidence::No
        }
    }

    fn read(text: &str, findings: &mut Findings) -> Result<(), Refusal> {
        for document in parse::documents(text)? {
            match document {
                Node::List(rows) if rows.iter().any(harness::is_row) => {
                    harness::read(rows, findings)
                }
                document => clients::read(document, findings),
            }
        }
        Ok(())
    }
}

import_common::export_format!(Yaml);

fn key_of(line: &str) -> Option<&str> {
    let (key, rest) = line.trim_start_matches(['-', ' ']).split_once(':')?;
    let key = key.trim_matches(['"', '\'', ' ']);
    (!key.contains(' ') && rest.chars().next().is_none_or(char::is_whitespace)).then_some(key)
}
