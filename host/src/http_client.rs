//! What the host's own HTTP requests have in common. Calls to servers go through `upstream`.

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;
use url::Url;

use crate::credentials::is_loopback;

pub const USER_AGENT: &str = concat!("mcpbay/", env!("CARGO_PKG_VERSION"));

/// Begins a client for `url`. It follows no redirect, and takes no proxy to this machine.
pub fn builder_for(url: &Url) -> ClientBuilder {
    let builder = ClientBuilder::new().user_agent(USER_AGENT).redirect(Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }
}
