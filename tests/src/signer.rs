//! Signs tokens as an OpenID Connect provider would.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use serde_json::{Value, json};

use crate::process::unique_word;

/// A key and its id.
pub struct Signer(pub String, KeyPair);

impl Signer {
    pub fn generate() -> Self {
        Self(unique_word(), KeyPair::generate_for(&PKCS_ED25519).unwrap())
    }

    /// The public key, for a JWKS.
    pub fn jwk(&self) -> Value {
        let x = BASE64.encode(self.1.public_key_raw());
        json!({"kty": "OKP", "crv": "Ed25519", "kid": self.0, "x": x})
    }

    pub fn sign(&self, claims: Value) -> String {
        let parts = [json!({"alg": "EdDSA", "kid": self.0}), claims];
        let text = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{text}.{}", BASE64.encode(self.1.sign(text.as_bytes()).unwrap()))
    }
}
