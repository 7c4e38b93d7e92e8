//! Measures the aggregate's list of tools over many sleeping servers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mcpbay_tests::Host;
use serde_json::{Map, json};

use crate::Settings;
use crate::echo::{STARTED, Server, TOOLS_VARIABLE};
use crate::figures::{Figures, micros, millis};
use crate::gateway::mcpbay;
use crate::load::{Client, Dialect};
use crate::usage::Processes;

pub const WOKEN: &str = "servers woken";

const TOOLS_EACH: usize = 20;
const LISTS: u32 = 100;

pub async fn measure(servers: usize, settings: &Settings) -> Result<Figures> {
    let mut entry = mcpbay::command_entry(Server::Stdio)?;
    entry["env"] = json!({TOOLS_VARIABLE: TOOLS_EACH.to_string()});
    let entries = (0..servers).map(|number| (format!("echo-{number}"), entry.clone()));
    let host = mcpbay::serve(Map::from_iter(entries).into(), settings).await?;
    mcpbay::until_all_sleep(&host, servers).await;

    let starts_before = starts(&host).await;
    ensure!(starts_before >= servers, "the servers' logs do not show their starts");

    let endpoint = mcpbay::aggregate_endpoint(&host, Dialect::Http)?;
    let mut client = Client::connect(endpoint, Dialect::Http).await?;
    let processes = Processes::of(host.process.pid())?;
    let (cpu_before, mut times) = (processes.cpu()?, Vec::<Duration>::new());
    for _ in 0..LISTS {
        let start = Instant::now();
        let list = client.request("tools/list", json!({})).await?;
        times.push(start.elapsed());
        let count = list["tools"].as_array().context("the list has no tools")?.len();
        ensure!(count == servers * TOOLS_EACH, "the list has {count} tools");
    }
    let (cpu, first) = (processes.cpu()? - cpu_before, times[0]);
    times.sort();
    Ok(Figures::default()
        .with("ms for the first list", millis(first))
        .with("ms a list", millis(times[times.len() / 2]))
        .with("CPU µs a tool", micros(cpu / LISTS) / (servers * TOOLS_EACH) as f64)
        .with(WOKEN, (starts(&host).await - starts_before) as f64))
}

/// A server that is woken only to list sleeps again at once, so its status would not tell.
async fn starts(host: &Host) -> usize {
    let mut count = 0;
    for server in host.api_json("/servers").await.as_array().into_iter().flatten() {
        let id = server["id"].as_str().unwrap_or_default();
        count += host.api_text(&format!("/servers/{id}/logs")).await.matches(STARTED).count();
    }
    count
}
