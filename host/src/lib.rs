//! mcpbay hosts and proxies MCP servers. `docs/architecture.md` is the map of these modules.
//!
//! The library exists for the binary and its tests, and is not a stable interface.

pub mod access;
pub mod admin;
pub mod authorizer;
pub mod backup;
pub mod broker;
pub mod bulk;
pub mod catalog;
pub mod cli;
pub mod connect;
pub mod credentials;
pub mod definition;
pub mod doctor;
pub mod edge;
pub mod filters;
pub mod heap;
pub mod import;
pub mod observe;
pub mod panel;
pub mod plugin;
pub mod policy;
pub mod protocol;
pub mod public_url;
pub mod runtime;
pub mod server_log;
pub mod store;
pub mod text;
pub mod upstream;
pub mod workshop;
