//! Makes a `requestState` useless to anyone but its caller, and for anything but its request.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};

use crate::protocol::{Json, RpcError, code};

const LIFETIME: Duration = Duration::from_secs(3600);
const NONCE_BYTES: usize = 24;

/// Its key lasts as long as the host runs.
pub struct Seal {
    cipher: XChaCha20Poly1305,
    epoch: Instant,
}

impl Default for Seal {
    fn default() -> Self {
        let key = rand::random::<[u8; 32]>();
        Self { cipher: XChaCha20Poly1305::new(&key.into()), epoch: Instant::now() }
    }
}

impl Seal {
    /// Returns a string that gives `state` back for the same `binding` alone.
    pub fn close(&self, state: &Json, binding: &Json, now: Instant) -> Json {
        let nonce = rand::random::<[u8; NONCE_BYTES]>();
        let content = Json::of(((now - self.epoch + LIFETIME).as_secs(), state));
        let payload = Payload { msg: content.text().as_bytes(), aad: binding.text().as_bytes() };
        let sealed =
            self.cipher.encrypt(&nonce.into(), payload).expect("a message is not that long");
        Json::of(BASE64_URL_SAFE_NO_PAD.encode([&nonce, &*sealed].concat()))
    }

    pub fn open(&self, sealed: &Json, binding: &Json, now: Instant) -> Result<Json, RpcError> {
        let open = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(&*sealed.as_str()?).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            let payload = Payload { msg, aad: binding.text().as_bytes() };
            let content = self.cipher.decrypt(nonce.into(), payload).ok()?;
            let (expiry, state): (u64, Json) = serde_json::from_slice(&content).ok()?;
            ((now - self.epoch).as_secs() < expiry).then_some(state)
        };
        open().ok_or_else(|| {
            let problem = "`requestState` is unknown, used or expired; make the request anew";
            RpcError::new(code::INVALID_PARAMS, problem)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_comes_back_unchanged_until_it_expires() {
        let (seal, now) = (Seal::default(), Instant::now());
        let (state, binding) = (Json::literal(r#""\u00e9\ud800""#), Json::from("mine"));
        let sealed = seal.close(&state, &binding, now);
        assert_eq!(seal.open(&sealed, &binding, now + LIFETIME / 2), Ok(state));
        assert!(seal.open(&sealed, &binding, now + LIFETIME).is_err());
        assert!(seal.open(&sealed, &"theirs".into(), now).is_err());
        assert!(Seal::default().open(&sealed, &binding, now).is_err());
    }
}
