//! The tools that pinning holds back, and their approval.

use std::sync::Arc;

use super::{Catalog, Refusal};
use crate::broker::Server;
use crate::policy::{Fingerprint, HeldTool, Pins};
use crate::text::one_line;

impl Catalog {
    pub async fn held_tools(&self, id: &str) -> Result<Vec<HeldTool>, Refusal> {
        Ok(self.pinned(id)?.1.held().await)
    }

    /// Returns the tools that are still held.
    pub async fn approve_tools(
        &self,
        id: &str,
        tools: &[Fingerprint],
    ) -> Result<Vec<HeldTool>, Refusal> {
        let (server, pins) = self.pinned(id)?;
        pins.approve(tools).await?.map_err(|unknown| {
            let unknown = one_line(&unknown.to_string());
            Refusal::Conflict(format!(
                "no held tool has the fingerprint `{unknown}`, so nothing was approved; it may have \
                 changed again, so look at `mcpbay tools diff {id}`"
            ))
        })?;
        server.announce_tools();
        Ok(pins.held().await)
    }

    fn pinned(&self, id: &str) -> Result<(Arc<Server>, Arc<Pins>), Refusal> {
        let refusal = |problem| Refusal::Conflict(format!("server `{id}` {problem}"));
        let version = self.find(id)?.version();
        let server = version
            .ok_or_else(|| refusal("is not being served; install or enable it first"))?
            .server
            .clone();
        let pins = server.pins().cloned();
        Ok((
            server,
            pins.ok_or_else(|| {
                refusal("does not pin its tools; set `\"pinTools\": true` in its entry")
            })?,
        ))
    }
}
