//! Brings clients and servers together: sessions, sharing, caches, and translation between eras.
//! It knows nothing of HTTP, Docker or Wasm.

mod aggregate;
mod caller;
mod client;
mod gate;
mod instance;
mod listing;
mod memory;
mod outbox;
mod pool;
mod route;
mod server;
mod viewer;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;

use aggregate::{Aggregate, News};
pub use caller::{Caller, Identity};
pub use client::{ModernRequest, Session, Sessions};
use gate::Gate;
pub use gate::{Chain, Filters, Note, ToolCall, Visit, Watcher};
pub use memory::Memory;
pub use outbox::{Allowance, Outbox, Reader};
pub use route::{Availability, Description, Route};
pub use server::{Server, ServerSpec, Status};
use viewer::Viewer;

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

/// By prefix.
type Routes = RwLock<HashMap<String, Arc<Route>>>;

pub struct Broker {
    routes: Arc<Routes>,
    pub sessions: Arc<Sessions>,
    gate: Arc<Gate>,
    news: Arc<News>,
    aggregate: Arc<Route>,
    search: Arc<Route>,
}

impl Broker {
    /// Each caller may have `max_sessions`, which end after `session_timeout` without use.
    pub fn new(max_sessions: usize, session_timeout: Duration) -> Arc<Self> {
        let sessions = Sessions::new(max_sessions, session_timeout);
        let (routes, gate, news): (Arc<Routes>, Arc<Gate>, Arc<News>) = Default::default();
        let [aggregate, search] = [false, true].map(|is_search| {
            let aggregate = Aggregate { routes: routes.clone(), news: news.clone(), is_search };
            Route::new(Description::default(), &gate, &news, Some(aggregate))
        });
        Arc::new(Self { routes, sessions, gate, news, aggregate, search })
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
        let route = route
            .or_insert_with(|| Route::new(description(), &self.gate, &self.news, None))
            .clone();
        drop(routes);
        if !is_new && route.describe(description()) {
            self.sessions.close_at(&route, |caller| !route.admits(caller));
        }
        route
    }

    /// Ends a route and its sessions. Its server is the catalog's to stop.
    pub fn remove(&self, prefix: &str) {
        let removed = self.routes.write().remove(prefix);
        if let Some(route) = removed {
            route.close();
            self.sessions.close_at(&route, |_| true);
        }
    }

    /// To a caller who may not use it, a route does not exist.
    pub fn find(&self, entrance: Entrance, caller: &Caller) -> Option<Arc<Route>> {
        match entrance {
            Entrance::Server(prefix) => route_for(&self.routes, prefix, caller),
            Entrance::Aggregate => Some(self.aggregate.clone()),
            Entrance::Search => Some(self.search.clone()),
        }
    }
}

fn route_for(routes: &Routes, prefix: &str, caller: &Caller) -> Option<Arc<Route>> {
    routes.read().get(prefix).filter(|route| route.admits(caller)).cloned()
}
