//! The faults.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mcpbay_tests::process::run;
use mcpbay_tests::{eventually, paths};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::world::World;
use crate::common::{descendants, kill_below};

#[derive(Clone, Copy, Debug)]
enum Mishap {
    /// Of the host's processes whose command line has this in it.
    Kill(&'static str),
    KillContainer,
    RestartEngine,
    /// These three name a remote server by its number.
    Stall(usize),
    Reset(usize),
    ForgetSessions(usize),
    SwapPlugin(&'static str),
    EndTokens,
}

use Mishap::*;

const PLUGINS: [&str; 3] = ["stdio-bridge", "streamable-http", "sse"];
const ALL: [Mishap; 17] = [
    Kill("server-everything"),
    Kill("mcp-server-time"),
    Kill("soak-old"),
    Kill("soak-new"),
    KillContainer,
    RestartEngine,
    Stall(0),
    Stall(1),
    Stall(2),
    Reset(0),
    Reset(1),
    Reset(2),
    ForgetSessions(0),
    SwapPlugin(PLUGINS[0]),
    SwapPlugin(PLUGINS[1]),
    SwapPlugin(PLUGINS[2]),
    EndTokens,
];

/// Goes through all of them in rounds, so that even the shortest soak meets each.
pub async fn inflict(world: &World, length: Duration, mut random: StdRng) {
    let start = Instant::now();
    // The servers sleep at first, and there would be nothing to kill.
    eventually("every server has woken", async || {
        let running = descendants(&world.host);
        let runs = |mark| running.iter().any(|(_, line)| line.contains(mark));
        ALL.iter().all(|mishap| !matches!(mishap, Kill(mark) if !runs(*mark)))
    })
    .await;
    loop {
        let mut round = ALL;
        round.shuffle(&mut random);
        for mishap in round {
            sleep(Duration::from_millis(random.random_range(300..1500))).await;
            println!("{:.1?} {mishap:?}", start.elapsed());
            mishap.happen(world, &mut random).await;
        }
        world.remotes.iter().for_each(|(_, relay)| relay.flow());
        if start.elapsed() >= length {
            return restore_plugins(world).await;
        }
        world.restart_those_given_up_on().await;
    }
}

/// Has the host compile the other builds once, which it need not do again, and leaves the defaults in use.
pub async fn rehearse_swaps(world: &World) {
    join_all(PLUGINS.map(|name| swap(world, name))).await;
    restore_plugins(world).await;
}

async fn restore_plugins(world: &World) {
    let swapped = PLUGINS.into_iter().filter(|name| file_of(world, name).exists());
    join_all(swapped.map(|name| swap(world, name))).await;
}

fn file_of(world: &World, plugin: &str) -> PathBuf {
    world.host.data_dir().join(format!("plugins/{plugin}.wasm"))
}

impl Mishap {
    async fn happen(self, world: &World, random: &mut StdRng) {
        match self {
            Kill(mark) => kill_below(&world.host, mark),
            KillContainer => {
                let mut kill = world.engine.command();
                kill.arg("kill").args(world.containers().await);
                // It fails if an earlier fault has left none running.
                spawn_blocking(move || run(&mut kill)).await.unwrap();
            }
            RestartEngine => {
                let daemon = world.daemon.clone();
                let restart = move || {
                    let mut daemon = daemon.lock().unwrap();
                    daemon.stop();
                    daemon.start();
                };
                spawn_blocking(restart).await.unwrap();
            }
            Stall(remote) => {
                let relay = world.remotes[remote].1.clone();
                let length = Duration::from_millis(random.random_range(2000..6000));
                relay.stall_after(0);
                tokio::spawn(async move {
                    sleep(length).await;
                    relay.flow();
                });
            }
            Reset(remote) => world.remotes[remote].1.reset(),
            ForgetSessions(remote) => world.remotes[remote].0.forget_sessions(),
            SwapPlugin(name) => swap(world, name).await,
            EndTokens => world.provider.end_access_tokens(),
        }
    }
}

/// Drops in another build of a default plugin, or takes it away again.
async fn swap(world: &World, name: &str) {
    const EMPTY_CUSTOM_SECTION: &[u8] = b"\0\x05\x04soak";
    let listed = async || {
        let plugins = world.host.api_json("/plugins").await;
        let file = format!("plugins/{name}.wasm");
        plugins.to_string().contains(&file)
    };
    let file = file_of(world, name);
    let was_there = fs::remove_file(&file).is_ok();
    if !was_there {
        let bundled = fs::read(paths::workspace().join(format!("host/bundled/{name}.wasm")));
        fs::write(&file, [&bundled.unwrap(), EMPTY_CUSTOM_SECTION].concat()).unwrap();
    }
    eventually("the host has swapped it", async || listed().await != was_there).await;
}
