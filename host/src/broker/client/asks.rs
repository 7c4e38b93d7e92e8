//! The requests that a legacy client has been sent and has not answered.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use crate::protocol::{Json, Outcome};
use crate::upstream::Ask;

/// Past this many, the oldest fails.
const MAX_OPEN: usize = 256;

#[derive(Default)]
pub struct Asks {
    last_id: u64,
    open: BTreeMap<u64, Asker>,
}

pub enum Asker {
    /// A legacy server.
    Server(Ask),
    /// The host, for a modern server's `input_required`.
    Host(oneshot::Sender<Outcome>),
}

impl Asks {
    /// Gives a range of ids to another session behind the same client.
    pub fn split_off(&mut self) -> Self {
        let other = Self { last_id: self.last_id, open: BTreeMap::new() };
        self.last_id += 1 << 32;
        other
    }

    /// Returns the id that the client will know the request by.
    pub fn open(&mut self, asker: Asker) -> u64 {
        if self.open.len() == MAX_OPEN {
            self.open.pop_first();
        }
        self.last_id += 1;
        self.open.insert(self.last_id, asker);
        self.last_id
    }

    pub fn take(&mut self, id: u64) -> Option<Asker> {
        self.open.remove(&id)
    }

    /// The client's id for the request that `connection` knows as `server_id`.
    pub fn id_of(&self, connection: u64, server_id: &Json) -> Option<u64> {
        let is_it =
            |asker: &Asker| matches!(asker, Asker::Server(ask) if ask.is(connection, server_id));
        self.open.iter().find(|(_, asker)| is_it(asker)).map(|(id, _)| *id)
    }

    /// Says whether a server has asked for progress under `token`.
    pub fn expects_progress(&self, token: &Json) -> bool {
        self.open.values().any(|asker| {
            matches!(asker, Asker::Server(ask) if ask.request.params.meta("progressToken").as_ref() == Some(token))
        })
    }
}

impl Asker {
    pub fn answer(self, outcome: Outcome) {
        match self {
            Self::Server(ask) => ask.answer(outcome),
            Self::Host(sender) => drop(sender.send(outcome)),
        }
    }
}
