//! All of a caller's servers as one. It answers lists from what is known of each, and finds the
//! route for every other request, which then goes the same way as at that server's own endpoint.

mod directing;
mod merging;
mod names;
mod news;
mod ranking;
mod search;
pub mod uris;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use directing::Destination;
pub use news::{Hearing, News};
pub use ranking::Terms;

use super::{Caller, Route, Routes, Viewer, route_for};
use crate::protocol::{Json, List, Object, Outcome, Request, RpcError, code, method};

/// Any server may be installed later, so everything is offered. Tasks name no server.
pub const CAPABILITIES: Json = Json::literal(concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}"#,
));

#[derive(Clone)]
pub struct Aggregate {
    pub(super) routes: Arc<Routes>,
    pub(super) news: Arc<News>,
    /// Whether it lists two tools, which find and call the others.
    pub(super) is_search: bool,
}

impl Aggregate {
    /// Answers a request that names no server, as far as it is the same in both eras.
    pub async fn answer(&self, request: &Request, viewer: &Viewer) -> Outcome {
        self.begin_watching();
        let Some(list) = List::asked_by(&request.method) else {
            return match &*request.method {
                method::CALL_TOOL => search::find(self, &request.params, viewer).await,
                other => Err(RpcError::method_not_found(other)),
            };
        };
        if request.params.str("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            let problem = "this list has one page; ask for it without a `cursor`";
            return Err(RpcError::new(code::INVALID_PARAMS, problem));
        }
        let items = if self.is_search && list == List::Tools {
            search::tools(&self.routes_of(&viewer.caller))
        } else {
            let merged = self.merge(list, viewer).await;
            Json::array(merged.items().map(|item| item.entry.under(&item.key, viewer.era())))
        };
        Ok(Object::default().with(list.member(), items))
    }

    /// From its first client on, the aggregate needs to hear of every server's changes.
    pub fn begin_watching(&self) {
        if !self.news.is_wanted.swap(true, Relaxed) {
            let routes = Vec::from_iter(self.routes.read().values().cloned());
            routes.iter().filter_map(|route| route.serving()).for_each(|it| it.begin_watching());
        }
    }

    pub fn find(&self, prefix: &str, caller: &Caller) -> Option<Arc<Route>> {
        route_for(&self.routes, prefix, caller)
    }

    /// In the order of their prefixes.
    fn routes_of(&self, caller: &Caller) -> Vec<Arc<Route>> {
        let routes = self.routes.read();
        let mut own = Vec::from_iter(routes.iter().filter(|(_, route)| route.admits(caller)));
        own.sort_unstable_by_key(|(prefix, _)| *prefix);
        own.into_iter().map(|(_, route)| route.clone()).collect()
    }
}
