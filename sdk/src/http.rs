//! HTTP requests. A call looks blocking; the host runs other work meanwhile.
//!
//! ```
//! use mcpbay_sdk::http::{Request, Response, fetch};
//! use mcpbay_sdk::testing::FakeHost;
//!
//! let url = "https://api.example.com/names";
//! let _host = FakeHost::new().reply(url, Response::from_json(200, &serde_json::json!(["notes"])));
//!
//! let names: Vec<String> = fetch(&Request::get_json(url).header("x-version", "2"))?.json()?;
//! assert_eq!(names, ["notes"]);
//! # Ok::<(), mcpbay_sdk::host::Failure>(())
//! ```

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use crate::host::bindings::mcpbay::plugin::http::{Failure, Header, Request, Response};

/// Sends a request. A response of any status is a success.
///
/// Fails unless the manifest's `hosts` has the host and the operator has granted it. An auth plugin
/// needs no grant for its own server's login. `wit/host.wit` has the limits.
pub fn fetch(request: &Request) -> Result<Response, Failure> {
    crate::imports::fetch(request)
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

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

impl Response {
    /// A reply that holds JSON.
    pub fn from_json(status: u16, body: &Value) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { status, headers, body: body.to_string().into() }
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the status says that a later attempt may do better.
    pub fn is_passing_fault(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    /// Reads the body. The error does not quote it, since it may hold a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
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
