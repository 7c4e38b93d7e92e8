//! An OpenID Connect provider, for clients that sign in.

use std::time::SystemTime;

use mcpbay_tests::fixture::Remote;
use mcpbay_tests::signer::Signer;
use serde_json::json;

pub struct Issuer {
    url: String,
    signer: Signer,
    _site: Remote,
}

impl Issuer {
    pub fn start() -> Self {
        let (site, signer) = (Remote::start(&[]), Signer::generate());
        let url = format!("http://{}", site.address);
        // One document serves for discovery and as the key set.
        let document = json!({"issuer": url, "jwks_uri": url, "keys": [signer.jwk()]}).to_string();
        site.intercept(move |_| Some(http::Response::new(document.clone())));
        Self { url, signer, _site: site }
    }

    pub fn flags(&self) -> [&str; 4] {
        ["--oidc-issuer", &self.url, "--oidc-team", "default=*"]
    }

    /// About 900 bytes, as providers' tokens are.
    pub fn token_for(&self, audience: &str) -> String {
        let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() + 3600;
        let groups = Vec::from_iter((0..40).map(|number| format!("group-{number}")));
        self.signer.sign(
            json!({"iss": self.url, "aud": audience, "sub": "load", "exp": expiry, "groups": groups}),
        )
    }
}
