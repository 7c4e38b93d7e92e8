//! One list out of every server's.

use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::join_all;

use super::{Aggregate, names, uris};
use crate::broker::listing::{Entry, Listing};
use crate::broker::{Caller, Description, Route, Viewer};
use crate::policy::Pins;
use crate::protocol::List;

pub struct Merged {
    list: List,
    caller: Caller,
    parts: Vec<Part>,
    /// Also of the servers that list nothing now, so that names do not change when they do.
    prefixes: HashSet<String>,
}

pub struct Part {
    pub route: Arc<Route>,
    pub server: Arc<Description>,
    pub listing: Arc<Listing>,
    pins: Option<Arc<Pins>>,
}

pub struct Item<'a> {
    /// The name or URI that the client sees.
    pub key: String,
    pub entry: &'a Entry,
}

impl Aggregate {
    pub(super) async fn merge(&self, list: List, viewer: &Viewer) -> Merged {
        let routes = self.routes_of(&viewer.caller);
        let prefixes = routes.iter().map(|route| route.description().prefix.clone()).collect();
        let parts = join_all(routes.into_iter().map(|route| part(route, list, viewer))).await;
        let parts = parts.into_iter().flatten().collect();
        Merged { list, caller: viewer.caller.clone(), parts, prefixes }
    }
}

pub async fn part(route: Arc<Route>, list: List, viewer: &Viewer) -> Option<Part> {
    let server = route.serving()?;
    let listing = server.listing(&viewer.at(&route).client(), list).await?;
    let pins = server.pins().filter(|_| list == List::Tools).cloned();
    Some(Part { server: route.description(), route, listing, pins })
}

impl Merged {
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// What the caller may see, by prefix and then by each server's own keys.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.parts.iter().flat_map(move |part| {
            let (prefix, rules) = (&part.server.prefix, part.server.rules_for(&self.caller));
            let join = |own: &str| names::join(prefix, own, |it| self.prefixes.contains(it));
            part.listing.entries().iter().filter_map(move |entry| {
                if part.pins.as_ref().is_some_and(|pins| !pins.has_approved(entry.fingerprint())) {
                    return None;
                }
                let key = match self.list {
                    List::Tools => join(rules.offered_as(&entry.key)?),
                    List::Prompts => join(&entry.key),
                    List::Resources | List::Templates => uris::qualify(prefix, &entry.key),
                };
                Some(Item { key, entry })
            })
        })
    }
}
