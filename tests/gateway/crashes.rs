//! Servers that crash or cannot start.

use mcpbay_tests::client::error;
use mcpbay_tests::fixture;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, Wire, eventually};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_crash_fails_the_calls_in_flight_and_sessions_outlive_it() {
    for (flags, wire) in [
        (&[][..], Wire::Http),
        (&[], Wire::Sse),
        (&[], Wire::Modern),
        (&["--era", "modern"], Wire::Http),
    ] {
        println!("{wire:?} client, {flags:?}");
        let host = notes(flags, json!({})).await;
        let (culprit, bystander) =
            (host.client("notes").connect(wire).await, host.client("notes").connect(wire).await);
        let first = instance(&culprit).await;
        let waiting = held(&bystander, "hang", json!({"label": "doomed"})).await;

        let response = culprit.call("crash", json!({"text": "out of cheese"})).await;
        assert_explains(error(&response, UNAVAILABLE), &["notes", "status 7"]);
        assert_explains(error(&waiting.response().await, UNAVAILABLE), &["notes", "status 7"]);

        let second = instance(&bystander).await;
        assert_ne!(second, first);
        assert_eq!(instance(&culprit).await, second);
        // Either call may have run, so the new process gets neither.
        assert_omits(
            &json!(journal(&culprit, "received").await).to_string(),
            &["doomed", "cheese"],
        );
        host.wait_for_status("notes", "running").await;
        wait_for_log(&host, "notes", "out of cheese").await;
        assert_omits(&host.output(), &["cheese"]);
    }
}

#[tokio::test]
async fn a_crash_quotes_no_output_where_callers_have_their_own_processes() {
    for sharing in ["key", "session"] {
        let host = notes(&[], json!({"sharing": sharing})).await;
        let client = host.client("notes").connect(Wire::Http).await;
        let response = client.call("crash", json!({"text": "out of cheese"})).await;
        assert_explains(error(&response, UNAVAILABLE), &["status 7"]);
        assert_omits(&response.to_string(), &["cheese"]);
    }
}

#[tokio::test]
async fn a_crash_is_noticed_while_a_descendant_lives_and_the_descendant_is_ended() {
    let (host, tag) = (notes(&[], json!({})).await, unique_word());
    let client = host.client("notes").connect(Wire::Http).await;
    client.text("detach", json!({"tag": tag})).await;
    eventually("the descendant runs", async || processes(&tag) == 1).await;
    error(&client.call("crash", json!({})).await, UNAVAILABLE);
    eventually("the descendant ends", async || processes(&tag) == 0).await;
}

#[tokio::test]
async fn each_server_that_cannot_start_says_why_and_stops_no_other() {
    let host = Host::serving(json!({
        "unknown": {"command": "no-such-program-anywhere"},
        "quitter": fixture::stdio(&["--exit-at-start", "starting up\nthe NOTES_DIR variable is not set"]),
        "silent": fixture::with(fixture::stdio(&["--mute"]), json!({"startTimeout": 1})),
        "sound": fixture::stdio(&[]),
    }))
    .await;
    for (server, causes) in [
        ("unknown", &["no-such-program-anywhere", "PATH"][..]),
        ("quitter", &["status 3", "the NOTES_DIR variable is not set"]),
        ("silent", &["startTimeout"]),
    ] {
        let response = first_error(&host.client(server)).await;
        assert!(
            [json!(UNAVAILABLE), json!(TIMEOUT)].contains(&response["error"]["code"]),
            "{response}"
        );
        let message = response["error"]["message"].as_str().unwrap();
        assert_explains(message, causes);
        assert_mentions(message, &[server]);

        let modern = host.client(server).connect(Wire::Modern).await.call("echo", json!({})).await;
        assert_mentions(&modern["error"].to_string(), causes);

        let record = host.server(server).await;
        assert!(record["status"] == "failed" || record["status"] == "restarting", "{record}");
        assert_mentions(record["error"].as_str().unwrap_or_default(), causes);
        eventually("the host logs it", async || host.output().contains(causes[0])).await;
        assert_echoes(&host.client("sound").connect(Wire::Http).await).await;
    }
}

#[tokio::test]
async fn a_server_that_never_answers_is_not_left_running() {
    let tag = unique_word();
    let host = notes(&["--mute", "--tag", &tag], json!({"startTimeout": 1})).await;
    assert!(first_error(&host.client("notes")).await["error"].is_object());
    eventually("its process ends", async || processes(&tag) == 0).await;
}

#[tokio::test]
async fn a_server_that_keeps_failing_is_not_started_for_every_call() {
    let host = notes(&["--exit-at-start", "giving up"], json!({})).await;
    let client = host.client("notes").connect(Wire::Modern).await;
    let calls: Vec<_> = (0..40).map(|_| client.begin_call("echo", json!({}))).collect();
    for call in calls {
        error(&call.response().await, UNAVAILABLE);
    }
    wait_for_log(&host, "notes", "giving up").await;
    let starts =
        host.server_logs("notes").await.lines().filter(|line| line.ends_with("giving up")).count();
    assert!((1..20).contains(&starts), "{starts} starts");
}

#[tokio::test]
async fn a_server_whose_transport_plugin_is_off_names_the_plugin() {
    let remote = fixture::Remote::start(&[]);
    let entries = [
        ("stdio-bridge", fixture::stdio(&[])),
        ("streamable-http", json!({"url": remote.url("/mcp"), "strategy": "http-only"})),
        ("sse", json!({"url": remote.url("/sse"), "strategy": "sse-only"})),
    ];
    for (index, (plugin, entry)) in entries.iter().enumerate() {
        let servers = json!({"cut-off": entry, "other": entries[(index + 1) % 3].1});
        let host =
            Host::builder().servers(servers).args(["--disable-plugin", plugin]).start().await;
        assert_explains(
            error(&first_error(&host.client("cut-off")).await, UNAVAILABLE),
            &["cut-off", plugin],
        );
        assert_echoes(&host.client("other").connect(Wire::Http).await).await;
    }
}
