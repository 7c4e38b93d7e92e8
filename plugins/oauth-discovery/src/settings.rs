//! A server's `oauth` settings, which the host has checked already.

use std::collections::BTreeMap;

use mcpbay_sdk::auth::{Failure, Result, Server};
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scope: Option<String>,
    pub grant_type: Option<String>,
    pub token_endpoint_auth_method: Option<String>,
    pub issuer: Option<String>,
    pub resource: Value,
    pub client_metadata_url: Value,
    pub client_metadata: Map<String, Value>,
    pub authorization_params: BTreeMap<String, String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub assume_pkce: bool,
}

impl Settings {
    pub fn of(server: &Server) -> Result<Self> {
        serde_json::from_str(&server.oauth)
            .map_err(|_| Failure::refused("the `oauth` settings are not what this plugin expects"))
    }

    pub fn uses_browser(&self) -> bool {
        self.grant_type.as_deref() != Some("client_credentials")
    }
}

/// Applies a setting that is a URL, or `false` for none.
pub fn url_or(setting: &Value, default: Option<String>) -> Option<String> {
    match setting {
        Value::String(url) => Some(url.clone()),
        Value::Bool(false) => None,
        _ => default,
    }
}
