//! Measures a gateway under a steady load of calls.

use std::time::Instant;

use anyhow::Result;

use crate::Settings;
use crate::echo::Server;
use crate::figures::{Figures, micros};
use crate::gateway::Gateway;
use crate::load::{Dialect, Load, Until};
use crate::usage::Processes;
use crate::wire::text::Filler;

pub const RATE: &str = "Calls/s";
pub const P50: &str = "p50 µs";
const P99: &str = "p99 µs";
pub const CPU: &str = "CPU µs/call";
const MEMORY: &str = "Resident MB";
pub const COLUMNS: [&str; 5] = [RATE, P50, P99, CPU, MEMORY];

pub struct Calls {
    pub gateway: Gateway,
    pub dialect: Dialect,
    pub server: Server,
    pub clients: usize,
    pub text_bytes: usize,
    pub filler: Filler,
}

impl Calls {
    pub async fn measure(&self, settings: &Settings) -> Result<Figures> {
        let running = self.gateway.start(self.server, self.dialect, settings).await?;
        let mut load = Load::connect(
            &running.endpoint,
            self.dialect,
            self.clients,
            self.filler.of(self.text_bytes),
        )
        .await?;
        load.run(Until::Elapsed(self.gateway.warm_up(settings.duration))).await?;
        let processes = running.pid().map(Processes::of).transpose()?;
        if let Some(pid) = running.pid() {
            println!("  measuring pid {pid}");
        }

        let cpu_before = processes.as_ref().map(Processes::cpu).transpose()?;
        let start = Instant::now();
        let latencies = load.run(Until::Elapsed(settings.duration)).await?;
        let calls = latencies.count() as f64;
        let figures = Figures::default()
            .with(RATE, calls / start.elapsed().as_secs_f64())
            .with(P50, micros(latencies.percentile(50)))
            .with(P99, micros(latencies.percentile(99)));
        let Some((processes, cpu_before)) = processes.zip(cpu_before) else { return Ok(figures) };
        Ok(figures
            .with(CPU, micros(processes.cpu()? - cpu_before) / calls)
            .with(MEMORY, processes.resident_mb()?))
    }
}
