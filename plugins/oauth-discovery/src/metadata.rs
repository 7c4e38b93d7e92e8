//! Fetching and checking the resource's metadata (RFC 9728) and the issuer's (RFC 8414, OpenID).

use mcpbay_sdk::auth::{Failure, Request, Result, fetch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bearer::Bearer;
use crate::location::Location;
use crate::settings::Settings;

pub struct Found {
    /// The server's canonical URL, as its own metadata spells it.
    pub resource: String,
    pub resource_scopes: Vec<String>,
    pub issuer: IssuerMetadata,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct IssuerMetadata {
    pub issuer: String,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub grant_types_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
    /// Only Microsoft Entra has this.
    pub cloud_instance_name: Option<String>,
    /// No document was found, and these are the default endpoints of revision 2025-03-26.
    #[serde(default)]
    pub is_guessed: bool,
}

pub fn find(server_url: &str, bearer: &Bearer, settings: &Settings) -> Result<Found> {
    let server = locate(server_url, "the server's URL")?;
    let own = |issuer| Found { resource: server.canonical(), resource_scopes: Vec::new(), issuer };
    if let Some(token_endpoint) = &settings.token_endpoint {
        return Ok(own(configured(token_endpoint, settings)?));
    }

    let Some(resource) = resource_metadata(&server, bearer)? else {
        // Revision 2025-03-26 had no resource metadata: the server's origin was the issuer.
        let found = issuer_metadata(&server.origin, settings)?;
        return Ok(own(found.unwrap_or_else(|| guessed(&server.origin))));
    };
    check_resource(&server, &resource.resource, settings)?;

    let mut issuers = resource.authorization_servers.unwrap_or_default();
    issuers.sort_by_key(|issuer| Some(issuer) != settings.issuer.as_ref());
    let named = issuers.first().unwrap_or(&server.origin);
    let issuer = issuer_metadata(named, settings)?.ok_or_else(|| {
        Failure::refused(format!(
            "its provider {named} publishes no OAuth or OpenID metadata; set \
             `oauth.authorization_endpoint`, `oauth.token_endpoint` and `oauth.client_id`"
        ))
    })?;
    let resource_scopes = resource.scopes_supported.unwrap_or_default();
    Ok(Found { resource: resource.resource, resource_scopes, issuer })
}

/// Each place may name another provider, so a later one counts only if the earlier have none.
fn resource_metadata(server: &Location, bearer: &Bearer) -> Result<Option<ResourceMetadata>> {
    let mut urls = server.resource_metadata_urls();
    urls.retain(|url| Some(url) != bearer.resource_metadata.as_ref());
    urls.splice(..0, bearer.resource_metadata.clone());
    urls.chunks(1).find_map(|url| first_document(url).transpose()).transpose()
}

/// Otherwise a server could collect tokens that are meant for another.
fn check_resource(server: &Location, named: &str, settings: &Settings) -> Result<()> {
    let is_own = Location::parse(named).is_some_and(|resource| server.is_within(&resource));
    if is_own || settings.resource.is_string() {
        return Ok(());
    }
    Err(Failure::refused(format!(
        "its metadata describes another resource, {named}; if that is the same service, set \
         `oauth.resource` to it"
    )))
}

fn issuer_metadata(named: &str, settings: &Settings) -> Result<Option<IssuerMetadata>> {
    let urls = locate(named, "the issuer that it names")?.issuer_metadata_urls();
    let Some(metadata) = first_document::<IssuerMetadata>(&urls)? else { return Ok(None) };
    let (found, expected) = (&metadata.issuer, settings.issuer.as_deref().unwrap_or(named));
    // With or without a final slash, an issuer has the same well-known URLs and so the same owner.
    if found.trim_end_matches('/') != expected.trim_end_matches('/') {
        return Err(Failure::refused(format!(
            "its provider's metadata names the issuer {found} in place of {expected}; if you \
             trust that issuer, set `oauth.issuer` to it"
        )));
    }
    // Anyone can claim a pinned issuer's name, to be sent what is meant for it.
    let origin = |url: &str| Location::parse(url).map(|location| location.origin);
    let is_elsewhere = |url: &str| origin(url) != origin(found);
    let takers = [Some(metadata.token_endpoint.as_str()), metadata.revocation_endpoint.as_deref()];
    if is_elsewhere(named) && takers.into_iter().flatten().any(is_elsewhere) {
        return Err(Failure::refused(format!(
            "its provider {named} claims to be {found}, but takes tokens elsewhere; if you trust \
             it, set `oauth.authorization_endpoint` and `oauth.token_endpoint`"
        )));
    }
    Ok(Some(metadata))
}

/// A passing fault is never taken for an absent document, which would lead to the wrong provider.
fn first_document<T: DeserializeOwned>(urls: &[String]) -> Result<Option<T>> {
    let mut fault = None;
    for url in urls {
        let response = fetch(&Request::get_json(url))?;
        if response.is_passing_fault() {
            fault = Some(response.status);
        } else if response.is_success()
            && let Ok(document) = response.json()
        {
            return Ok(Some(document));
        }
    }
    fault.map_or(Ok(None), |status| {
        Err(Failure::Unavailable(format!("a request for its OAuth metadata got status {status}")))
    })
}

fn configured(token_endpoint: &str, settings: &Settings) -> Result<IssuerMetadata> {
    let login_page = settings.authorization_endpoint.as_deref().unwrap_or(token_endpoint);
    let origin = locate(login_page, "an endpoint in `oauth`")?.origin;
    Ok(IssuerMetadata {
        issuer: settings.issuer.clone().unwrap_or(origin),
        token_endpoint: token_endpoint.to_owned(),
        code_challenge_methods_supported: Some(vec!["S256".into()]),
        ..IssuerMetadata::default()
    })
}

fn guessed(origin: &str) -> IssuerMetadata {
    IssuerMetadata {
        issuer: origin.to_owned(),
        token_endpoint: format!("{origin}/token"),
        authorization_endpoint: Some(format!("{origin}/authorize")),
        registration_endpoint: Some(format!("{origin}/register")),
        code_challenge_methods_supported: Some(vec!["S256".into()]),
        is_guessed: true,
        ..IssuerMetadata::default()
    }
}

fn locate(url: &str, what: &str) -> Result<Location> {
    Location::parse(url).ok_or_else(|| Failure::refused(format!("{what} is not an absolute URL")))
}

/// Whether a list in a metadata document is there and holds `wanted`.
pub fn lists(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|listed| listed == wanted)
}
