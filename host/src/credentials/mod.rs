//! Secrets, OAuth grants and their refresh. It knows no provider's quirks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The keys of a server's entry that concern its credentials.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthSettings {}
