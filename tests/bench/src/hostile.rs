//! Measures what a hostile plugin, or a plugin's swap, costs the calls around it.

use std::fs;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use mcpbay_tests::{Host, Wire, fixture, paths};
use serde_json::json;

use crate::Settings;
use crate::echo::Server;
use crate::figures::{Figures, micros, millis};
use crate::gateway::mcpbay::{self, ECHO, Logged};
use crate::load::{Dialect, Load, Until};
use crate::wire::text::Filler;

pub const WORST_RATIO: &str = "times the usual p99 at worst";
pub const SLOWEST_SWAP: &str = "ms until the slowest was live";

const PLUGIN: &str = "faulty-transport";
const CLIENTS: usize = 8;
const SWAPS: usize = 100;
const SWAP_PATIENCE: Duration = Duration::from_secs(20);
/// Between two calls to the hostile plugin, so that quick ones are not simply more load.
const PAUSE: Duration = Duration::from_millis(20);

/// The p99 of an innocent server while the plugin of two others misbehaves, against the same
/// while it behaves. The request is refused before it is made, and its port is the host's own.
pub async fn measure_hostile(settings: &Settings) -> Result<Figures> {
    let hostile =
        fixture::with(mcpbay::command_entry(Server::Stdio)?, json!({"transportPlugin": PLUGIN}));
    let servers = json!({ECHO: mcpbay::command_entry(Server::Stdio)?, "a": hostile, "b": hostile});
    let host = start(servers, settings).await?;
    let mut load = connect(&host).await?;
    let mut p99_beside = async |text: &str| {
        let bother = async |server| {
            let client = host.client(server).connect(Wire::Http).await;
            loop {
                client.call("echo", json!({"text": text})).await;
                tokio::time::sleep(PAUSE).await;
            }
        };
        let p99 = tokio::select! {
            latencies = load.run(Until::Elapsed(settings.duration)) => latencies?.percentile(99),
            _ = async { tokio::join!(bother("a"), bother("b")) } => unreachable!("they never end"),
        };
        // Whatever the plugin is still doing must not fall into the next figure.
        for server in ["a", "b"] {
            host.client(server)
                .connect(Wire::Http)
                .await
                .call("echo", json!({"text": "done"}))
                .await;
        }
        anyhow::Ok(p99)
    };
    let fetch = format!("plugin:fetch {}", host.url);
    let orders = [
        // The host treats a plugin otherwise once it has failed.
        ("its first endless loop", "plugin:loop"),
        ("later ones", "plugin:loop"),
        ("a memory hog", "plugin:gorge"),
        ("a log flood", "plugin:flood 20000"),
        ("a huge reply", "plugin:huge"),
        ("an ungranted host", &fetch),
        ("ungranted data", "plugin:get key"),
        // These go on until the instance is replaced, so they come last.
        ("endless timers", "plugin:fidget"),
    ];
    let usual = (p99_beside("harmless").await? + p99_beside("harmless").await?) / 2;
    let mut disturbed = Vec::new();
    for (name, order) in orders {
        disturbed.push((name, p99_beside(order).await?));
    }
    let usage = &host.api_json(&format!("/plugins/{PLUGIN}")).await["usage"];
    ensure!(usage["traps"].as_u64() >= Some(6), "the plugin did not misbehave: {usage}");

    let (mut figures, mut worst) = (Figures::default().with("µs usual p99", micros(usual)), 0f64);
    for (name, p99) in disturbed {
        worst = worst.max(p99.div_duration_f64(usual));
        figures = figures.with(&format!("times that beside {name}"), p99.div_duration_f64(usual));
    }
    Ok(figures.with(WORST_RATIO, worst))
}

/// Drops new versions of a server's transport into the folder under load. A lost call fails the row.
pub async fn measure_swaps(settings: &Settings) -> Result<Figures> {
    let entry =
        fixture::with(mcpbay::command_entry(Server::Stdio)?, json!({"transportPlugin": PLUGIN}));
    let host = start(json!({ECHO: entry}), settings).await?;
    let (mut load, probe) = (connect(&host).await?, host.client(ECHO).connect(Wire::Http).await);
    let usual = load.run(Until::Elapsed(settings.duration)).await?.percentile(99);

    let mut file = fs::read(paths::test_plugin(PLUGIN))?;
    let mark = memchr::memmem::find(&file, b"version-A").expect("the plugin names its version");
    let (mut calls, mut times, mut p99s) = (0, Vec::new(), Vec::new());
    for _ in 0..SWAPS {
        // None is in the compile cache, not even from an earlier run.
        let version = format!("{:09}", UNIX_EPOCH.elapsed()?.as_millis() % 1_000_000_000);
        file[mark..mark + version.len()].copy_from_slice(version.as_bytes());
        fs::write(host.data_dir().join(format!("plugins/{PLUGIN}.wasm")), &file)?;
        let began = Instant::now();
        while !probe.text("echo", json!({"text": "echo:@version@"})).await.ends_with(&version) {
            ensure!(began.elapsed() < SWAP_PATIENCE, "{version} did not come into use");
            let latencies = load.run(Until::Elapsed(Duration::from_millis(50))).await?;
            calls += latencies.count();
            p99s.push(latencies.percentile(99));
        }
        times.push(began.elapsed());
    }
    times.sort();
    p99s.sort();
    Ok(Figures::default()
        .with("calls, none lost", calls as f64)
        .with("ms until the median was live", millis(times[SWAPS / 2]))
        .with(SLOWEST_SWAP, millis(times[SWAPS - 1]))
        .with("times the usual p99", p99s[p99s.len() / 2].div_duration_f64(usual)))
}

async fn start(servers: serde_json::Value, settings: &Settings) -> Result<Logged> {
    let launch = mcpbay::launch(servers, settings)?;
    let folder = launch.data_dir().join("plugins");
    fs::create_dir_all(&folder)?;
    fs::copy(paths::test_plugin(PLUGIN), folder.join(format!("{PLUGIN}.wasm")))?;
    Ok(Logged(launch.start().await))
}

async fn connect(host: &Host) -> Result<Load> {
    let endpoint = mcpbay::endpoint(host, ECHO, Dialect::Http)?;
    let mut load = Load::connect(&endpoint, Dialect::Http, CLIENTS, Filler::Plain.of(100)).await?;
    load.run(Until::Elapsed(Duration::from_secs(1))).await?;
    Ok(load)
}
