//! What the load client and the echo server share. Both compete with the gateway for CPU, so
//! they speak just enough HTTP and never run a JSON parser over a payload.

pub mod events;
pub mod http;
pub mod text;

pub const LEGACY_VERSION: &str = "2025-11-25";
pub const MODERN_VERSION: &str = "2026-07-28";

/// The start of a message, short enough for an error.
pub fn excerpt(message: &[u8]) -> String {
    String::from_utf8_lossy(&message[..message.len().min(400)]).into_owned()
}
