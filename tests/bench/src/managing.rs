//! Measures the commands and the admin API of a host with many servers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mcpbay_tests::http;
use mcpbay_tests::process::run;
use serde_json::{Map, json};

use crate::Settings;
use crate::echo::Server;
use crate::figures::{Figures, millis};
use crate::gateway::mcpbay;

/// The figures, in milliseconds: commands, and then pages.
pub const CHORES: [&str; 9] = [
    "server list",
    "server show s1",
    "export",
    "client-config cursor",
    "key create --team default",
    "plugin list",
    "server restart s1",
    "/api/v1/servers",
    "/metrics",
];
pub const IMPORT: &str = "import";

const RUNS: usize = 9;

pub async fn measure(count: usize, settings: &Settings) -> Result<Figures> {
    let host = mcpbay::serve(json!({}), settings).await?;
    let entry = mcpbay::command_entry(Server::Stdio)?;
    let servers = Map::from_iter((0..count).map(|number| (format!("s{number}"), entry.clone())));
    let file = host.dir().join("many.json");
    std::fs::write(&file, json!({"mcpServers": servers}).to_string())?;
    let start = Instant::now();
    run(host.command().arg("import").arg(&file)).success();
    mcpbay::until_all_sleep(&host, count).await;
    let mut figures = Figures::default().with(IMPORT, millis(start.elapsed()));

    for chore in CHORES {
        let mut fastest = Duration::MAX;
        for _ in 0..RUNS {
            let (client, start) = (http(), Instant::now());
            if chore.starts_with('/') {
                let request = client.get(host.url.clone() + chore).bearer_auth(host.admin_key());
                ensure!(!request.send().await?.error_for_status()?.bytes().await?.is_empty());
            } else {
                run(host.command().args(chore.split(' '))).success();
            }
            fastest = fastest.min(start.elapsed());
        }
        figures = figures.with(chore, millis(fastest));
    }
    Ok(figures)
}
