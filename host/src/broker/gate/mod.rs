//! The one place that every client request passes, of either era and on any transport:
//!
//! aggregate → policy → watcher → filters → server → filters → watcher

mod hooks;
mod seal;
mod sessionless;
mod tools;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytestring::ByteString;

use hooks::Watch;
pub use hooks::{Chain, Filter, Filters, Note, Visit, Watcher};
use seal::Seal;
use sessionless::Sessionless;

use super::client::Ending;
use super::{Caller, Description, Outbox, Route};
use crate::protocol::{Era, Json, List, Object, Outcome, Request, RpcError, method};

const STATE: &str = "requestState";

#[derive(Default)]
pub struct Gate {
    pub watcher: OnceLock<Arc<dyn Watcher>>,
    pub filters: OnceLock<Arc<dyn Filters>>,
    pub sessionless: Sessionless,
    seal: Seal,
}

/// A client's request, of either era.
pub trait Incoming: Send + Sync + Sized {
    const ERA: Era;

    fn caller(&self) -> &Caller;

    fn request(&mut self) -> &mut Request;

    /// The client's headers no longer mirror the params.
    fn forget_headers(&mut self) {}

    /// Takes the request to the server at `route`.
    fn forward(
        self,
        route: &Arc<Route>,
        outbox: &Arc<Outbox>,
    ) -> impl Future<Output = Ending> + Send;
}

/// Serves a request that came in at `entrance`. What comes before its response goes to `outbox`.
pub async fn pass<Call: Incoming>(
    mut call: Call,
    entrance: &Arc<Route>,
    outbox: &Arc<Outbox>,
) -> Outcome {
    let gate = &*entrance.gate;
    let route = entrance;
    let server = route.description();
    let caller = call.caller().clone();
    let request = call.request();
    let mut tool = tool_of(request);
    let admitted = tools::admit(&server, &caller, request, &mut tool);
    let method = request.method.clone();
    let visit = Visit {
        caller,
        server: Some(server.clone()),
        method,
        tool,
        era: Call::ERA,
        is_aggregated: false,
    };
    let mut watch = Watch::new(visit, gate.watcher.get().map(Arc::as_ref));
    let outcome = match watch.begin(&mut request.params).and(admitted) {
        Ok(()) => gate.carry(call, route, &server, &mut watch.visit, outbox).await,
        Err(refusal) => Err(refusal),
    };
    watch.end(Some(&outcome));
    outcome
}

impl Gate {
    /// Takes an admitted request to its server, and brings back what the caller may see.
    async fn carry(
        &self,
        mut call: impl Incoming,
        route: &Arc<Route>,
        server: &Description,
        visit: &mut Visit,
        outbox: &Arc<Outbox>,
    ) -> Outcome {
        let chain = match self.filters.get() {
            Some(filters) if visit.method == method::CALL_TOOL => filters.chain_for(server)?,
            _ => None,
        };
        let mut filtered = None;
        if let Some(chain) = chain {
            filter_call(&chain, &mut call, server, visit).await?;
            filtered = Some((chain, call.request().params.clone()));
        }
        let params = &mut call.request().params;
        if method::takes_input(&visit.method) {
            tools::refuse_lookalikes(params)?;
        }
        let subject = params.get("name").or_else(|| params.get("uri")).cloned();
        let binding = || {
            let (Visit { caller, method, .. }, subject) = (&*visit, subject.as_ref());
            let subject = subject.and_then(Json::as_str);
            Json::of((&*caller.team, &*caller.id, &server.prefix, &**method, subject))
        };
        if let Some(sealed) = params.given(STATE) {
            params.set(STATE, self.seal.open(sealed, &binding(), Instant::now())?);
        }

        let ending = call.forward(route, outbox).await;
        let mut outcome = ending.unwrap_or_else(|failure| Err(route.explain(&failure)));

        if let Some((chain, params)) = &filtered {
            for filter in chain.iter().rev() {
                filter.result(visit, params, &mut outcome).await?;
            }
        }
        let mut result = outcome?;
        if let Some(state) = result.given(STATE) {
            result.set(STATE, self.seal.close(state, &binding(), Instant::now()));
        }
        if visit.method != method::CALL_TOOL {
            fit_to_caller(&mut result, server, visit);
        }
        Ok(result)
    }
}

async fn filter_call(
    chain: &Chain,
    call: &mut impl Incoming,
    server: &Description,
    visit: &mut Visit,
) -> Result<(), RpcError> {
    let request = call.request();
    tools::refuse_lookalikes(&request.params)?;
    let arguments = request.params.get("arguments").cloned();
    let mut is_redirected = false;
    for filter in chain.iter() {
        filter.call(visit, &mut request.params).await?;
        let tool = tool_of(request);
        if tool != visit.tool {
            (visit.tool, is_redirected) = (tool, true);
            tools::admit_again(server, &visit.caller, visit.tool.as_deref())?;
        }
    }
    if is_redirected || request.params.get("arguments") != arguments.as_ref() {
        call.forget_headers();
    }
    Ok(())
}

fn fit_to_caller(result: &mut Object, server: &Description, visit: &Visit) {
    let rules = server.rules_for(&visit.caller);
    if visit.method == List::Tools.method() && !rules.is_empty() {
        tools::thin(result, &rules, |_| true);
    }
    // The server cannot know that one URL stands for several of its processes, or policies.
    if result.get("cacheScope").is_some() && !(rules.is_empty() && server.settings.has_one_tenant())
    {
        result.set("cacheScope", "private");
    }
}

fn tool_of(request: &Request) -> Option<ByteString> {
    request.params.get("name").filter(|_| request.method == method::CALL_TOOL)?.as_shared_str()
}
