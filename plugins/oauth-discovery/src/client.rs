//! Who the host is to a provider: pre-registered, a metadata document's URL, or registered now.

use mcpbay_sdk::auth::{Applicant, Client, ClientAuth, Failure, Provider, Request, Result};
use mcpbay_sdk::auth::{Server, fetch};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::location::Location;
use crate::metadata::{IssuerMetadata, lists};
use crate::settings::{Settings, url_or};

const NONE: &str = "none";
const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";
const JWT: &str = "private_key_jwt";

/// What makes a dynamic registration fit for another login.
#[derive(Serialize, Deserialize)]
struct Registered {
    application: String,
    secret_expires_at: u64,
}

pub fn choose(server: &Server, provider: &Provider, applicant: &Applicant) -> Result<Client> {
    let settings = Settings::of(server)?;
    // Another plugin may have described the provider, and then the notes are its own.
    let metadata: IssuerMetadata = serde_json::from_str(&provider.notes).unwrap_or_default();
    let known = |id, secret: Option<String>| {
        let default = if server.can_sign && secret.is_none() { Some(JWT) } else { None };
        let named = settings.token_endpoint_auth_method.as_deref().or(default);
        let auth = client_auth(named, secret.is_some(), &metadata);
        Client { id, secret, auth, notes: String::new() }
    };
    if let Some(id) = &settings.client_id {
        return Ok(known(id.clone(), settings.client_secret.clone()));
    }
    let Some(redirect_uri) = &applicant.redirect_uri else {
        return Err(Failure::refused("the client credentials grant needs `oauth.client_id`"));
    };
    if metadata.client_id_metadata_document_supported == Some(true)
        && let Some(url) = url_or(&settings.client_metadata_url, applicant.metadata_url.clone())
    {
        // The host's own document names no key.
        let is_public = Some(&url) == applicant.metadata_url.as_ref();
        let client = known(url, None);
        return Ok(if is_public { Client { auth: ClientAuth::None, ..client } } else { client });
    }

    let Some(endpoint) = &metadata.registration_endpoint else {
        return Err(register_by_hand("its provider offers no registration", redirect_uri));
    };
    let application = application(provider, &metadata, &settings, redirect_uri);
    match applicant.previous.as_ref().filter(|client| still_fits(client, &application)) {
        Some(client) => Ok(client.clone()),
        None => register(endpoint, &application, &metadata, redirect_uri),
    }
}

/// The request of a dynamic registration (RFC 7591).
fn application(
    provider: &Provider,
    metadata: &IssuerMetadata,
    settings: &Settings,
    redirect_uri: &str,
) -> Value {
    let method = [NONE, BASIC, POST].into_iter().find(|method| metadata.takes(method));
    let is_local = Location::parse(redirect_uri).is_some_and(|uri| uri.is_loopback());
    let mut application = json!({
        "client_name": "mcpbay",
        "redirect_uris": [redirect_uri],
        "application_type": if is_local { "native" } else { "web" },
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method":
            settings.token_endpoint_auth_method.as_deref().or(method).unwrap_or(NONE),
    });
    let grants = &metadata.grant_types_supported;
    if grants.is_some() && !lists(grants, "refresh_token") {
        application["grant_types"] = json!(["authorization_code"]);
    }
    if !provider.scopes.is_empty() {
        application["scope"] = provider.scopes.join(" ").into();
    }
    for (name, value) in &settings.client_metadata {
        application[name] = value.clone();
    }
    application
}

fn still_fits(client: &Client, application: &Value) -> bool {
    serde_json::from_str(&client.notes).is_ok_and(|registered: Registered| {
        let expiry = registered.secret_expires_at;
        registered.application == format!("{application}")
            && (expiry == 0 || expiry > mcpbay_sdk::host::now() / 1000)
    })
}

fn register(
    endpoint: &str,
    application: &Value,
    metadata: &IssuerMetadata,
    redirect_uri: &str,
) -> Result<Client> {
    let response = fetch(&Request::post_json(endpoint, application))?;
    let reply: Value = response.json().unwrap_or_default();
    let Some(id) = reply["client_id"].as_str().filter(|_| response.is_success()) else {
        let said = reply["error_description"].as_str().or(reply["error"].as_str());
        let cause = format!(
            "its provider refused to register a client (status {}{})",
            response.status,
            said.map(|said| format!(": {said:.200}")).unwrap_or_default()
        );
        return Err(match (response.is_passing_fault(), metadata.is_guessed) {
            (true, _) => Failure::Unavailable(cause),
            (false, false) => register_by_hand(&cause, redirect_uri),
            (false, true) => Failure::refused(
                "it wants credentials and shows no sign of OAuth; give it its API key in a \
                 header, or set `oauth.authorization_endpoint`, `oauth.token_endpoint` and \
                 `oauth.client_id`",
            ),
        });
    };
    let secret = reply["client_secret"].as_str().filter(|secret| !secret.is_empty());
    let granted = reply["token_endpoint_auth_method"].as_str();
    // A secret that was not asked for is meant to be used.
    let asked = application["token_endpoint_auth_method"].as_str().filter(|asked| *asked != NONE);
    let registered = Registered {
        application: application.to_string(),
        secret_expires_at: reply["client_secret_expires_at"].as_u64().unwrap_or(0),
    };
    Ok(Client {
        id: id.to_owned(),
        secret: secret.map(str::to_owned),
        auth: client_auth(granted.or(asked), secret.is_some(), metadata),
        notes: serde_json::to_string(&registered).unwrap_or_default(),
    })
}

fn client_auth(named: Option<&str>, has_secret: bool, metadata: &IssuerMetadata) -> ClientAuth {
    let offer = [BASIC, POST, NONE].into_iter().find(|method| metadata.takes(method));
    match named.or(offer).unwrap_or(BASIC) {
        JWT => ClientAuth::PrivateKeyJwt,
        BASIC if has_secret => ClientAuth::SecretBasic,
        POST if has_secret => ClientAuth::SecretPost,
        _ => ClientAuth::None,
    }
}

impl IssuerMetadata {
    /// RFC 8414 makes Basic the default of a document that lists no method.
    fn takes(&self, method: &str) -> bool {
        match &self.token_endpoint_auth_methods_supported {
            None => method == BASIC && !self.is_guessed,
            offered => lists(offered, method),
        }
    }
}

fn register_by_hand(cause: &str, redirect_uri: &str) -> Failure {
    Failure::refused(format!(
        "{cause}; create an OAuth app there with the redirect URI {redirect_uri}, then set \
         `oauth.client_id`, and `oauth.client_secret` if it has one"
    ))
}
