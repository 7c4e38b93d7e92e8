//! Write WebAssembly plugins for mcpbay.
//!
//! Each kind of plugin has a module, a trait and an export macro. A plugin is a `cdylib` crate
//! that implements the trait and calls the macro once.

pub mod auth;
pub mod filter;
pub mod host;
pub mod importer;
pub mod launch;
mod manifest;
pub mod transport;
