//! Finds the server that a request means, and puts the request in that server's terms.

use std::sync::Arc;

use bytestring::ByteString;

use super::merging::{self, Part};
use super::{Aggregate, names, search, uris};
use crate::broker::gate::Incoming;
use crate::broker::listing::{Entry, Listing};
use crate::broker::{Route, Viewer};
use crate::protocol::{Era, Json, List, Object, RpcError, code, method};
use crate::text::one_line;

pub struct Destination {
    pub route: Arc<Route>,
    /// Whether the result's URIs are to be the aggregate's.
    qualifies: bool,
}

impl Destination {
    /// For a request that came in at the server's own endpoint.
    pub fn direct(route: &Arc<Route>) -> Self {
        Self { route: route.clone(), qualifies: false }
    }

    /// Puts a result in the client's terms.
    pub fn fit(&self, result: &mut Object, method: &str) {
        // If the server has no resources, its links are not meant to be read through it.
        if self.qualifies
            && uris::may_be_in(result, method)
            && self.route.serving().is_some_and(|server| server.offers(List::Resources))
        {
            uris::qualify_result(result, method, &self.route.description().prefix);
        }
    }
}

impl Aggregate {
    /// Returns nothing if the request is the aggregate's own to answer.
    pub async fn direct(&self, call: &mut impl Incoming) -> Result<Option<Destination>, RpcError> {
        let request = call.request();
        let list = match &*request.method {
            method::CALL_TOOL if self.is_search && search::is_find(&request.params) => {
                return Ok(None);
            }
            method::CALL_TOOL => List::Tools,
            method::GET_PROMPT => List::Prompts,
            method::READ_RESOURCE | method::SUBSCRIBE | method::UNSUBSCRIBE | method::COMPLETE => {
                return Box::pin(self.direct_by_reference(call)).await.map(Some);
            }
            _ => return Ok(None),
        };
        if self.is_search && list == List::Tools && search::unwrap_call(&mut request.params)? {
            call.forget_headers();
        }
        let name = call.request().params.get("name").cloned();
        let (route, own) = self.by_name(name, list, call).await?;
        call.request().params.set(ByteString::from_static("name"), own);
        Ok(Some(Destination { route, qualifies: true }))
    }

    async fn direct_by_reference(&self, call: &mut impl Incoming) -> Result<Destination, RpcError> {
        let (request, mut qualifies) = (call.request().clone(), true);
        let is_completion = request.method == method::COMPLETE;
        let mut subject = match request.params.object("ref") {
            Some(reference) if is_completion => reference,
            _ if is_completion => return Err(invalid("`ref` must name a prompt or a resource")),
            _ => request.params,
        };
        let route = if is_completion && subject.str("type").as_deref() == Some("ref/prompt") {
            let (route, own) =
                self.by_name(subject.get("name").cloned(), List::Prompts, call).await?;
            subject.set("name", own);
            route
        } else {
            let uri = subject.str("uri").ok_or_else(|| invalid("`uri` must be a string"))?;
            let viewer = call.viewer()?;
            let route = match uris::split(&uri) {
                Some((prefix, own)) => {
                    let found = self.find(prefix, &viewer.caller).zip(Some(Json::from(own)));
                    let (route, own) = found.ok_or_else(|| no_resource(&uri, &viewer))?;
                    subject.set("uri", own);
                    route
                }
                None if is_completion || request.method == method::READ_RESOURCE => {
                    qualifies = false;
                    self.by_bare_uri(&uri, &viewer).await?
                }
                None => return Err(no_resource(&uri, &viewer)),
            };
            call.enter(&route)?;
            route
        };
        if is_completion {
            call.request().params.set("ref", subject);
        } else {
            call.request().params = subject;
        }
        Ok(Destination { route, qualifies })
    }

    /// Returns the name by which the server's own endpoint knows a tool or prompt.
    async fn by_name(
        &self,
        name: Option<Json>,
        list: List,
        call: &mut impl Incoming,
    ) -> Result<(Arc<Route>, Json), RpcError> {
        let name = name.as_ref().and_then(Json::as_str);
        let name = name.ok_or_else(|| invalid("`name` must be a string"))?;
        let unknown = || {
            let (name, list) = (one_line(&name), list.member());
            invalid(&format!("`{name}` is not among your {list}; use a name as it is listed"))
        };
        let found = names::split(&name, |prefix| self.find(prefix, call.caller()));
        let (route, rest) = found.ok_or_else(unknown)?;
        call.enter(&route)?;
        if !names::is_shortened(rest) {
            return Ok((route, rest.into()));
        }
        let own = Box::pin(lengthen(&route, rest, list, &call.viewer()?)).await?;
        Ok((route, own.ok_or_else(unknown)?))
    }

    /// A tool's text, or its `_meta`, may give a client a URI as the server knows it.
    async fn by_bare_uri(&self, uri: &str, viewer: &Viewer) -> Result<Arc<Route>, RpcError> {
        let (quoted, has_scheme) = (Json::from(uri), uri.contains(':'));
        for list in [List::Resources, List::Templates, List::Tools] {
            let claims = |entry: &Entry| match (list, entry.key.split_once('{')) {
                (List::Tools, _) => has_scheme && entry.mentions(&quoted),
                (List::Templates, Some((start, _))) => !start.is_empty() && uri.starts_with(start),
                _ => entry.key == uri,
            };
            let merged = self.merge(list, viewer).await;
            let is_owner = |part: &&Part| part.listing.entries().iter().any(claims);
            match &*Vec::from_iter(merged.parts().iter().filter(is_owner)) {
                [] => {}
                [owner] => return Ok(owner.route.clone()),
                [first, ..] => {
                    let example = one_line(&uris::qualify(&first.server.prefix, uri));
                    let problem =
                        format!("several servers have this URI; name one, as in {example}");
                    return Err(invalid(&problem));
                }
            }
        }
        Err(no_resource(uri, viewer))
    }
}

/// Finds the name that was shortened to `short`.
async fn lengthen(
    route: &Arc<Route>,
    short: &str,
    list: List,
    viewer: &Viewer,
) -> Result<Option<Json>, RpcError> {
    let server = route.description();
    let rules = server.rules_for(&viewer.caller);
    let find_in = |listing: &Listing| {
        let shown = listing.entries().iter().filter_map(|entry| match list {
            List::Tools => rules.offered_as(&entry.key),
            _ => Some(&*entry.key),
        });
        shown.into_iter().find(|it| names::shorten(&server.prefix, it) == short).map(Json::from)
    };
    let known = merging::part(route.clone(), list, viewer).await;
    if let Some(found) = known.and_then(|part| find_in(&part.listing)) {
        return Ok(Some(found));
    }
    let current =
        async { route.bind(&viewer.client()).await?.instance.current_listing(list).await };
    let current = current.await.map_err(|failure| route.explain(&failure))?;
    Ok(current.and_then(|listing| find_in(&listing)))
}

fn no_resource(uri: &str, viewer: &Viewer) -> RpcError {
    let problem =
        format!("`{}` is not among your resources; use a URI as it is listed", one_line(uri));
    match viewer.era() {
        Era::Legacy => RpcError::new(code::RESOURCE_NOT_FOUND, problem),
        Era::Modern => invalid(&problem),
    }
    .with_data(serde_json::json!({ "uri": uri }))
}

fn invalid(problem: &str) -> RpcError {
    RpcError::new(code::INVALID_PARAMS, problem)
}
