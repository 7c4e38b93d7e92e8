//! The `host` interface, which every plugin may import.

use std::time::{Duration, Instant, SystemTime};

use rand::RngCore;
use wasmtime::component::{HasSelf, Linker};

use super::sandbox::State;
use crate::text::one_line;

wasmtime::component::bindgen!({ world: "plugin" });

use self::mcpbay::plugin::host::{self, Level};

const MAX_RANDOM_BYTES: u32 = 65_536;
const LOG_LINES_A_SECOND: u32 = 50;

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    host::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

#[derive(Default)]
pub struct LogBudget {
    since: Option<Instant>,
    lines: u32,
}

impl LogBudget {
    fn spend(&mut self) -> bool {
        if self.since.is_none_or(|since| since.elapsed() > Duration::from_secs(1)) {
            *self = Self { since: Some(Instant::now()), lines: 0 };
        }
        self.lines = self.lines.saturating_add(1);
        self.lines <= LOG_LINES_A_SECOND
    }
}

impl host::Host for State {
    fn log(&mut self, level: Level, message: String) {
        if !self.log_budget.spend() {
            return;
        }
        let (plugin, message) = (self.plugin.name(), one_line(&message));
        match level {
            Level::Debug => tracing::debug!(plugin, "{message}"),
            Level::Info => tracing::info!(plugin, "{message}"),
            Level::Warn => tracing::warn!(plugin, "{message}"),
            Level::Error => tracing::error!(plugin, "{message}"),
        }
    }

    fn now(&mut self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
    }

    fn random_bytes(&mut self, count: u32) -> Vec<u8> {
        let mut bytes = vec![0; count.min(MAX_RANDOM_BYTES) as usize];
        rand::rng().fill_bytes(&mut bytes);
        bytes
    }
}
