//! Logs in to an OAuth provider that wraps or renames its tokens, as in
//! `{"code": 0, "data": {"accessToken": "…", "expireIn": 7200}}`.
//!
//! The settings say where things are, as JSON Pointers. The default plugin does the rest.
//!
//! ```json
//! "auth": {
//!   "plugin": "token-reply",
//!   "settings": {
//!     "accessToken": "/data/accessToken",
//!     "refreshToken": "/data/refreshToken",
//!     "expiresIn": "/data/expireIn",
//!     "error": "/code",
//!     "loginEnded": [20037]
//!   }
//! }
//! ```

use mcpbay_sdk::auth::{Auth, Provider, Response, Result, Server};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<String>,
    error: Option<String>,
    /// The errors that only a new login mends. After any other, the host tries again later.
    #[serde(default)]
    login_ended: Vec<Value>,
}

struct TokenReply;

impl Auth for TokenReply {
    fn adjust_token_response(
        server: &Server,
        _: &Provider,
        response: Response,
    ) -> Result<Response> {
        let settings: Settings = server.settings()?;
        let reply: Value = response.json().unwrap_or_default();
        let find = |pointer: Option<&str>| reply.pointer(pointer?).filter(|it| !it.is_null());
        if find(settings.error.as_deref()).is_some_and(|it| settings.login_ended.contains(it)) {
            return Ok(Response::from_json(400, &json!({"error": "invalid_grant"})));
        }
        // A failure, or the reply to a revocation.
        let Some(token) = find(Some(&settings.access_token)) else { return Ok(response) };
        let standard = json!({
            "access_token": token,
            "token_type": "Bearer",
            "refresh_token": find(settings.refresh_token.as_deref()),
            "expires_in": find(settings.expires_in.as_deref()),
        });
        Ok(Response::from_json(response.status, &standard))
    }
}

mcpbay_sdk::export_auth!(TokenReply);
