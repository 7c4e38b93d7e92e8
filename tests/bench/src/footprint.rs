//! Measures what the host holds, and how it starts.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use mcpbay_tests::process::Background;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use crate::Settings;
use crate::echo::Server;
use crate::figures::{Figures, millis};
use crate::gateway::{Gateway, Running, free_address, mcpbay};
use crate::load::{Client, Dialect, Endpoint, Latencies, Load, Until};
use crate::usage::Processes;
use crate::wire::http::Connection;
use crate::wire::text::Filler;

pub const READY: &str = "ms to ready";
pub const IDLE: &str = "MB idle";
pub const MORE: &str = "MB more";
pub const PEAK: &str = "MB more at peak";
pub const KEPT: &str = "MB kept";
pub const P99_BESIDE: &str = "p99 ms beside 20 MB replies";

const LARGE_REPLY_BYTES: usize = 20_000_000;
const SMALL_BYTES: usize = 100;
/// The time that the host gets to fall quiet and give memory back.
const SETTLE: Duration = Duration::from_secs(2);

pub enum Probe {
    Start,
    IdleStreams(usize),
    SleepingServers(usize),
    LargeReply(Server),
    BusyNeighbour,
    Soak,
}

impl Probe {
    pub async fn measure(&self, settings: &Settings) -> Result<Figures> {
        match *self {
            Self::Start => start(settings).await,
            Self::IdleStreams(count) => idle_streams(count, settings).await,
            Self::SleepingServers(count) => sleeping_servers(count, settings).await,
            Self::LargeReply(server) => large_reply(server, settings).await,
            Self::BusyNeighbour => busy_neighbour(settings).await,
            Self::Soak => soak(settings).await,
        }
    }
}

async fn start(settings: &Settings) -> Result<Figures> {
    let servers = json!({mcpbay::ECHO: mcpbay::command_entry(Server::Stdio)?});
    // The first start warms the compile cache.
    let first = mcpbay::launch(servers, settings)?.start().await;
    let endpoint = mcpbay::endpoint(&first, mcpbay::ECHO, Dialect::Http)?;
    let endpoint = Endpoint { address: free_address(), ..endpoint };
    let launch = first.into_builder().await;
    let mut command = launch.command();
    command.args(["serve", "--listen", &endpoint.address.to_string()]).arg(launch.config_file());

    let started = Instant::now();
    let mut host = Background::spawn(&mut command);
    // The harness waits in steps too coarse for this.
    while !is_ready(&endpoint).await.unwrap_or(false) {
        ensure!(host.is_running(), "the host ended: {}", host.stderr());
        sleep(Duration::from_millis(1)).await;
    }
    let ready = started.elapsed();
    small_call(&endpoint).await?;
    Ok(Figures::default().with(READY, millis(ready)).with(IDLE, settled_mb(host.pid()).await?))
}

async fn is_ready(endpoint: &Endpoint) -> Result<bool> {
    let mut connection = Connection::open(endpoint.address).await?;
    connection.send(&endpoint.head("GET", "/readyz"), &[]).await?;
    Ok(connection.read_head().await?.is_success())
}

async fn idle_streams(count: usize, settings: &Settings) -> Result<Figures> {
    let (running, pid) = start_host(Server::Stdio, settings).await?;
    // Only now, so that the host does not inherit the raised limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let mut streams = vec![small_call(&running.endpoint).await?.into_idle_stream().await?];
    let before = settled_mb(pid).await?;
    while streams.len() < count {
        let opening = async {
            Client::connect(running.endpoint.clone(), Dialect::Http).await?.into_idle_stream().await
        };
        streams.push(opening.await.with_context(|| format!("after {} streams", streams.len()))?);
    }
    let after = settled_mb(pid).await?;
    ensure!(streams.iter_mut().all(Connection::is_open), "the host closed an idle stream");
    Ok(Figures::default().with(MORE, after - before))
}

async fn sleeping_servers(count: usize, settings: &Settings) -> Result<Figures> {
    let one = memory_while_asleep(1, settings).await?;
    Ok(Figures::default().with(MORE, memory_while_asleep(count, settings).await? - one))
}

async fn memory_while_asleep(count: usize, settings: &Settings) -> Result<f64> {
    let mut entry = mcpbay::command_entry(Server::Stdio)?;
    entry["idleTimeout"] = json!(1);
    let names = || (0..count).map(|number| format!("echo-{number}"));
    let servers: Map<String, Value> = names().map(|name| (name, entry.clone())).collect();
    let host = mcpbay::serve(servers.into(), settings).await?;
    for name in names() {
        small_call(&mcpbay::endpoint(&host, &name, Dialect::Http)?).await?.close().await?;
    }
    mcpbay::until_all_sleep(&host, count).await;
    settled_mb(host.process.pid()).await
}

async fn large_reply(server: Server, settings: &Settings) -> Result<Figures> {
    let (running, pid) = start_host(server, settings).await?;
    let mut client = small_call(&running.endpoint).await?;
    let before = settled_mb(pid).await?;
    let processes = Processes::of(pid)?;
    processes.reset_peak()?;
    // An allocator may unmap the first large block and keep later ones.
    let filler = Filler::Plain.of(LARGE_REPLY_BYTES);
    for _ in 0..3 {
        client.fetch(&filler).await?;
    }
    let peak = processes.peak_mb()?;
    Ok(Figures::default().with(PEAK, peak - before).with(KEPT, settled_mb(pid).await? - before))
}

async fn busy_neighbour(settings: &Settings) -> Result<Figures> {
    let entry = mcpbay::command_entry(Server::Stdio)?;
    let host = mcpbay::serve(json!({"small": entry, "large": entry}), settings).await?;
    let mut client = small_call(&mcpbay::endpoint(&host, "small", Dialect::Http)?).await?;
    let alone = paced_calls(&mut client, settings.duration).await?;

    let (large, duration) = (mcpbay::endpoint(&host, "large", Dialect::Http)?, settings.duration);
    small_call(&large).await?;
    // On the small client's thread, checking a large reply would itself be a stall.
    let neighbour = std::thread::spawn(move || fetch_large_replies(large, duration));
    let beside = paced_calls(&mut client, duration).await?;
    let large_rate = neighbour.join().map_err(|_| anyhow!("the large client panicked"))??;
    Ok(Figures::default()
        .with("p99 ms alone", millis(alone.percentile(99)))
        .with(P99_BESIDE, millis(beside.percentile(99)))
        .with("20 MB replies/s", large_rate))
}

/// Without the pauses, so many calls would fit between two stalls that no stall reached the p99.
async fn paced_calls(client: &mut Client, duration: Duration) -> Result<Latencies> {
    let (start, filler) = (Instant::now(), Filler::Plain.of(SMALL_BYTES));
    let mut latencies = Vec::new();
    while start.elapsed() < duration {
        sleep(Duration::from_millis(2)).await;
        let sent = Instant::now();
        client.echo(&filler).await?;
        latencies.push(sent.elapsed());
    }
    Latencies::new(latencies)
}

/// Returns how many came each second.
#[tokio::main(flavor = "current_thread")]
async fn fetch_large_replies(endpoint: Endpoint, duration: Duration) -> Result<f64> {
    let mut client = Client::connect(endpoint, Dialect::Http).await?;
    let (filler, start) = (Filler::Plain.of(LARGE_REPLY_BYTES), Instant::now());
    let mut replies = 0.0;
    while start.elapsed() < duration {
        tokio::time::timeout(mcpbay_tests::PATIENCE, client.fetch(&filler)).await??;
        replies += 1.0;
    }
    Ok(replies / start.elapsed().as_secs_f64())
}

async fn soak(settings: &Settings) -> Result<Figures> {
    let (running, pid) = start_host(Server::Stdio, settings).await?;
    let mut load =
        Load::connect(&running.endpoint, Dialect::Http, 32, Filler::Plain.of(SMALL_BYTES)).await?;
    let mut call = async |wanted: usize| {
        let mut calls = 0;
        while calls < wanted {
            calls += load.run(Until::Calls((wanted - calls).min(10_000))).await?.count();
        }
        anyhow::Ok(calls)
    };
    call(settings.soak_calls / 10).await?;
    let before = settled_mb(pid).await?;
    let calls = call(settings.soak_calls).await?;
    Ok(Figures::default().with("calls", calls as f64).with(MORE, settled_mb(pid).await? - before))
}

async fn start_host(server: Server, settings: &Settings) -> Result<(Running, u32)> {
    let running = Gateway::Mcpbay.start(server, Dialect::Http, settings).await?;
    let pid = running.pid().context("the host has no process")?;
    println!("  measuring pid {pid}");
    Ok((running, pid))
}

/// Opens a session and makes one call in it.
async fn small_call(endpoint: &Endpoint) -> Result<Client> {
    let mut client = Client::connect(endpoint.clone(), Dialect::Http).await?;
    client.echo(&Filler::Plain.of(SMALL_BYTES)).await?;
    Ok(client)
}

async fn settled_mb(pid: u32) -> Result<f64> {
    sleep(SETTLE).await;
    Processes::of(pid)?.resident_mb()
}
