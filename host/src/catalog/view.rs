//! What the catalog tells of its servers. Nothing here holds a secret.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Definition;

/// One server.
#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerView {
    /// As it was written.
    pub name: String,
    /// Names the server in this API, and never changes.
    pub id: String,
    pub prefix: String,
    pub status: Status,
    /// Why it does not serve, and what to do.
    pub error: Option<String>,
    /// The Streamable HTTP endpoint.
    pub url: String,
    /// The HTTP+SSE endpoint.
    pub sse_url: String,
    /// The served file that defines it. Such a server is changed there.
    pub file: Option<String>,
    /// With every secret masked.
    pub definition: Definition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Added,
    Installing,
    Starting,
    Running,
    Sleeping,
    Restarting,
    Failed,
    NeedsAuthorization,
    Disabled,
}

/// What became of one server of an import.
#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub name: String,
    pub id: String,
    pub prefix: String,
    pub outcome: Outcome,
    /// For a clash: with what, and what to do.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Added,
    /// The same server is there already.
    Unchanged,
    /// Another server has its name or its prefix.
    Clash,
    /// It is fine, but another one clashes.
    Skipped,
}
