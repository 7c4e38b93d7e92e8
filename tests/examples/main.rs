//! Filters, and each plugin of `examples/plugins`, through the real binary.

mod common;
#[path = "../docker/bed/mod.rs"]
#[expect(dead_code, reason = "its own suite uses more of it")]
mod docker;
#[path = "../oauth/provider.rs"]
#[expect(dead_code, reason = "its own suite uses more of it")]
mod provider;

mod allow_arguments;
mod auth;
mod filter_changes;
mod filters;
mod import_compose;
mod redact_secrets;
mod websocket;
