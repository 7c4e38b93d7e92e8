//! Where providers leave the specifications. Each is known by its metadata or its reply.

use std::collections::BTreeMap;

use mcpbay_sdk::auth::Response;
use serde_json::{Map, Value};

use crate::metadata::{IssuerMetadata, lists};

/// GitHub's and Slack's words for `invalid_grant`.
const DEAD_GRANT: &[&str] = &["bad_refresh_token", "invalid_refresh_token", "token_revoked"];
/// The types of token that do not work as bearer tokens.
const NEED_A_PROOF: &[&str] = &["dpop", "mac", "pop"];
/// Errors that say nothing about the grant; all but the first two are Slack's.
const PASSING: &[&str] = &[
    "server_error",
    "temporarily_unavailable",
    "fatal_error",
    "internal_error",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
];

/// Completes `metadata`, and returns the resource indicator that the provider will take.
pub fn adjust_metadata(metadata: &mut IssuerMetadata, resource: String) -> Option<String> {
    // Entra checks PKCE without declaring it, and rejects `resource`: its scopes name the audience.
    if metadata.cloud_instance_name.is_some() {
        metadata.code_challenge_methods_supported.get_or_insert(vec!["S256".into()]);
        return None;
    }
    Some(resource)
}

pub fn authorization_params(
    metadata: &IssuerMetadata,
    scopes: &[String],
) -> BTreeMap<String, String> {
    let mut params = BTreeMap::new();
    // At Slack, `scope` is for a bot, and a person's scopes have a parameter of their own.
    if metadata.token_endpoint.ends_with("/api/oauth.v2.access") {
        params.insert("scope".into(), String::new());
        params.insert("user_scope".into(), scopes.join(","));
    }
    // OpenID providers drop `offline_access` without this. Entra does not, and would turn away
    // everyone whose consent an administrator has given for them.
    if scopes.iter().any(|scope| scope == "offline_access")
        && lists(&metadata.scopes_supported, "openid")
        && metadata.cloud_instance_name.is_none()
    {
        params.insert("prompt".into(), "consent".into());
    }
    params
}

/// Returns a token endpoint's reply in the form of RFC 6749, section 5.
pub fn standard_token_response(response: Response) -> Response {
    let Some(mut reply) = members(&response) else { return response };
    if let Some(Value::Object(person)) = reply.remove("authed_user")
        && person.contains_key("access_token")
    {
        reply = person;
    }
    reply.retain(|_, value| !value.is_null() && *value != "");

    let mut status = response.status;
    if response.is_success() && reply.contains_key("access_token") {
        status = 200;
        // Slack says `user` or `bot`, and some say nothing.
        let kind = reply.get("token_type").and_then(Value::as_str).unwrap_or_default();
        if !NEED_A_PROOF.contains(&&*kind.to_ascii_lowercase()) {
            reply.insert("token_type".into(), "Bearer".into());
        }
        let lifetime = reply.remove("expires_in").and_then(|lifetime| {
            lifetime.as_f64().or_else(|| lifetime.as_str()?.parse().ok()).filter(|s| *s > 0.0)
        });
        reply.extend(lifetime.map(|seconds| ("expires_in".into(), (seconds as u64).into())));
        reply.retain(|name, value| name != "scope" || value.is_string());
    } else if let Some(error) = reply.get("error").and_then(Value::as_str) {
        if PASSING.contains(&error) {
            status = 503;
        } else if response.is_success() {
            status = 400;
        }
        if DEAD_GRANT.contains(&error) {
            reply.insert("error".into(), "invalid_grant".into());
        }
    }
    let mut standard = Response::from_json(status, &reply.into());
    standard.headers.extend(response.headers.into_iter().filter(|(name, _)| name == "retry-after"));
    standard
}

fn members(response: &Response) -> Option<Map<String, Value>> {
    let is_form = response.headers.iter().any(|(name, value)| {
        name == "content-type" && value.starts_with("application/x-www-form-urlencoded")
    });
    if is_form {
        let pairs = form_urlencoded::parse(&response.body);
        return Some(pairs.map(|(name, value)| (name.into(), value.into())).collect());
    }
    response.json().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(status: u16, reply: Value, expected_status: u16, expected: Value) {
        let standard = standard_token_response(Response::from_json(status, &reply));
        assert_eq!((standard.status, standard.json().unwrap()), (expected_status, expected));
    }

    #[test]
    fn loose_token_replies_become_standard() {
        check(
            201,
            json!({"access_token": "a", "expires_in": "60", "refresh_token": "", "scope": ["x"]}),
            200,
            json!({"access_token": "a", "token_type": "Bearer", "expires_in": 60}),
        );
    }

    #[test]
    fn a_persons_token_is_not_mixed_with_the_bots() {
        check(
            200,
            json!({"access_token": "bot", "refresh_token": "bot", "authed_user": {"access_token": "a"}}),
            200,
            json!({"access_token": "a", "token_type": "Bearer"}),
        );
    }

    #[test]
    fn errors_get_the_status_that_they_mean() {
        check(200, json!({"error": "bad_refresh_token"}), 400, json!({"error": "invalid_grant"}));
        check(200, json!({"error": "ratelimited"}), 503, json!({"error": "ratelimited"}));
        check(400, json!({"error": "server_error"}), 503, json!({"error": "server_error"}));
        check(403, json!({"error": "blocked"}), 403, json!({"error": "blocked"}));
    }
}
