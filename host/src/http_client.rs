//! What the host's own HTTP requests have in common. Calls to servers go through `upstream`.

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Response};
use url::Url;

use crate::credentials::is_loopback;

pub const USER_AGENT: &str = concat!("mcpbay/", env!("CARGO_PKG_VERSION"));

/// Begins a client for `url`. It follows no redirect, and takes no proxy to this machine.
pub fn builder_for(url: &Url) -> ClientBuilder {
    let builder = ClientBuilder::new().user_agent(USER_AGENT).redirect(Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Reads a response's body, or gives nothing once it is past `limit` bytes.
pub async fn read_within(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
