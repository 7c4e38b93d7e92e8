//! How the host is set up: its flags, and the configs that lead clients to it.

use clap::ValueEnum;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Nothing;
use super::reply::Json;
use super::route::{Call, Route};
use crate::catalog::Refusal;
use crate::import::ImporterOptions;
use crate::import::clients::{Client, Endpoint};
use crate::import::registry::RegistryOptions;
use crate::runtime::RuntimeChoice;

/// What `serve` was started with.
pub struct Setup {
    pub base_url: String,
    pub runtime: RuntimeChoice,
    pub allow_anonymous: bool,
    pub importers: ImporterOptions,
    pub registry: RegistryOptions,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct HostView {
    version: &'static str,
    listen: String,
    public_url: Option<String>,
    /// What clients' URLs begin with.
    base_url: String,
    runtime: RuntimeChoice,
    allow_anonymous: bool,
    plugin_folder: String,
    /// The clients that `/client-config` knows.
    clients: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ConfigQuery {
    /// One of the host's `clients`.
    client: String,
    /// A server's id. By default, all servers as one.
    server: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ClientConfig {
    /// In the client's own format, with the client key.
    text: String,
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new((Method::GET, "/host"), "getHost", "Show the host's settings", describe),
        Route::new(
            (Method::GET, "/client-config"),
            "getClientConfig",
            "Get a config that points a client at this host",
            client_config,
        ),
    ]
}

async fn describe(Call { admin, .. }: Call, _: Nothing) -> Result<Json<HostView>, Refusal> {
    let clients = Client::value_variants().iter().filter_map(Client::to_possible_value);
    Ok(Json(HostView {
        version: env!("CARGO_PKG_VERSION"),
        listen: admin.address.to_string(),
        public_url: admin.public_url.map(String::from),
        base_url: admin.setup.base_url.clone(),
        runtime: admin.setup.runtime,
        allow_anonymous: admin.setup.allow_anonymous,
        plugin_folder: admin.catalog.plugins().folder().display().to_string(),
        clients: clients.map(|client| client.get_name().to_owned()).collect(),
    }))
}

async fn client_config(call: Call, query: ConfigQuery) -> Result<Json<ClientConfig>, Refusal> {
    let client = Client::from_str(&query.client, true)
        .map_err(|_| Refusal::Invalid("that client is not known; see /api/v1/host".into()))?;
    let (name, url) = match query.server {
        Some(id) => call.admin.catalog.get(&id, false).await.map(|it| (it.prefix, it.url))?,
        None => ("mcpbay".into(), format!("{}/mcp", call.admin.setup.base_url)),
    };
    let text = client.point_at("", &[Endpoint { name, url, key: call.admin.client_key }])?;
    Ok(Json(ClientConfig { text }))
}
