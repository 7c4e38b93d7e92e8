//! Keeps tools that wait for approval out of calls and of a server's own lists.

use std::cell::Cell;
use std::sync::Arc;

use super::tools;
use crate::broker::instance::Instance;
use crate::broker::{Description, Route, Viewer};
use crate::policy::{Fingerprint, Pins, Rules};
use crate::protocol::{List, Object, RpcError, code};
use crate::text::one_line;
use crate::upstream::Failure;

/// A server's pins, and the process that serves one client.
pub struct Pinned {
    pins: Arc<Pins>,
    instance: Arc<Instance>,
}

impl Pinned {
    /// For a call, it also checks the definition that this very process gives of `tool`.
    pub async fn find(
        route: &Route,
        viewer: Viewer,
        tool: Option<&str>,
    ) -> Result<Option<Self>, RpcError> {
        let explain = |failure: Failure| route.explain(&failure);
        let instance = route.bind(&viewer.client()).await.map_err(explain)?.instance;
        let Some(pins) = instance.pins() else {
            return Ok(None);
        };
        if tool.is_some() || !pins.are_set() {
            let listing = instance.current_listing(List::Tools).await.map_err(explain)?;
            let is_approved = |tool: &str| {
                let entry = listing.as_ref().and_then(|listing| listing.find(tool));
                entry.is_some_and(|entry| pins.has_approved(entry.fingerprint()))
            };
            if let Some(tool) = tool.filter(|tool| !is_approved(tool)) {
                return Err(held(&route.description(), tool));
            }
        }
        Ok(Some(Self { pins, instance }))
    }

    pub async fn thin(&self, page: &mut Object, rules: &Rules<'_>) {
        if !self.thin_now(page, rules) {
            // So that calls are refused too, and the operator is shown the difference.
            self.instance.recheck_tools().await;
        }
    }

    /// Returns whether all the tools were approved.
    fn thin_now(&self, page: &mut Object, rules: &Rules) -> bool {
        let are_all_approved = Cell::new(true);
        tools::thin(page, rules, |tool| {
            let is_approved = self.pins.has_approved(&Fingerprint::of(tool));
            are_all_approved.set(are_all_approved.get() && is_approved);
            is_approved
        });
        are_all_approved.get()
    }
}

fn held(server: &Description, tool: &str) -> RpcError {
    let (server, tool) = (&server.name, one_line(tool));
    let problem = format!(
        "server `{server}`: the tool `{tool}` is not one that has been approved; if it is new or has \
         changed, ask the operator to run `mcpbay tools diff`"
    );
    RpcError::new(code::REFUSED, problem)
}
