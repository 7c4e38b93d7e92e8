//! Logs in as a service account: trades a signed JWT for a short-lived token (RFC 7523).
//!
//! ```json
//! "signingKey": { "pem": "${SERVICE_KEY}" },
//! "auth": {
//!   "plugin": "jwt-bearer",
//!   "settings": {
//!     "tokenEndpoint": "https://login.example.com/token",
//!     "claims": { "iss": "reports", "sub": "reports@example.com" },
//!     "scope": "read"
//!   }
//! }
//! ```
//!
//! The host signs, so the plugin never sees the key. It also keeps the token, and asks again
//! shortly before that expires.

use mcpbay_sdk::auth::{
    Auth, Challenge, Failure, Method, Provider, Request, Result, Server, fetch, sign_jwt,
};
use mcpbay_sdk::host;
use serde::Deserialize;
use serde_json::{Map, Value, json};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ASSERTION_SECONDS: u64 = 120;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    token_endpoint: String,
    /// What the provider wants in the JWT. `aud` is the token endpoint unless it is among them.
    claims: Map<String, Value>,
    scope: Option<String>,
}

struct JwtBearer;

impl Auth for JwtBearer {
    fn discover(
        server: &Server,
        challenge: Option<&Challenge>,
        _: Option<&Provider>,
    ) -> Result<Option<Method>> {
        // Another token would have the same rights.
        if challenge.is_some_and(|challenge| challenge.status == 403) {
            return Ok(None);
        }
        let response = fetch(&token_request(server.settings()?)?)?;
        let reply: Value = response.json()?;
        let Some(token) = reply["access_token"].as_str().filter(|_| response.is_success()) else {
            let error = reply["error"].as_str().unwrap_or("no token");
            let problem = format!("the token endpoint answered {} ({error})", response.status);
            return Err(if response.is_passing_fault() {
                Failure::Unavailable(problem)
            } else {
                Failure::Refused(problem + "; check `signingKey` and `auth.settings`")
            });
        };
        let seconds = &reply["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        Ok(Some(Method::bearer(token, seconds.and_then(|seconds| seconds.try_into().ok()))))
    }
}

fn token_request(settings: Settings) -> Result<Request> {
    let now = host::now() / 1000;
    let id: String = host::random_bytes(16).iter().map(|byte| format!("{byte:02x}")).collect();
    let mut claims = json!({
        "aud": settings.token_endpoint, "iat": now, "exp": now + ASSERTION_SECONDS, "jti": id,
    });
    for (name, value) in settings.claims {
        claims[name] = value;
    }
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", GRANT)
        .append_pair("assertion", &sign_jwt(&claims.to_string())?)
        .extend_pairs(settings.scope.map(|scope| ("scope", scope)))
        .finish();
    let request = Request::get_json(&settings.token_endpoint)
        .header("content-type", "application/x-www-form-urlencoded");
    Ok(Request { method: "POST".into(), body: form.into(), ..request })
}

mcpbay_sdk::export_auth!(JwtBearer);
