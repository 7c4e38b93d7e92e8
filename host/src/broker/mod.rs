//! Brings clients and servers together: sessions, sharing, caches, and translation between eras.
//! It knows nothing of HTTP, Docker or Wasm.

mod client;
mod instance;
mod memory;
mod outbox;
mod pool;
mod route;
mod server;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;

pub use client::{ModernRequest, Session, Sessions};
pub use memory::Memory;
pub use outbox::{Outbox, Reader};
pub use route::{Availability, Route};
pub use server::{Server, ServerSpec, Status};

use crate::definition::Settings;

/// The key or person behind a client.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Caller {
    pub id: Arc<str>,
    pub team: Arc<str>,
}

pub struct Broker {
    routes: RwLock<HashMap<String, Arc<Route>>>,
    pub sessions: Arc<Sessions>,
}

impl Broker {
    /// Each caller may have `max_sessions`, which end after `session_timeout` without use.
    pub fn new(max_sessions: usize, session_timeout: Duration) -> Arc<Self> {
        let sessions = Sessions::new(max_sessions, session_timeout);
        Arc::new(Self { routes: RwLock::default(), sessions })
    }

    /// Returns the route at `prefix`, new or not, and opens it to the teams that `settings` name.
    pub fn route(&self, prefix: &str, name: &str, settings: &Settings) -> Arc<Route> {
        let mut routes = self.routes.write();
        let is_new = !routes.contains_key(prefix);
        let route = routes.entry(prefix.to_owned()).or_default().clone();
        drop(routes);
        route.describe(name, settings);
        if !is_new {
            self.sessions
                .close_where(|session| session.is_at(&route) && !route.admits(session.caller()));
        }
        route
    }

    /// Ends a route and its sessions. Its server is the catalog's to stop.
    pub fn remove(&self, prefix: &str) {
        if let Some(route) = self.routes.write().remove(prefix) {
            route.close();
            self.sessions.close_where(|session| session.is_at(&route));
        }
    }

    /// To a caller whose team may not use it, a route does not exist.
    pub fn find(&self, prefix: &str, caller: &Caller) -> Option<Arc<Route>> {
        self.routes.read().get(prefix).filter(|route| route.admits(caller)).cloned()
    }
}
