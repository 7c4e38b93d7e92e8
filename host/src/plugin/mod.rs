//! Turns plugin files into running instances. It knows neither MCP nor any plugin by name.

pub mod auth;
mod engine;
mod fault;
pub mod filter;
mod host_calls;
pub mod importer;
pub mod launch;
mod manifest;
mod registry;
mod sandbox;
pub mod transport;

use std::borrow::Cow;
use std::sync::Arc;

use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;

use engine::Engine;
pub use fault::Fault;
pub use manifest::{Kind, Manifest};
pub use registry::{Listing, PluginOptions, Plugins, Unavailable};
use sandbox::State;

/// One `.wasm` file. It is compiled when first used.
pub struct Plugin {
    pub manifest: Manifest,
    bytes: Cow<'static, [u8]>,
    engine: Arc<Engine>,
    compiled: OnceCell<Result<InstancePre<State>, Fault>>,
}

impl Plugin {
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    async fn compiled(self: &Arc<Self>) -> Result<&InstancePre<State>, Fault> {
        let compile = async || {
            let plugin = self.clone();
            let compiled =
                tokio::task::spawn_blocking(move || plugin.engine.compile(&plugin.bytes)).await;
            crate::heap::trim_soon();
            compiled
                .unwrap_or_else(|panic| Err(wasmtime::Error::new(panic)))
                .map_err(|error| Fault::unloadable(self.name(), &error))
        };
        self.compiled.get_or_init(compile).await.as_ref().map_err(Fault::clone)
    }
}
