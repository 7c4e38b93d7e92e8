//! Calls into transport plugins.

use std::sync::Arc;
use std::time::Duration;

use super::sandbox::{Limits, Sandbox};
use super::{Fault, Plugin};

pub(super) mod bindings {
    wasmtime::component::bindgen!({
        world: "transport",
        exports: { default: async },
        ownership: Borrowing { duplicate_if_necessary: false },
    });
}

pub use bindings::exports::mcpbay::plugin::framing::*;

/// What one event may bring back beside a whole message.
const ROOM_FOR_ACTIONS: usize = 32 << 20;

/// The instance that serves one connection.
pub struct Framing {
    sandbox: Sandbox,
    exports: bindings::Transport,
}

impl Framing {
    /// Makes an instance with room for a message of `max_message_bytes`, and opens it.
    pub async fn open(
        plugin: &Arc<Plugin>,
        max_message_bytes: usize,
        peer: Peer<'_>,
    ) -> Result<(Self, Vec<Action>), Fault> {
        let (mut sandbox, exports) = instantiate(plugin, max_message_bytes).await?;
        let actions = sandbox
            .call(|store| exports.mcpbay_plugin_framing().call_open(store, peer))
            .await?
            .map_err(|why| {
                Fault::misbehaved(plugin.name(), format!("declined the server ({why})"))
            })?;
        Ok((Self { sandbox, exports }, actions))
    }

    pub async fn handle(&mut self, event: Event<'_>) -> Result<Vec<Action>, Fault> {
        let framing = self.exports.mcpbay_plugin_framing();
        self.sandbox.call(|store| framing.call_handle(store, event)).await
    }
}

pub(super) async fn instantiate(
    plugin: &Arc<Plugin>,
    max_message_bytes: usize,
) -> Result<(Sandbox, bindings::Transport), Fault> {
    let limits = Limits {
        running: Duration::from_secs(2),
        elapsed: Duration::from_secs(20),
        memory: Limits::default().memory.saturating_add(max_message_bytes),
        reply: max_message_bytes.saturating_add(ROOM_FOR_ACTIONS),
    };
    Sandbox::new(plugin, limits, |store, found| bindings::Transport::new(store, found)).await
}
