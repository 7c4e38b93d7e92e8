//! Encryption at rest.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sha2::{Digest, Sha256};

use super::files;

const KEY_VARIABLE: &str = "MCPBAY_SECRET_KEY";
const KEY_FILE: &str = "secret.key";
/// The key is hashed, not stretched, so it has to be more than a password.
const MIN_KEY_LENGTH: usize = 32;
const NONCE_LENGTH: usize = 24;

#[derive(Clone)]
pub struct Sealer(XChaCha20Poly1305);

impl Sealer {
    /// Takes the key from `MCPBAY_SECRET_KEY`, or else from `folder`, where it is generated once.
    pub fn for_folder(folder: &Path) -> Result<Self> {
        Self::load(|| files::read_or_generate_key(&folder.join(KEY_FILE), ""))
    }

    /// For a folder that already holds sealed data, which a new key could not open.
    pub(super) fn existing(folder: &Path) -> Result<Self> {
        Self::load(|| {
            files::read_key(&folder.join(KEY_FILE)).with_context(|| {
                format!("the stored data is encrypted; set {KEY_VARIABLE} or restore {KEY_FILE}")
            })
        })
    }

    fn load(from_file: impl FnOnce() -> Result<String>) -> Result<Self> {
        let given = std::env::var(KEY_VARIABLE).ok().filter(|key| !key.is_empty());
        let key = given.map_or_else(from_file, Ok)?;
        ensure!(
            key.trim().len() >= MIN_KEY_LENGTH,
            "the secret key is shorter than {MIN_KEY_LENGTH} characters; set {KEY_VARIABLE} to the \
             output of `openssl rand -base64 32`"
        );
        Ok(Self(XChaCha20Poly1305::new(&Sha256::digest(key.trim()))))
    }

    /// Encrypts `plain`. It opens only under the same `label`, so records cannot be swapped.
    pub fn seal(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = XNonce::from(rand::random::<[u8; NONCE_LENGTH]>());
        let sealed = self.0.encrypt(&nonce, Payload { msg: plain, aad: label.as_bytes() });
        [&nonce[..], &sealed.expect("a record is far below the cipher's limit")].concat()
    }

    pub fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        let opened = sealed.split_first_chunk::<NONCE_LENGTH>().and_then(|(nonce, msg)| {
            self.0.decrypt(nonce.into(), Payload { msg, aad: label.as_bytes() }).ok()
        });
        opened.with_context(|| {
            format!(
                "`{label}` does not open with this secret key; give {KEY_VARIABLE} or {KEY_FILE} \
                 the key that it was written with"
            )
        })
    }
}
