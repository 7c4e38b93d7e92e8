//! Makes a `requestState` useless to anyone but its caller, and for anything but its request.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::cipher::Cipher;
use crate::protocol::{Json, RpcError, code};

const LIFETIME: Duration = Duration::from_secs(3600);

/// Its key lasts as long as the host runs.
pub struct Seal {
    cipher: Cipher,
    epoch: Instant,
}

impl Default for Seal {
    fn default() -> Self {
        Self { cipher: Cipher::new(rand::random()), epoch: Instant::now() }
    }
}

impl Seal {
    /// Returns a string that gives `state` back for the same `binding` alone.
    pub fn close(&self, state: &Json, binding: &Json, now: Instant) -> Json {
        let content = Json::of(((now - self.epoch + LIFETIME).as_secs(), state));
        let sealed = self.cipher.seal(binding.text(), content.text().as_bytes());
        Json::of(BASE64_URL_SAFE_NO_PAD.encode(sealed))
    }

    pub fn open(&self, sealed: &Json, binding: &Json, now: Instant) -> Result<Json, RpcError> {
        let open = || {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(&*sealed.as_str()?).ok()?;
            let content = self.cipher.open(binding.text(), &bytes)?;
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
