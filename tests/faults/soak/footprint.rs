//! What the host holds.

use std::time::{Duration, Instant};

use mcpbay_tests::{PATIENCE, eventually};

use super::world::{LOCAL, World};
use crate::common::{MIB, descendants, descriptors, memory};

/// The host keeps an idle connection to a remote server for a little less than this.
const POOL_TIME: Duration = Duration::from_secs(5);
/// A connection to the engine or to a remote server may be open at one time and not at another.
const SPARE_DESCRIPTORS: usize = 3;
/// For the audit log's books, and for what the allocator cannot give back.
const SPARE_MEMORY: usize = 24 * MIB;

#[derive(Debug)]
pub struct Footprint {
    memory: usize,
    descriptors: usize,
    processes: usize,
    containers: usize,
}

impl Footprint {
    /// Waits until the servers sleep.
    pub async fn at_rest(world: &World) -> Self {
        tokio::time::sleep(POOL_TIME).await;
        for server in LOCAL {
            world.host.wait_for_status(server, "sleeping").await;
        }
        eventually("their processes and containers are gone", async || {
            let is_server = |line: &String| line.contains("server-") || line.contains("fixture");
            !descendants(&world.host).iter().any(|(_, line)| is_server(line))
                && world.containers().await.is_empty()
        })
        .await;
        Self::now(world).await
    }

    async fn now(world: &World) -> Self {
        Self {
            memory: memory(&world.host, "RssAnon"),
            descriptors: descriptors(&world.host),
            processes: descendants(&world.host).len(),
            containers: world.containers().await.len(),
        }
    }

    /// Waits until the host holds no more than it did.
    pub async fn regained(&self, world: &World) -> Self {
        let start = Instant::now();
        loop {
            let now = Self::now(world).await;
            if now.memory <= self.memory + SPARE_MEMORY
                && now.descriptors <= self.descriptors + SPARE_DESCRIPTORS
                && now.processes <= self.processes
                && now.containers <= self.containers
            {
                return now;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "{now:?}, from {self:?}: {:?}",
                descendants(&world.host)
            );
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}
