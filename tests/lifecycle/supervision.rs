//! Crashes, parallel first calls and sleep.

use futures_util::future::join_all;
use mcpbay_tests::client::error;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, Wire, eventually, fixture};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_crash_loop_ends_as_failed_until_someone_restarts_it() {
    let host = stored_notes(&[], json!({})).await;
    let client = connect(&host, "notes").await;
    let crash = async || {
        let reply = client.call("crash", json!({"text": "last words"})).await;
        assert_says(error(&reply, UNAVAILABLE), &["notes", "status 7"]);
    };
    for restarts in 1..=3 {
        crash().await;
        if restarts == 3 {
            host.wait_for_status("notes", "restarting").await;
        }
        eventually("it starts again", async || starts(&host, "notes").await > restarts).await;
        host.wait_for_status("notes", "running").await;
        assert_eq!(starts(&host, "notes").await, restarts + 1);
    }
    crash().await;
    host.wait_for_status("notes", "failed").await;
    assert_says(&host.server("notes").await["error"], &["status 7", "last words", "restart"]);
    assert_says(error(&client.call("echo", json!({})).await, UNAVAILABLE), &["status 7"]);
    assert_eq!(starts(&host, "notes").await, 4);

    cli(&host, "server restart notes").await.success();
    assert_eq!(client.text("echo", json!({"text": "back"})).await, "back");
    crash().await;
    host.wait_for_status("notes", "running").await;
}

#[tokio::test]
async fn a_sleeping_server_lists_without_waking_and_wakes_once_for_a_hundred_calls() {
    let tag = unique_word();
    let entry = fixture::stdio(&["--tag", &tag, "--start-delay-ms", "300"]);
    let host =
        Host::serving(json!({"notes": fixture::with(entry, json!({"idleTimeout": 3}))})).await;
    host.wait_for_status("notes", "sleeping").await;
    eventually("its process ends", async || processes(&tag) == 0).await;

    for wire in Wire::ALL {
        let tools = host.client("notes").connect(wire).await.tool_names().await;
        assert!(tools.contains(&"echo".into()));
    }
    let clients = join_all((0..10).map(|_| connect(&host, "notes"))).await;
    assert_eq!(host.server("notes").await["status"], "sleeping");
    assert_eq!((starts(&host, "notes").await, processes(&tag)), (1, 0));

    let instances = join_all(clients.iter().cycle().take(100).map(instance)).await;
    assert!(instances.iter().all(|each| *each == instances[0]));
    assert_eq!(starts(&host, "notes").await, 2);
}

#[tokio::test]
async fn a_call_that_outlasts_the_idle_timeout_is_not_cut_off() {
    let entry = fixture::with(fixture::stdio(&[]), json!({"idleTimeout": 0.3}));
    let host = Host::serving(json!({"notes": entry})).await;
    let arguments = json!({"text": "whole", "delayMs": 1500});
    assert_eq!(connect(&host, "notes").await.text("echo", arguments).await, "whole");
}

#[tokio::test]
async fn without_its_transport_plugin_a_server_says_why() {
    let remote = fixture::Remote::start(&[]);
    let servers = json!({
        "local": fixture::stdio(&[]),
        "old": {"url": remote.url("/sse")},
        "odd": {"url": remote.url("/mcp"), "transportPlugin": "carrier-pigeon"},
        "fine": {"url": remote.url("/mcp")},
    });
    let host = Host::builder()
        .servers(servers)
        .args(["--disable-plugin", "stdio-bridge,sse"])
        .start()
        .await;
    assert_says(&host.server("local").await["error"], &["--disable-plugin stdio-bridge"]);
    assert_says(&host.server("old").await["error"], &["--disable-plugin sse"]);
    assert_says(&host.server("odd").await["error"], &["carrier-pigeon", "plugin install"]);
    instance(&connect(&host, "fine").await).await;
}

#[tokio::test]
async fn many_servers_are_verified_past_mute_ones_and_do_not_all_stay_running() {
    let mut servers = json!({});
    for number in 0..9 {
        servers[format!("mute{number}")] =
            fixture::with(fixture::stdio(&["--mute"]), json!({"startTimeout": 600}));
        servers[format!("well{number}")] = fixture::stdio(&[]);
    }
    let host = Host::builder().servers(servers).listen().await;
    for number in 0..9 {
        let is_verified = async || {
            let server = host.server(&format!("well{number}")).await;
            server["status"] == "sleeping" && server["tools"].is_number()
        };
        eventually("it has been verified and sleeps", is_verified).await;
    }
    let readiness = mcpbay_tests::http().get(format!("{}/readyz", host.url)).send().await;
    assert_eq!(readiness.unwrap().status(), 503);
}
