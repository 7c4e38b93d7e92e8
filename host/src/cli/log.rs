//! The program's own log.

use std::fs::File;
use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs to standard error at `level`, and to `debug_log` in full.
pub fn start(level: Level, format: LogFormat, debug_log: Option<File>) {
    // Libraries log URLs and headers, which may hold secrets.
    let ours = |level| Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let details = debug_log.map(|file| fmt::layer().with_writer(file).with_ansi(false));
    let details = details.map(|layer| layer.with_filter(ours(Level::DEBUG)));
    tracing_subscriber::registry().with(lines.with_filter(ours(level))).with(details).init();
}
