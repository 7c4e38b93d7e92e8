//! What the host offers to every kind of plugin: settings, secrets, a log, the time and randomness.
//!
//! ```
//! use mcpbay_sdk::host::{self, Failure};
//! use mcpbay_sdk::testing::FakeHost;
//!
//! #[derive(serde::Deserialize)]
//! struct Settings {
//!     account: String,
//! }
//!
//! fn login() -> Result<String, Failure> {
//!     let settings: Settings = host::settings()?;
//!     Ok(format!("{}:{}", settings.account, host::secret("PASSWORD")?))
//! }
//!
//! let settings = serde_json::json!({"account": "sales"});
//! let _host = FakeHost::new().settings(settings).secret("PASSWORD", "hunter2");
//! assert_eq!(login().unwrap(), "sales:hunter2");
//! ```

use serde::de::DeserializeOwned;

use crate::imports;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({ world: "plugin", additional_derives: [PartialEq, Eq] });
}

pub use bindings::mcpbay::plugin::host::Level;
pub use bindings::mcpbay::plugin::http::Failure;

/// Reads what the operator gave to `mcpbay plugin set`; `{}` by default.
///
/// A change makes new instances, so the value may be kept. Fails if it is not a `T`.
pub fn settings<T: DeserializeOwned>() -> Result<T, Failure> {
    crate::typed::read(&imports::settings()).map_err(|error| {
        Failure::refused(format!("its settings are not valid: {error}; see `mcpbay plugin set`"))
    })
}

/// Returns a secret. Fails unless the manifest asks for it, and the operator has granted and set it.
pub fn secret(name: &str) -> Result<String, Failure> {
    imports::secret(name)
}

/// Writes a line to the host's log, as the macros of the [`log`](mod@log) crate do.
pub fn log(level: Level, message: &str) {
    imports::log(level, message);
}

/// Returns the milliseconds since the Unix epoch. `SystemTime::now` panics on the bare target.
pub fn now() -> u64 {
    imports::now()
}

/// Returns `count` cryptographically secure random bytes, 65,536 at most.
pub fn random_bytes(count: u32) -> Vec<u8> {
    imports::random_bytes(count)
}

impl Failure {
    /// Trying again will not help until someone changes something.
    pub fn refused(message: impl Into<String>) -> Self {
        Self::Refused(message.into())
    }

    /// It may work later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::Unavailable(message.into())
    }
}

/// Lets `?` work in the kinds whose errors are text.
impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(message) | Failure::Unavailable(message)) = failure;
        message
    }
}
