//! Auth plugins say how to get credentials for a remote server.
//!
//! Every method of [`Auth`] has a default that leaves the matter to the default plugin. This one
//! trades a signed JWT for a header:
//!
//! ```no_run
//! use mcpbay_sdk::auth::*;
//! use serde_json::{Value, json};
//!
//! struct Exchange;
//!
//! impl Auth for Exchange {
//!     fn discover(
//!         server: &Server,
//!         _: Option<&Challenge>,
//!         _: Option<&Provider>,
//!     ) -> Result<Option<Method>> {
//!         let expiry = mcpbay_sdk::host::now() / 1000 + 60;
//!         let jwt = sign_jwt(&json!({"aud": server.url, "exp": expiry}).to_string())?;
//!         let request = Request::post_json("https://example.com/session", &json!({"jwt": jwt}));
//!         let reply: Value = fetch(&request)?.json()?;
//!         let session = reply["session"].as_str().ok_or(Failure::refused("no session was given"))?;
//!         let headers = vec![("x-session".into(), session.into())];
//!         Ok(Some(Method::Headers(ReadyHeaders { headers, expires_in: Some(600) })))
//!     }
//! }
//!
//! mcpbay_sdk::export_auth!(Exchange);
//! ```

use serde::de::DeserializeOwned;
use serde_json::Value;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "auth",
        with: { "mcpbay:plugin/host@0.1.0": crate::host::bindings::mcpbay::plugin::host },
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_auth_world",
    });
}

use bindings::exports::mcpbay::plugin::credentials::Guest;
pub use bindings::exports::mcpbay::plugin::credentials::{
    Applicant, Challenge, Client, ClientAuth, Method, Provider, ReadyHeaders, Server,
};
pub use bindings::mcpbay::plugin::http::{Failure, Header, Request, Response, fetch};
pub use bindings::mcpbay::plugin::signing::sign_jwt;

pub type Result<T> = std::result::Result<T, Failure>;

/// `wit/auth.wit` says when each method is called.
#[allow(unused_variables)]
pub trait Auth {
    /// Says how to get credentials.
    fn discover(
        server: &Server,
        challenge: Option<&Challenge>,
        previous: Option<&Provider>,
    ) -> Result<Option<Method>> {
        Ok(None)
    }

    /// Picks or registers the OAuth client for a login.
    fn choose_client(
        server: &Server,
        provider: &Provider,
        applicant: &Applicant,
    ) -> Result<Option<Client>> {
        Ok(None)
    }

    /// Changes a token or revocation request before it is sent.
    fn adjust_token_request(
        server: &Server,
        provider: &Provider,
        request: Request,
    ) -> Result<Request> {
        Ok(request)
    }

    /// Turns the reply to that request into a standard one.
    fn adjust_token_response(
        server: &Server,
        provider: &Provider,
        response: Response,
    ) -> Result<Response> {
        Ok(response)
    }
}

impl<T: Auth> Guest for T {
    fn discover(
        server: Server,
        challenge: Option<Challenge>,
        previous: Option<Provider>,
    ) -> Result<Option<Method>> {
        <T as Auth>::discover(&server, challenge.as_ref(), previous.as_ref())
    }

    fn choose_client(
        server: Server,
        provider: Provider,
        applicant: Applicant,
    ) -> Result<Option<Client>> {
        <T as Auth>::choose_client(&server, &provider, &applicant)
    }

    fn adjust_token_request(
        server: Server,
        provider: Provider,
        request: Request,
    ) -> Result<Request> {
        <T as Auth>::adjust_token_request(&server, &provider, request)
    }

    fn adjust_token_response(
        server: Server,
        provider: Provider,
        response: Response,
    ) -> Result<Response> {
        <T as Auth>::adjust_token_response(&server, &provider, response)
    }
}

impl Server {
    /// Reads the plugin's own settings.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.settings)
            .map_err(|error| Failure::refused(format!("`auth.settings` is not valid: {error}")))
    }
}

impl Failure {
    pub fn refused(message: impl Into<String>) -> Self {
        Self::Refused(message.into())
    }
}

impl Request {
    /// A GET that asks for JSON.
    pub fn get_json(url: &str) -> Self {
        let headers = vec![("accept".into(), "application/json".into())];
        Self { method: "GET".into(), url: url.into(), headers, body: Vec::new() }
    }

    /// A POST that sends JSON and asks for it.
    pub fn post_json(url: &str, body: &Value) -> Self {
        let mut request = Self::get_json(url);
        request.headers.push(("content-type".into(), "application/json".into()));
        Self { method: "POST".into(), body: body.to_string().into(), ..request }
    }
}

impl Response {
    pub fn from_json(status: u16, body: &Value) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { status, headers, body: body.to_string().into() }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the status says that a later attempt may do better.
    pub fn is_passing_fault(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    /// Reads the body. The error does not quote it, since it may hold a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| {
            let message = format!("a reply with status {} is not the expected JSON", self.status);
            if self.is_passing_fault() {
                Failure::Unavailable(message)
            } else {
                Failure::Refused(message)
            }
        })
    }
}

/// Makes a type that implements [`Auth`] this crate's plugin.
#[macro_export]
macro_rules! export_auth {
    ($auth:ident $(, $key:literal : $value:tt)* $(,)?) => {
        $crate::embed_manifest!("auth" $(, $key: $value)*);
        #[cfg(target_family = "wasm")]
        $crate::auth::bindings::export_auth_world!($auth with_types_in $crate::auth::bindings);
        // Native builds, for unit tests, export nothing; this keeps the code in use.
        #[cfg(not(target_family = "wasm"))]
        const _: () = {
            let _ = <$auth as $crate::auth::Auth>::discover;
        };
    };
}
