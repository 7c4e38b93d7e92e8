//! However the host ends, nothing outlives it.

use mcpbay_tests::client::{Events, request, text};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::{Signal, unique_word, with_argument};
use mcpbay_tests::{Host, Wire, eventually};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

/// A host whose server ignores SIGTERM and has left a like process behind, both marked with the returned word.
async fn host_with_stubborn_processes() -> (Host, String) {
    let tag = unique_word();
    let host = notes(&["--linger", "--tag", &tag], json!({})).await;
    host.client("notes").connect(Wire::Http).await.text("detach", json!({"tag": tag})).await;
    eventually("both run", async || processes(&tag) == 2).await;
    (host, tag)
}

#[tokio::test]
async fn a_signal_to_stop_ends_even_stubborn_processes_before_the_host() {
    for signal in [Signal::TERM, Signal::INT] {
        let (mut host, tag) = host_with_stubborn_processes().await;
        host.process.signal(signal);
        host.process.finish().await.success();
        assert_eq!(processes(&tag), 0);
    }
}

#[tokio::test]
async fn nothing_outlives_a_killed_host() {
    let (mut host, tag) = host_with_stubborn_processes().await;
    host.kill().await;
    eventually("every process ends", async || with_argument(&tag).is_empty()).await;
}

#[tokio::test]
async fn shutdown_lets_a_short_call_finish_and_is_not_held_up_by_open_streams() {
    let mut host = notes(&[], json!({})).await;
    let (legacy, modern) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Modern).await,
    );
    let listen =
        request(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let streams = [legacy.http(Method::GET), host.client("notes").get_sse(), modern.post(listen)];
    let streams = futures_util::future::join_all(streams.map(Events::open)).await;
    let endless = held(&legacy, "hang", json!({"label": "endless"})).await;
    release(&legacy, "at once").await;
    let short =
        held(&legacy, "echo", json!({"text": "finished", "after": "at once", "delayMs": 300}))
            .await;

    host.stop().await.success();
    assert_eq!(text(&short.response().await), "finished");
    assert_eq!(endless.response().await["error"]["code"], UNAVAILABLE);
    for stream in streams {
        stream.end().await;
    }
}

#[tokio::test]
async fn shutdown_ends_sessions_with_remote_servers() {
    let remote = Remote::start(&[]);
    let mut host = Host::serving(json!({"notes": {"url": remote.url("/mcp")}})).await;
    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(remote.journal()["sessions"], 1);
    host.stop().await.success();
    assert_eq!(remote.journal()["sessions"], 0);
}
