//! Limits bite, and are named when they do.

use mcpbay_tests::{Client, Host, eventually};
use serde_json::{Value, json};

use crate::bed::{Engine, images};
use crate::common::{Holdings, assert_mentions, built, connect, fatal, probe, shell};

async fn limited(limits: Value) -> (Host, Client) {
    let entry = probe(&[], json!({"limits": limits}));
    let host = built(images::with_node().host().servers(json!({"probe": entry}))).await;
    let client = connect(&host, "probe").await;
    (host, client)
}

#[tokio::test]
async fn the_memory_limit_ends_a_server_which_then_comes_back() {
    let (host, client) = limited(json!("strict")).await;
    assert_eq!(host.server("probe").await["install"]["unenforced"], json!([]));
    assert_eq!(client.text("allocate", json!({"mebibytes": 20})).await, "allocated");
    let message = fatal(&client, "allocate", json!({"mebibytes": 300})).await;
    assert_mentions(&message, &["memory limit of 100 MB", "limits.memory"]);
    assert_eq!(shell(&client, "echo there").await, "there");

    // This is all that an engine shows when it has missed the kernel's event.
    let message = fatal(&client, "run", json!({"command": "kill -9 $PPID"})).await;
    assert_mentions(&message, &["signal 9", "probably", "limits.memory"]);
}

#[tokio::test]
async fn the_process_limit_refuses_more_and_is_named() {
    let (host, client) = limited(json!({"processes": 40})).await;
    let started = client.json("spawn", json!({"count": 100, "careful": true})).await;
    assert!((10..40).contains(&started.as_u64().unwrap()), "{started}");
    eventually("the log names the limit", async || {
        host.server_logs("probe").await.contains("at its limit of 40 processes")
    })
    .await;

    host.cli(&["server", "restart", "probe"]).await.success();
    let message = fatal(&client, "spawn", json!({"count": 100})).await;
    assert_mentions(&message, &["limit of 40 processes", "limits.processes"]);
}

#[tokio::test]
async fn the_cpu_time_of_all_its_processes_counts() {
    let (_host, client) = limited(json!({"cpuTime": 3})).await;
    // No single one of these uses as much as a second.
    let spin = "for _ in $(seq 400); do timeout 0.2 sh -c 'while :; do :; done'; done";
    let message = fatal(&client, "run", json!({"command": spin})).await;
    assert_mentions(&message, &["CPU time limit of 3 s"]);
}

#[tokio::test]
async fn the_profile_none_sets_no_limit_and_cpus_stop_at_the_engines() {
    let (host, client) = limited(json!({"profile": "none", "cpus": 4000})).await;
    assert_eq!(client.text("allocate", json!({"mebibytes": 600})).await, "allocated");
    let engine = Engine::shared();
    let settings = &Holdings::of(&host, &engine).container()["HostConfig"];
    assert!(settings["PidsLimit"].is_null());
    let cpus: u64 = engine.docker(&["info", "--format={{.NCPU}}"]).parse().unwrap();
    assert_eq!(settings["NanoCpus"], cpus * 1_000_000_000);
}
