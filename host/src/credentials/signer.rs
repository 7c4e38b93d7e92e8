//! Signs JWTs with a server's `signingKey`.

use anyhow::{Context, Result};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::settings::SigningKey;

pub struct Signer {
    header: Header,
    key: EncodingKey,
}

impl Signer {
    pub fn new(settings: &SigningKey) -> Result<Self> {
        // A key that has been through a variable often has its line breaks spelled out.
        let pem = settings.pem.replace("\\n", "\n");
        let pem = pem.as_bytes();
        let (key, usual) = (EncodingKey::from_rsa_pem(pem).map(|key| (key, Algorithm::RS256)))
            .or_else(|_| EncodingKey::from_ec_pem(pem).map(|key| (key, Algorithm::ES256)))
            .or_else(|_| EncodingKey::from_ed_pem(pem).map(|key| (key, Algorithm::EdDSA)))
            .ok()
            .context("`signingKey.pem` is no RSA, EC or Ed25519 key; give it in PKCS #8 PEM")?;
        let algorithm = (settings.algorithm.as_deref().map_or(Ok(usual), str::parse).ok())
            .context("`signingKey.algorithm` is unknown; use one such as RS256, PS256 or ES256")?;
        let signer =
            Self { header: Header { kid: settings.key_id.clone(), ..Header::new(algorithm) }, key };
        signer.sign(&json!({}))?;
        Ok(signer)
    }

    pub fn sign(&self, claims: &Value) -> Result<String> {
        jsonwebtoken::encode(&self.header, claims, &self.key).ok().with_context(|| {
            format!(
                "`signingKey.pem` cannot sign with {:?}; give a private key, and an \
                 `algorithm` that suits it",
                self.header.alg
            )
        })
    }
}
