//! Measures mcpbay beside other gateways. `docs/performance.md` explains the method.

mod bridge; // Rows that measure `connect` and its peer.
mod calls; // Rows that measure a steady load.
#[path = "../../docker/bed/mod.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
mod docker; // A real engine.
mod echo; // The server behind every gateway.
mod figures;
mod footprint; // Rows that measure memory and start-up.
mod gateway; // Starts mcpbay and its peers.
mod hostile; // Rows that measure a hostile plugin and a swap.
mod importing; // The row that measures reading a config.
mod listing; // Rows that measure the aggregate's list.
mod load; // The clients.
mod managing; // Rows that measure commands and the admin API.
mod piped;
mod report;
mod rows; // The table of rows and targets.
mod sample; // Measures one row once.
mod target;
mod usage; // CPU and memory of processes.
mod wake; // Rows that measure waking a real server.
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};

use figures::Figures;
use report::Report;
use rows::Row;

/// Measures mcpbay beside other gateways, and prints Markdown tables.
///
/// The exit status is 1 if a row failed or a target was missed.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    /// Measure only the rows whose names contain one of these, and those they are compared with
    filters: Vec<String>,
    /// Leave out the rows that the chosen ones are compared with
    #[arg(long)]
    alone: bool,
    /// Print the names of the chosen rows and measure nothing
    #[arg(long)]
    list: bool,
    /// How often each row is measured; the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    sample: Option<sample::Order>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Args)]
struct Settings {
    /// How long each load is measured, after a warm-up
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "4", value_parser = parse_seconds)]
    duration: Duration,
    /// How many calls the soak makes
    #[arg(long, default_value_t = 1_000_000)]
    soak_calls: usize,
    /// The mcpbay to measure [default: the workspace's release build]
    #[arg(long)]
    binary: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Role {
    /// Run the echo server; an HTTP one prints its address
    Echo { server: echo::Server },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let cli = Cli::parse();
    if let Some(Role::Echo { server }) = cli.role {
        server.run().await?;
    } else if let Some(order) = cli.sample {
        order.carry_out(&cli.settings).await?;
    } else if cli.list {
        cli.choose_rows()?.iter().for_each(|row| println!("{}", row.name));
    } else {
        let report = measure(cli.choose_rows()?, cli.repeats);
        print!("{report}");
        if report.has_failure() || report.has_miss() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Cli {
    fn choose_rows(&self) -> Result<Vec<Row>> {
        let mut rows = rows::all();
        let mut names = Vec::new();
        for filter in &self.filters {
            let before = names.len();
            for row in rows.iter().filter(|row| row.name.contains(filter)) {
                names.push(row.name);
                if !self.alone {
                    names.extend(row.targets.iter().flat_map(|target| target.baselines));
                }
            }
            ensure!(names.len() > before, "no row's name contains `{filter}`; --list shows them");
        }
        rows.retain(|row| self.filters.is_empty() || names.contains(&row.name));
        Ok(rows)
    }
}

/// Takes the rows in rounds, so that a slow spell of the machine does not fall on one row alone.
fn measure(rows: Vec<Row>, repeats: u32) -> Report {
    let mut outcomes: Vec<Result<Vec<Figures>>> = rows.iter().map(|_| Ok(Vec::new())).collect();
    for round in 1..=repeats {
        for (row, outcome) in rows.iter().zip(&mut outcomes) {
            let Ok(samples) = outcome else { continue };
            eprintln!("[{round}/{repeats}] {}", row.name);
            match sample::take(row) {
                Ok(figures) => samples.push(figures),
                Err(error) => {
                    eprintln!("  failed");
                    *outcome = Err(error);
                }
            }
        }
    }
    let medians = outcomes.into_iter().map(|samples| Ok(Figures::median(&samples?)));
    Report(rows.into_iter().zip(medians).collect())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
