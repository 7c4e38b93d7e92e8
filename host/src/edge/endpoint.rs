//! One prefix, as one caller has reached it.

use std::sync::Arc;

use http::StatusCode;

use super::{Edge, Refusal};
use crate::broker::{Caller, Route, Session};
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

/// Finds the prefix and the transport in `/mcp/{prefix}/mcp` or `/mcp/{prefix}/sse`.
pub fn in_path(path: &str) -> Option<(&str, Transport)> {
    match path.strip_prefix("/mcp/")?.split_once('/')? {
        (prefix, "mcp" | "mcp/") => Some((prefix, Transport::StreamableHttp)),
        (prefix, "sse" | "sse/") => Some((prefix, Transport::HttpSse)),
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
