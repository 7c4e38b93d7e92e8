//! What a plugin file says about itself.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use wasmparser::{Chunk, Parser, Payload};

const SECTION: &str = "mcpbay-manifest";

/// The custom section `mcpbay-manifest`: a JSON object, then a description as plain text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub kind: Kind,
    #[serde(default)]
    pub description: String,
    /// The URL schemes that a transport can reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schemes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Importer,
    Transport,
    Auth,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Importer => "importer",
            Self::Transport => "transport",
            Self::Auth => "auth",
        }
    }
}

impl Manifest {
    /// Reads the manifest without compiling or running anything.
    pub fn read(file: &[u8]) -> Result<Self> {
        ensure!(Parser::is_component(file), "it is not a WebAssembly component");
        let (mut parsers, mut rest) = (vec![Parser::new(0)], file);
        while let Some(parser) = parsers.last_mut() {
            let Ok(Chunk::Parsed { consumed, payload }) = parser.parse(rest, true) else {
                bail!("it is cut off or damaged");
            };
            rest = &rest[consumed..];
            match payload {
                Payload::CustomSection(section) if section.name() == SECTION => {
                    return Self::parse(section.data()).context("its manifest is not valid");
                }
                // Most of a file is code, which need not even be paged in.
                Payload::CodeSectionStart { size, .. } => {
                    parser.skip_section();
                    rest = rest.get(size as usize..).context("it is cut off")?;
                }
                Payload::ModuleSection { parser, .. }
                | Payload::ComponentSection { parser, .. } => {
                    parsers.push(parser);
                }
                Payload::End(_) => drop(parsers.pop()),
                _ => {}
            }
        }
        bail!("it has no `{SECTION}` section; build it with one of the SDK's export macros")
    }

    fn parse(section: &[u8]) -> Result<Self> {
        let mut values = serde_json::Deserializer::from_slice(section).into_iter();
        let mut manifest: Self = values.next().context("it is empty")??;
        manifest.description += String::from_utf8_lossy(&section[values.byte_offset()..]).trim();
        let is_plain = |text: &str| {
            (1..=64).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
        };
        ensure!(
            is_plain(&manifest.name) && is_plain(&manifest.version),
            "the name and the version must each be 1 to 64 letters, digits or `-_.+`"
        );
        Ok(manifest)
    }
}
