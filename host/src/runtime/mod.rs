//! Starts, limits and ends containers and processes. It knows nothing of MCP.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

mod running;

pub use running::{Access, Dial, Exit, Running, Stream};

/// The keys of a server's entry that concern its runtime.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeSettings {}
