//! Auth plugins say how to get credentials for a remote server.
//!
//! Every method of [`Auth`] has a default that leaves the matter to the default plugin. This one
//! trades a signed JWT for a header:
//!
//! ```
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
        with: {
            "mcpbay:plugin/host@0.1.0": crate::host::bindings::mcpbay::plugin::host,
            "mcpbay:plugin/http@0.1.0": crate::host::bindings::mcpbay::plugin::http,
        },
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_auth_world",
    });
}

use bindings::exports::mcpbay::plugin::credentials::Guest;
pub use bindings::exports::mcpbay::plugin::credentials::{
    Applicant, Challenge, Client, ClientAuth, Method, Provider, ReadyHeaders, Server,
};

pub use crate::http::{Failure, Header, Request, Response, fetch};

/// What the methods of [`Auth`] return.
pub type Result<T> = std::result::Result<T, Failure>;

/// Returns a compact JWT that holds exactly `claims`, a JSON object. Fails if the server has no
/// `signingKey`.
pub fn sign_jwt(claims: &str) -> Result<String> {
    crate::imports::sign_jwt(claims)
}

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
    /// A server for a unit test, with these `auth.settings`.
    pub fn new(url: &str, settings: &Value) -> Self {
        Self { url: url.into(), oauth: "{}".into(), settings: settings.to_string(), can_sign: true }
    }

    /// Reads the server's `auth.settings`.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        crate::typed::read(&self.settings)
            .map_err(|error| Failure::refused(format!("`auth.settings` is not valid: {error}")))
    }
}

impl Method {
    /// Sends `token` in the `Authorization` header, and asks again when its seconds are over.
    pub fn bearer(token: &str, expires_in: Option<u32>) -> Self {
        let headers = vec![("authorization".into(), format!("Bearer {token}"))];
        Self::Headers(ReadyHeaders { headers, expires_in })
    }
}

/// Makes a type that implements [`Auth`] this crate's plugin.
///
/// Members of the [manifest](crate#the-manifest) may follow the type.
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
