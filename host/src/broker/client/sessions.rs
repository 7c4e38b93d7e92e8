//! All sessions: capped for each caller, and ended when idle.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::Session;
use crate::broker::{Caller, Route};
use crate::protocol::{RpcError, code};

const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(15);

pub struct Sessions {
    by_caller: RwLock<HashMap<Caller, HashMap<String, Arc<Session>>>>,
    most_per_caller: usize,
}

impl Sessions {
    pub(in crate::broker) fn new(most_per_caller: usize, timeout: Duration) -> Arc<Self> {
        let sessions = Arc::new(Self { by_caller: RwLock::default(), most_per_caller });
        tokio::spawn(expire(Arc::downgrade(&sessions), timeout));
        sessions
    }

    /// Opens a session, at the cost of the caller's longest-idle one if it has too many.
    pub fn open(
        self: &Arc<Self>,
        route: Arc<Route>,
        caller: Caller,
    ) -> Result<Arc<Session>, RpcError> {
        loop {
            let mut by_caller = self.by_caller.write();
            let own = by_caller.entry(caller.clone()).or_default();
            if own.len() < self.most_per_caller {
                let session = Session::new(route, caller, Arc::downgrade(self));
                own.insert(session.id().to_owned(), session.clone());
                return Ok(session);
            }
            let idle = own.values().filter_map(|session| Some((session.idle_since()?, session)));
            let longest_idle =
                idle.min_by_key(|(since, _)| *since).map(|(_, session)| session.clone());
            drop(by_caller);
            let most = self.most_per_caller;
            let problem =
                format!("this key has {most} sessions in use; end one, or raise `--max-sessions`");
            longest_idle.ok_or_else(|| RpcError::new(code::OVER_LIMIT, problem))?.close();
        }
    }

    /// A session exists only for its own caller, at its own route.
    pub fn find(&self, id: &str, caller: &Caller, route: &Arc<Route>) -> Option<Arc<Session>> {
        self.by_caller.read().get(caller)?.get(id).filter(|session| session.is_at(route)).cloned()
    }

    pub fn close_where(&self, is_over: impl Fn(&Session) -> bool) {
        let all: Vec<_> =
            self.by_caller.read().values().flat_map(HashMap::values).cloned().collect();
        all.iter().filter(|session| is_over(session)).for_each(|session| session.close());
    }

    /// Ends these callers' sessions at `route`, also those that act for a client of the aggregate.
    pub(in crate::broker) fn close_at(
        &self,
        route: &Arc<Route>,
        is_over: impl Fn(&Caller) -> bool,
    ) {
        self.close_where(|session| {
            let is_over = is_over(session.caller());
            session.members.at(route).filter(|_| is_over).inspect(|member| member.close());
            is_over && session.is_at(route)
        });
    }

    pub(super) fn forget(&self, session: &Session) {
        let mut by_caller = self.by_caller.write();
        let Some(own) = by_caller.get_mut(session.caller()) else { return };
        own.remove(session.id());
        if own.is_empty() {
            by_caller.remove(session.caller());
        }
    }
}

async fn expire(sessions: Weak<Sessions>, timeout: Duration) {
    loop {
        tokio::time::sleep((timeout / 4).min(MAX_SWEEP_INTERVAL)).await;
        let Some(sessions) = sessions.upgrade() else { return };
        sessions.close_where(|session| {
            session.tidy();
            session.idle_since().is_some_and(|since| since.elapsed() > timeout)
        });
    }
}
