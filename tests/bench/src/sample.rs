//! Measures one row once, in a process of its own: a panic, a raised limit or a network namespace
//! ends with that process, and what it wrote to standard error explains a failure.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tempfile::NamedTempFile;

use crate::Settings;
use crate::figures::Figures;
use crate::rows::{self, Row, Work};

/// Ends a sample that hangs. It allows for installing tools and for the soak.
const LIMIT: Duration = Duration::from_secs(600);

/// What the process is told, besides the flags of the whole run.
#[derive(Args)]
pub struct Order {
    #[arg(long, hide = true, required = false, requires = "sample_into")]
    sample_row: String,
    #[arg(long, hide = true, required = false, requires = "sample_row")]
    sample_into: PathBuf,
}

pub fn take(row: &Row) -> Result<Figures> {
    let (figures, log) = (NamedTempFile::new()?, NamedTempFile::new()?);
    let status = Command::new(env::current_exe()?)
        .args(["--sample-row", row.name, "--sample-into"])
        .arg(figures.path())
        .args(env::args_os().skip(1))
        // With it, every error that the gateway or the client handles would cost a backtrace.
        .env_remove("RUST_BACKTRACE")
        .stdout(io::stderr())
        .stderr(log.reopen()?)
        .status()?;
    ensure!(status.success(), "{}{status}", String::from_utf8_lossy(&fs::read(log)?));
    Ok(serde_json::from_slice(&fs::read(figures)?)?)
}

impl Order {
    pub async fn carry_out(&self, settings: &Settings) -> Result<()> {
        let row = rows::all().into_iter().find(|row| row.name == self.sample_row);
        let measuring = async {
            match row.context("no such row")?.work {
                Work::Calls(calls) => calls.measure(settings).await,
                Work::Footprint(probe) => probe.measure(settings).await,
                Work::Wake(server, place) => server.measure(place, settings).await,
                Work::Hostile => crate::hostile::measure_hostile(settings).await,
                Work::Swaps => crate::hostile::measure_swaps(settings).await,
                Work::Import => crate::importing::measure(settings),
                Work::Bridge(bridge) => bridge.measure(settings).await,
                Work::Managing(servers) => crate::managing::measure(servers, settings).await,
                Work::Listing(servers) => crate::listing::measure(servers, settings).await,
            }
        };
        let limit = LIMIT + 2 * settings.duration;
        let figures = tokio::time::timeout(limit, measuring).await.context("the row hung")??;
        Ok(fs::write(&self.sample_into, serde_json::to_vec(&figures)?)?)
    }
}
