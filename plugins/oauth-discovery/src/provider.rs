//! Endpoints and scopes, from the metadata documents.

use mcpbay_sdk::auth::{Failure, Provider, Result};

use crate::bearer::Bearer;
use crate::metadata::{Found, lists};
use crate::quirks;
use crate::settings::{Settings, url_or};

const OFFLINE_ACCESS: &str = "offline_access";

pub fn describe(
    mut found: Found,
    bearer: &Bearer,
    settings: &Settings,
    previous: Option<&Provider>,
) -> Result<Provider> {
    let previous = previous.filter(|previous| previous.issuer == found.issuer.issuer);
    let scopes = choose_scopes(&found, bearer, settings, previous);
    let resource = quirks::adjust_metadata(&mut found.issuer, found.resource);
    let metadata = found.issuer;
    let checks_pkce = lists(&metadata.code_challenge_methods_supported, "S256");
    if settings.uses_browser() && !checks_pkce && !settings.assume_pkce {
        return Err(Failure::refused(
            "its provider does not declare PKCE with S256; if you know that it checks PKCE, set \
             `oauth.assume_pkce` to true",
        ));
    }

    // A token can be had only for a resource that its login named.
    let resource = settings.authorization_params.get("resource").cloned().or(resource);
    let mut params = quirks::authorization_params(&metadata, &scopes);
    params.extend(settings.authorization_params.clone());
    Ok(Provider {
        notes: serde_json::to_string(&metadata).unwrap_or_default(),
        issuer: metadata.issuer,
        sends_iss: metadata.authorization_response_iss_parameter_supported == Some(true),
        authorization_endpoint: (settings.authorization_endpoint.clone())
            .or(metadata.authorization_endpoint),
        token_endpoint: metadata.token_endpoint,
        revocation_endpoint: metadata.revocation_endpoint,
        resource: url_or(&settings.resource, resource.filter(|url| !url.is_empty())),
        scopes,
        authorization_params: params.into_iter().collect(),
    })
}

fn choose_scopes(
    found: &Found,
    bearer: &Bearer,
    settings: &Settings,
    previous: Option<&Provider>,
) -> Vec<String> {
    let challenged = bearer.scope.as_deref().map(str::split_whitespace);
    let mut wanted: Vec<&str> = Vec::new();
    wanted.extend(previous.iter().flat_map(|previous| &previous.scopes).map(String::as_str));
    match (&settings.scope, challenged) {
        (Some(configured), challenged) => {
            wanted.extend(configured.split_whitespace());
            // A server gets more than the operator named only where a person is asked to consent.
            let may_add = bearer.is_step_up && settings.uses_browser();
            wanted.extend(challenged.filter(|_| may_add).into_iter().flatten());
        }
        (None, Some(challenged)) => wanted.extend(challenged),
        (None, None) => wanted.extend(found.resource_scopes.iter().map(String::as_str)),
    }
    // On its own it would displace the default scopes that a request without any is given.
    if settings.uses_browser()
        && !wanted.is_empty()
        && lists(&found.issuer.scopes_supported, OFFLINE_ACCESS)
    {
        wanted.push(OFFLINE_ACCESS);
    }
    let mut seen = std::collections::BTreeSet::new();
    wanted.into_iter().filter(|scope| seen.insert(*scope)).map(str::to_owned).collect()
}
