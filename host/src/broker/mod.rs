//! Brings clients and servers together: sessions, sharing, caches, and translation between eras.
//! It knows nothing of HTTP, Docker or Wasm.

mod caller;
mod client;
mod gate;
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

pub use caller::{Caller, Identity};
pub use client::{ModernRequest, Session, Sessions};
use gate::Gate;
pub use gate::{Chain, Filter, Filters, Note, Visit, Watcher};
pub use memory::Memory;
pub use outbox::{Outbox, Reader};
pub use route::{Availability, Description, Route};
pub use server::{Server, ServerSpec, Status};

use crate::definition::Settings;

/// Where a client comes in.
#[derive(Clone, Copy)]
pub enum Entrance<'a> {
    /// The server with this prefix.
    Server(&'a str),
    /// All of the caller's servers as one.
    Aggregate,
    /// The aggregate, with two tools in place of all the others.
    Search,
}

pub struct Broker {
    routes: RwLock<HashMap<String, Arc<Route>>>,
    pub sessions: Arc<Sessions>,
    gate: Arc<Gate>,
}

impl Broker {
    /// Each caller may have `max_sessions`, which end after `session_timeout` without use.
    pub fn new(max_sessions: usize, session_timeout: Duration) -> Arc<Self> {
        let sessions = Sessions::new(max_sessions, session_timeout);
        Arc::new(Self { routes: RwLock::default(), sessions, gate: Arc::default() })
    }

    /// Shows `watcher` every request from now on. There can be only one.
    pub fn watch_with(&self, watcher: Arc<dyn Watcher>) {
        assert!(self.gate.watcher.set(watcher).is_ok(), "the broker has a watcher already");
    }

    /// Passes every tool call through the chain that `filters` gives. There can be only one.
    pub fn filter_with(&self, filters: Arc<dyn Filters>) {
        assert!(self.gate.filters.set(filters).is_ok(), "the broker has its filters already");
    }

    /// Ends these callers' sessions, streams and calls, parked ones included.
    pub fn dismiss(&self, is_over: impl Fn(&Caller) -> bool) {
        self.sessions.close_where(|session| is_over(session.caller()));
        self.gate.sessionless.dismiss(&is_over);
        let routes: Vec<_> = self.routes.read().values().cloned().collect();
        routes.iter().for_each(|route| route.parking.dismiss(&is_over));
    }

    /// Returns the route at `prefix`, new or not, and opens it to the teams that `settings` name.
    pub fn route(&self, prefix: &str, name: &str, settings: &Settings) -> Arc<Route> {
        let mut routes = self.routes.write();
        let is_new = !routes.contains_key(prefix);
        let route = routes.entry(prefix.to_owned());
        let description = || Description {
            prefix: prefix.to_owned(),
            name: name.to_owned(),
            settings: settings.clone(),
        };
        let route = route.or_insert_with(|| Route::new(description(), &self.gate)).clone();
        drop(routes);
        if !is_new && route.describe(description()) {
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

    /// To a caller who may not use it, a route does not exist.
    pub fn find(&self, entrance: Entrance, caller: &Caller) -> Option<Arc<Route>> {
        let Entrance::Server(prefix) = entrance else { return None };
        self.routes.read().get(prefix).filter(|route| route.admits(caller)).cloned()
    }
}
