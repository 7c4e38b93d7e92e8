//! The requests and replies that the API and its client share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Definition;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportRequest {
    pub servers: Vec<Definition>,
    /// Store the others even if some clash.
    #[serde(default)]
    pub partial: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ClientKey {
    /// Opens the MCP endpoints, and not this API.
    pub key: String,
}

/// The body of every reply whose status is 400 or above.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErrorReply {
    /// The cause and the next step.
    pub error: String,
}
