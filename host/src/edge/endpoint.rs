//! One prefix, as one caller has reached it.

use std::sync::Arc;

use http::StatusCode;

use super::{Edge, Refusal};
use crate::broker::{Caller, Entrance, Route, Session};
use crate::protocol::{Revision, code};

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
        opened.map_err(|error| Refusal::of(StatusCode::TOO_MANY_REQUESTS, error))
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
