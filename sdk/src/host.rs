//! What the host offers to every kind of plugin.

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({ world: "plugin" });
}

pub use bindings::mcpbay::plugin::host::{Level, log, now, random_bytes};
