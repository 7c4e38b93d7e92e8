//! Closed-loop load on one thread: each client sends its next call once it has checked a reply.

mod check;
mod client;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use check::Expected;
pub use client::{Client, Dialect, Endpoint, INITIALIZED, initialize_params};

/// How long after its time a run may end, and how long a run of counted calls may take.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Load {
    clients: Vec<Client>,
    filler: Arc<[u8]>,
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    /// At least this many calls in all.
    Calls(usize),
}

/// How long each call of a run took, in rising order.
pub struct Latencies(Vec<Duration>);

impl Load {
    pub async fn connect(
        endpoint: &Endpoint,
        dialect: Dialect,
        clients: usize,
        filler: Vec<u8>,
    ) -> Result<Self> {
        let connecting = (0..clients).map(|_| Client::connect(endpoint.clone(), dialect));
        let clients = timeout(PATIENCE, JoinSet::from_iter(connecting).join_all()).await;
        let clients = clients.context("a handshake was never answered")?.into_iter();
        Ok(Self { clients: clients.collect::<Result<_>>()?, filler: filler.into() })
    }

    /// Fails at the first wrong reply. No call is in flight when it returns.
    pub async fn run(&mut self, until: Until) -> Result<Latencies> {
        let (start, client_count) = (Instant::now(), self.clients.len());
        let mut tasks = JoinSet::new();
        for mut client in self.clients.drain(..) {
            let filler = self.filler.clone();
            tasks.spawn(async move {
                let mut latencies = Vec::new();
                let mut sent = Instant::now();
                while match until {
                    Until::Elapsed(duration) => sent - start < duration,
                    Until::Calls(calls) => latencies.len() * client_count < calls,
                } {
                    client.echo(&filler).await?;
                    let now = Instant::now();
                    latencies.push(now - sent);
                    sent = now;
                }
                anyhow::Ok((client, latencies))
            });
        }
        let mut all = Vec::new();
        let limit =
            PATIENCE + if let Until::Elapsed(duration) = until { duration } else { Duration::ZERO };
        while let Some(joined) =
            timeout(limit, tasks.join_next()).await.context("a call was never answered")?
        {
            let (client, latencies) = joined??;
            self.clients.push(client);
            all.extend(latencies);
        }
        Latencies::new(all)
    }
}

impl Latencies {
    pub fn new(mut latencies: Vec<Duration>) -> Result<Self> {
        ensure!(!latencies.is_empty(), "no call was made; raise --seconds");
        latencies.sort_unstable();
        Ok(Self(latencies))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}
