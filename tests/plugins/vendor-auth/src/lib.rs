//! With the setting `exchange`, trades a signed JWT for a session header at that URL. With
//! `fromSecret`, sends a secret. Otherwise leaves the login to the default plugin, and adapts to a provider that wraps its tokens.

use mcpbay_sdk::auth::*;
use serde_json::{Value, json};

struct Vendor;

impl Auth for Vendor {
    fn discover(
        server: &Server,
        _: Option<&Challenge>,
        _: Option<&Provider>,
    ) -> Result<Option<Method>> {
        let settings: Value = server.settings()?;
        assert!(settings["trap"] != true);
        if settings["fromSecret"] == true {
            return Ok(Some(Method::bearer(&mcpbay_sdk::host::secret("VENDOR_KEY")?, None)));
        }
        let Some(exchange) = settings["exchange"].as_str() else { return Ok(None) };
        let jwt = sign_jwt(&json!({"sub": settings["account"]}).to_string())?;
        let reply: Value = fetch(&Request::post_json(exchange, &json!({"jwt": jwt})))?.json()?;
        let session = reply["session"].as_str().ok_or(Failure::refused("no session was given"))?;
        Ok(Some(Method::Headers(ReadyHeaders {
            headers: vec![("x-session".into(), session.into())],
            expires_in: reply["seconds"].as_u64().map(|seconds| seconds as u32),
        })))
    }

    fn adjust_token_request(_: &Server, _: &Provider, mut request: Request) -> Result<Request> {
        request.headers.push(("x-vendor-version".into(), "2".into()));
        Ok(request)
    }

    fn adjust_token_response(_: &Server, _: &Provider, response: Response) -> Result<Response> {
        Ok(Response::from_json(response.status, &response.json::<Value>()?["data"]))
    }
}

mcpbay_sdk::export_auth!(Vendor, "secrets": ["VENDOR_KEY"]);
