//! Secrets, OAuth grants and their refresh. It knows no provider's quirks.

mod settings;

pub use settings::{AuthSettings, OAuthSettings};
