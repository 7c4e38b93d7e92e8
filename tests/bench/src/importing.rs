//! Measures how the time of an import grows with the number of servers.

use std::time::Instant;

use anyhow::{Result, ensure};
use mcpbay_tests::process::run;
use serde_json::{Map, Value, json};

use crate::Settings;
use crate::figures::{Figures, millis};
use crate::gateway::mcpbay;

pub const RATIO: &str = "1000 / 100 servers";

const RUNS: usize = 15;

/// Times whole dry runs. One server's time is the cost of starting.
pub fn measure(settings: &Settings) -> Result<Figures> {
    let (one, hundred, thousand) =
        (fastest(1, settings)?, fastest(100, settings)?, fastest(1000, settings)?);
    Ok(Figures::default()
        .with("ms for 1 server", one)
        .with("ms for 100", hundred)
        .with("ms for 1000", thousand)
        .with(RATIO, thousand / hundred))
}

fn fastest(count: usize, settings: &Settings) -> Result<f64> {
    let entry = |number: usize| match number % 3 {
        0 => json!({"command": "npx", "args": ["-y", "notes"], "env": {"KEY": "${env:KEY}"}}),
        1 => {
            json!({"command": "docker", "args": ["run", "-i", "-e", "KEY", "-v", "/a:/b", "notes"]})
        }
        _ => json!({"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer a"}}),
    };
    let servers: Map<_, _> =
        (0..count).map(|number| (format!("s{number}"), entry(number))).collect();
    let launch = mcpbay::launch(servers.into(), settings)?;
    let mut command = launch.command();
    command.args(["import", "--dry-run", "--json"]).arg(launch.config_file());
    let mut fastest = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        let output = run(&mut command);
        fastest = fastest.min(millis(start.elapsed()));
        let read: Value = output.json();
        ensure!(read["servers"].as_array().map(Vec::len) == Some(count), "servers are missing");
    }
    Ok(fastest)
}
