//! One prefix, as one caller has reached it.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use hyper::body::Incoming;

use super::{Edge, Refusal, body};
use crate::access::Pass;
use crate::broker::{Caller, Entrance, Route, Session};
use crate::observe::TRACEPARENT;
use crate::protocol::{Message, Parsed, Revision, code};

pub enum Transport {
    StreamableHttp,
    HttpSse,
}

pub struct Endpoint<'a> {
    pub edge: &'a Edge,
    pub route: Arc<Route>,
    pub caller: Caller,
}

/// Reads `/mcp/{prefix}/mcp`, `/mcp` or `/search/mcp`, or one of them with `sse` at its end.
pub fn in_path(path: &str) -> Option<(Entrance<'_>, Transport)> {
    let (before, last) = path.strip_suffix('/').unwrap_or(path).rsplit_once('/')?;
    let entrance = match before {
        "" => Entrance::Aggregate,
        "/search" => Entrance::Search,
        _ => Entrance::Server(before.strip_prefix("/mcp/")?),
    };
    match last {
        "mcp" => Some((entrance, Transport::StreamableHttp)),
        "sse" => Some((entrance, Transport::HttpSse)),
        _ => None,
    }
}

impl Endpoint<'_> {
    pub fn open_session(&self) -> Result<Arc<Session>, Refusal> {
        let opened = self.edge.broker.sessions.open(self.route.clone(), self.caller.clone());
        let session = opened.map_err(|error| Refusal::of(StatusCode::TOO_MANY_REQUESTS, error))?;
        // A revocation since the key was checked has missed this session.
        if Pass::is_over(&self.caller) {
            session.close();
        }
        Ok(session)
    }

    pub async fn read_messages(
        &self,
        headers: &HeaderMap,
        body: Incoming,
    ) -> Result<Parsed, Refusal> {
        let mut parsed =
            body::read_messages(headers, body, self.edge.options.max_message_bytes).await?;
        if self.edge.observer.is_tracing()
            && let Some(parent) = headers.get(TRACEPARENT).and_then(|value| value.to_str().ok())
        {
            match &mut parsed {
                Parsed::One(message) => adopt_trace(message, parent),
                Parsed::Batch(all) => {
                    all.iter_mut().flatten().for_each(|it| adopt_trace(it, parent))
                }
            }
        }
        Ok(parsed)
    }

    pub fn find_session(&self, id: &str) -> Result<Arc<Session>, Refusal> {
        self.edge.broker.sessions.find(id, &self.caller, &self.route).ok_or_else(|| {
            Refusal::new(
                StatusCode::NOT_FOUND,
                code::UNAVAILABLE,
                "the session has ended or never was; initialize anew",
            )
        })
    }
}

/// MCP carries a trace in `_meta`; an HTTP library knows only the header.
fn adopt_trace(message: &mut Message, parent: &str) {
    if let Message::Request(request) = message
        && request.params.meta(TRACEPARENT).is_none()
    {
        request.params.edit_meta(|meta| meta.set(TRACEPARENT, parent));
    }
}

/// Ends a session when it is dropped, unless it has been taken.
pub struct SessionGuard(pub Option<Arc<Session>>);

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.0.take().inspect(|session| session.close());
    }
}

pub fn check_batch_allowed(session: &Session) -> Result<(), Refusal> {
    match session.revision() {
        Some(revision) if revision <= Revision::AUDIO_AND_BATCHES => Ok(()),
        _ => Err(Refusal::bad_request(
            "batches need a session of revision 2025-03-26; send each message by itself",
        )),
    }
}
