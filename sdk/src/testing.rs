//! A host for native unit tests, in which `cargo test` runs a plugin as ordinary Rust.
//!
//! It has no sandbox and no limits, and grants whatever it is given. `mcpbay plugin test` runs the
//! built file under the real ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde_json::Value;

use crate::host::{Failure, Level};
use crate::http::{Request, Response};

/// What [`sign_jwt`](crate::auth::sign_jwt) returns in a test.
pub const FAKE_JWT: &str = "fake.signed.jwt";

/// Sets up what the host's functions answer on this thread, and shows what they were asked.
/// It lasts until it is dropped.
///
/// Without one there are no settings, secrets or HTTP replies, and storage starts empty.
///
/// ```
/// use mcpbay_sdk::testing::{FAKE_JWT, FakeHost};
/// use mcpbay_sdk::{auth, host};
///
/// let fake = FakeHost::new().time(5_000);
/// log::warn!("it is {}", host::now());
/// assert_eq!(auth::sign_jwt(r#"{"sub": "me"}"#).unwrap(), FAKE_JWT);
///
/// assert_eq!(fake.logs(), [(host::Level::Warn, "it is 5000".into())]);
/// assert_eq!(fake.signed_claims(), [serde_json::json!({"sub": "me"})]);
/// ```
#[must_use = "bind it to a name such as `_host`, or it is dropped at once"]
pub struct FakeHost(PhantomData<*const ()>);

#[derive(Default)]
struct State {
    settings: Option<Value>,
    secrets: BTreeMap<String, String>,
    storage: BTreeMap<String, Vec<u8>>,
    replies: BTreeMap<String, Vec<Result<Response, Failure>>>,
    time: Option<u64>,
    bytes_drawn: u64,
    requests: Vec<Request>,
    signed_claims: Vec<Value>,
    logs: Vec<(Level, String)>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

impl FakeHost {
    /// Starts afresh.
    pub fn new() -> Self {
        crate::logging::start();
        STATE.take();
        Self(PhantomData)
    }

    /// Sets what [`host::settings`](crate::host::settings) reads.
    pub fn settings(self, settings: Value) -> Self {
        self.with(|state| state.settings = Some(settings))
    }

    /// Sets and grants a secret.
    pub fn secret(self, name: &str, value: &str) -> Self {
        self.with(|state| state.secrets.insert(name.into(), value.into()))
    }

    /// Stops the clock at these milliseconds since the Unix epoch.
    pub fn time(self, milliseconds: u64) -> Self {
        self.with(|state| state.time = Some(milliseconds))
    }

    /// Answers a request for exactly `url`. A URL's replies come in order, and the last repeats.
    pub fn reply(self, url: &str, response: Response) -> Self {
        self.with(|state| state.replies.entry(url.into()).or_default().push(Ok(response)))
    }

    /// As [`reply`](Self::reply), for a request that gets no response.
    pub fn fail(self, url: &str, failure: Failure) -> Self {
        self.with(|state| state.replies.entry(url.into()).or_default().push(Err(failure)))
    }

    /// The HTTP requests so far.
    pub fn requests(&self) -> Vec<Request> {
        STATE.with_borrow(|state| state.requests.clone())
    }

    /// The claims of the JWTs signed so far.
    pub fn signed_claims(&self) -> Vec<Value> {
        STATE.with_borrow(|state| state.signed_claims.clone())
    }

    /// The lines logged so far.
    pub fn logs(&self) -> Vec<(Level, String)> {
        STATE.with_borrow(|state| state.logs.clone())
    }

    fn with<T>(self, change: impl FnOnce(&mut State) -> T) -> Self {
        STATE.with_borrow_mut(change);
        self
    }
}

impl Default for FakeHost {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for FakeHost {
    fn drop(&mut self) {
        STATE.take();
    }
}

/// Stands in for the generated imports, signature for signature.
pub(crate) mod imports {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    use std::time::UNIX_EPOCH;

    use super::*;

    pub fn log(level: Level, message: &str) {
        eprintln!("{level:?}: {message}");
        STATE.with_borrow_mut(|state| state.logs.push((level, message.into())));
    }

    pub fn now() -> u64 {
        let real = || UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        STATE.with_borrow(|state| state.time).unwrap_or_else(real)
    }

    /// The same in every run.
    pub fn random_bytes(count: u32) -> Vec<u8> {
        let draw = |state: &mut State| {
            state.bytes_drawn += 1;
            BuildHasherDefault::<DefaultHasher>::new().hash_one(state.bytes_drawn) as u8
        };
        (0..count.min(65_536)).map(|_| STATE.with_borrow_mut(draw)).collect()
    }

    pub fn settings() -> String {
        STATE.with_borrow(|state| state.settings.as_ref().map_or("{}".into(), Value::to_string))
    }

    pub fn secret(name: &str) -> Result<String, Failure> {
        STATE.with_borrow(|state| state.secrets.get(name).cloned()).ok_or_else(|| {
            Failure::refused(format!("there is no secret `{name}`; set it with `FakeHost::secret`"))
        })
    }

    pub fn storage_get(key: &str) -> Result<Option<Vec<u8>>, Failure> {
        Ok(STATE.with_borrow(|state| state.storage.get(key).cloned()))
    }

    pub fn storage_set(key: &str, value: &[u8]) -> Result<(), Failure> {
        STATE.with_borrow_mut(|state| state.storage.insert(key.into(), value.into()));
        Ok(())
    }

    pub fn storage_delete(key: &str) -> Result<(), Failure> {
        STATE.with_borrow_mut(|state| state.storage.remove(key));
        Ok(())
    }

    pub fn storage_keys() -> Result<Vec<String>, Failure> {
        Ok(STATE.with_borrow(|state| state.storage.keys().cloned().collect()))
    }

    pub fn fetch(request: &Request) -> Result<Response, Failure> {
        STATE.with_borrow_mut(|state| {
            state.requests.push(request.clone());
            match state.replies.get_mut(&request.url) {
                Some(replies) if replies.len() > 1 => replies.remove(0),
                Some(replies) => replies[0].clone(),
                None => Err(Failure::refused(format!(
                    "{} has no reply; add one with `FakeHost::reply`",
                    request.url
                ))),
            }
        })
    }

    pub fn sign_jwt(claims: &str) -> Result<String, Failure> {
        let claims = serde_json::from_str(claims)
            .map_err(|_| Failure::refused("a JWT's claims are not a JSON object"))?;
        STATE.with_borrow_mut(|state| state.signed_claims.push(Value::Object(claims)));
        Ok(FAKE_JWT.into())
    }
}
