//! The admin API under `/api/v1`, and the client that the command line reaches it with.

mod client;
mod messages;

pub use client::Client;
pub use messages::*;

const BASE_PATH: &str = "/api/v1";
