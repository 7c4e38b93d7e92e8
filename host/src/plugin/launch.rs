//! Calls into the launch recipes of a transport plugin. Each call has a fresh instance.
//!
//! The inner errors are the recipe's own refusals.

use std::sync::Arc;

use super::sandbox::{Limits, Sandbox};
use super::{Fault, Plugin};

mod bindings {
    wasmtime::component::bindgen!({ world: "launcher", exports: { default: async } });
}

pub use bindings::exports::mcpbay::plugin::launch::{
    Build, Installed, Method, Plan, Request, Step,
};

type Answer<T> = Result<Result<T, String>, Fault>;

/// Says whether the plugin exports launch recipes at all.
pub async fn is_offered_by(plugin: &Arc<Plugin>) -> Result<bool, Fault> {
    let component = plugin.code.compiled().await?.component().component_type();
    let mut exports = component.exports(&plugin.code.engine.wasmtime);
    Ok(exports.any(|(name, _)| name.starts_with("mcpbay:plugin/launch@")))
}

pub async fn examine(plugin: &Arc<Plugin>, request: &Request) -> Answer<Plan> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    sandbox.call(|store| exports.mcpbay_plugin_launch().call_examine(store, request)).await
}

pub async fn methods(plugin: &Arc<Plugin>, request: &Request, folder: &str) -> Answer<Vec<Method>> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    sandbox.call(|store| exports.mcpbay_plugin_launch().call_methods(store, request, folder)).await
}

pub async fn containerize(plugin: &Arc<Plugin>, request: &Request) -> Answer<Build> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    sandbox.call(|store| exports.mcpbay_plugin_launch().call_containerize(store, request)).await
}

pub async fn locate(
    plugin: &Arc<Plugin>,
    request: &Request,
    folder: &str,
    output: &str,
) -> Answer<Installed> {
    let (mut sandbox, exports) = instantiate(plugin).await?;
    let launch = exports.mcpbay_plugin_launch();
    sandbox.call(|store| launch.call_locate(store, request, folder, output)).await
}

async fn instantiate(plugin: &Arc<Plugin>) -> Result<(Sandbox, bindings::Launcher), Fault> {
    Sandbox::new(plugin, Limits::default(), |store, found| bindings::Launcher::new(store, found))
        .await
}
