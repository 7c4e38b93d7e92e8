//! What a plugin has cost. Counting takes no lock, since it is on the way of every call.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub calls: u64,
    /// Spent running, not waiting for the host.
    pub seconds: f64,
    /// Of the instances that exist now.
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    /// Calls that trapped or passed a limit.
    pub traps: u64,
}

#[derive(Default)]
pub struct Meter {
    calls: AtomicU64,
    nanoseconds: AtomicU64,
    memory: AtomicU64,
    peak_memory: AtomicU64,
    traps: AtomicU64,
}

impl Meter {
    pub fn called(&self, ran: Duration) {
        self.calls.fetch_add(1, Relaxed);
        self.nanoseconds.fetch_add(ran.as_nanos() as u64, Relaxed);
    }

    pub fn trapped(&self) {
        self.traps.fetch_add(1, Relaxed);
    }

    pub fn grew(&self, bytes: usize) {
        let before = self.memory.fetch_add(bytes as u64, Relaxed);
        self.peak_memory.fetch_max(before + bytes as u64, Relaxed);
    }

    pub fn freed(&self, bytes: usize) {
        self.memory.fetch_sub(bytes as u64, Relaxed);
    }

    pub fn read(&self) -> Usage {
        Usage {
            calls: self.calls.load(Relaxed),
            seconds: Duration::from_nanos(self.nanoseconds.load(Relaxed)).as_secs_f64(),
            memory_bytes: self.memory.load(Relaxed),
            peak_memory_bytes: self.peak_memory.load(Relaxed),
            traps: self.traps.load(Relaxed),
        }
    }
}
