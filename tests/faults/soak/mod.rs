//! Mixed clients call real servers and fixtures, while everything around the host fails in turn.
//!
//! `MCPBAY_SOAK_SECONDS` and `MCPBAY_SOAK_SEED` set its least length, and the order of faults and calls.
//! By default it goes through the faults once.
//! `MCPBAY_SOAK_SECONDS=300 cargo xtask test --test faults soak -- --nocapture`

#[allow(dead_code, reason = "the Docker suite uses the rest")]
#[path = "../../docker/bed/mod.rs"]
mod bed;
#[allow(dead_code, reason = "the OAuth suite uses the rest")]
#[path = "../../oauth/provider.rs"]
mod provider;

mod footprint; // What the host holds.
mod mishaps; // The faults.
mod traffic; // The clients.
mod world; // The host and its servers.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mcpbay_tests::{Wire, eventually};
use rand::SeedableRng;
use rand::rngs::StdRng;

use footprint::Footprint;
use traffic::{Caller, Ledger, SdkClient};
use world::{SERVERS, STEADY, World};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

async fn assert_all_answer(world: &World) {
    let pairs = SERVERS.iter().flat_map(|server| Wire::ALL.map(|wire| (*server, wire)));
    join_all(pairs.map(async |(server, wire)| {
        let ledger = Ledger::default();
        let mut caller = Caller::new(&world.host, &ledger, Some(server), wire, 0);
        eventually(&format!("`{server}` answers over {wire:?}"), async || {
            caller.visit(1, 1.0).await;
            ledger.of(server).right > 0
        })
        .await;
    }))
    .await;
}

#[tokio::test]
async fn every_call_ends_rightly_and_the_host_returns_to_where_it_began() {
    let (seconds, seed) = (setting("MCPBAY_SOAK_SECONDS", 1), setting("MCPBAY_SOAK_SEED", 1));
    let start = Instant::now();
    let world = World::start().await;
    mishaps::rehearse_swaps(&world).await;
    assert_all_answer(&world).await;
    let before = Footprint::at_rest(&world).await;

    println!("{seconds} s with seed {seed}, after {:.0?} of setting up", start.elapsed());
    let sdk_clients = join_all(Wire::ALL.map(|wire| SdkClient::start(&world.host, wire))).await;
    let (ledger, is_over) = (Ledger::default(), Cell::new(false));
    let entrances = SERVERS.map(Some).into_iter().chain([None]);
    let callers = entrances.flat_map(|server| Wire::ALL.map(|wire| (server, wire))).zip(1..);
    let calling = join_all(callers.map(async |((server, wire), number)| {
        let mut caller = Caller::new(&world.host, &ledger, server, wire, seed << 8 | number);
        while !is_over.get() {
            caller.visit(12, 0.5).await;
        }
    }));
    let failing = async {
        mishaps::inflict(&world, Duration::from_secs(seconds), StdRng::seed_from_u64(seed)).await;
        is_over.set(true);
    };
    tokio::join!(calling, failing);
    join_all(sdk_clients.into_iter().map(SdkClient::finish)).await;

    SERVERS.iter().for_each(|server| println!("{server}: {:?}", ledger.of(server)));
    let steady = ledger.of(STEADY);
    assert!(steady.right > 0 && steady.errors.is_empty(), "a server without faults had errors");
    for (remote, _) in &world.remotes {
        let (journal, mut seen) = (remote.journal(), HashSet::new());
        let received = journal["received"].as_array().unwrap().iter();
        for word in received.filter_map(|message| message["params"]["arguments"]["text"].as_str()) {
            assert!(seen.insert(word), "the call {word} ran twice");
        }
    }
    assert_eq!(world.provider.state().reuses, 0, "a refresh token was used twice");

    world.restart_those_given_up_on().await;
    assert_all_answer(&world).await;
    assert!(!world.host.output().contains("panicked"));
    println!("before: {before:?}\nafter:  {:?}", before.regained(&world).await);
}
