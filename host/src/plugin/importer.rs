//! Calls into importer plugins. Each call has a fresh instance, so no text outlives it.

use std::sync::Arc;

use super::sandbox::{Limits, Sandbox};
use super::{Fault, Plugin};

pub(super) mod bindings {
    wasmtime::component::bindgen!({ world: "importer", exports: { default: async } });
}

pub use bindings::exports::mcpbay::plugin::config_format::{Confidence, Note, Report};
pub use bindings::mcpbay::plugin::server;

pub async fn recognize(plugin: &Arc<Plugin>, text: &str) -> Result<Confidence, Fault> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    sandbox.expect_input(text.len());
    sandbox.call(|store| exports.mcpbay_plugin_config_format().call_recognize(store, text)).await
}

/// The inner error is the importer's own refusal of the text.
pub async fn read(plugin: &Arc<Plugin>, text: &str) -> Result<Result<Report, String>, Fault> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    sandbox.expect_input(text.len());
    sandbox.call(|store| exports.mcpbay_plugin_config_format().call_read(store, text)).await
}

pub(super) async fn instantiate(
    plugin: &Arc<Plugin>,
) -> Result<(Sandbox, bindings::Importer), Fault> {
    Sandbox::new(plugin, Limits::default(), |store, found| bindings::Importer::new(store, found))
        .await
}
