//! Clients that do not send, or do not read.

use std::time::Duration;

use futures_util::future::join_all;
use mcpbay_tests::client::{Events, request};
use mcpbay_tests::{Client, Wire, eventually, in_time};
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::common::*;
use crate::raw::Raw;

const IMPATIENT: &str = "--client-timeout=5";
const PATIENT: &str = "--client-timeout=600";

fn big_call() -> String {
    request(1, "tools/call", json!({"name": "big", "arguments": {"bytes": LARGE}})).to_string()
}

async fn gets_a_large_reply(client: &Client) -> bool {
    let response = client.call("big", json!({"bytes": LARGE})).await;
    response["result"]["content"][0]["text"].as_str().is_some_and(|text| text.len() == LARGE)
}

#[tokio::test]
async fn silence_and_a_trickled_head_end_a_connection_but_a_long_call_does_not() {
    let bed = Bed::start(&[IMPATIENT]).await;
    let client = bed.connect(Wire::Http).await;
    let long_call = client.begin_call("hang", json!({"label": "long"}));
    let mut quiet_stream = Events::open(client.http(Method::GET)).await;

    let mut silent = Raw::open(&bed.host).await;
    let mut stalled = Raw::begin_post(&bed.host, &client, "content-length: 100").await;
    stalled.send(r#"{"jsonrpc":"#).await;
    let mut trickling = Raw::open(&bed.host).await;
    trickling.send("GET /healthz HTTP/1.1\r\nx-padding: ").await;
    bed.assert_others_are_served().await;
    in_time("the trickle is cut off", async {
        while trickling.0.write_all(b"a").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
    assert_eq!(silent.rest().await, "");
    assert_mentions(&stalled.rest().await, &["HTTP/1.1 408", "--client-timeout"]);

    client.text("release", json!({"label": "long"})).await;
    assert!(long_call.response().await["result"].is_object());
    client.text("noise", json!({"flood": format!("{LIST_CHANGED}\n"), "times": 1})).await;
    // It comes on the stream, since no call's response carries what a stdio server announces.
    assert_eq!(quiet_stream.next_message().await.0["method"], "notifications/tools/list_changed");
}

const LIST_CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;

#[tokio::test]
async fn a_head_past_the_limit_is_refused() {
    let bed = Bed::start(&[]).await;
    for (bytes, status) in [(63 << 10, "200"), (65 << 10, "431")] {
        let (mut raw, padding) = (Raw::open(&bed.host).await, "a".repeat(bytes));
        raw.send(&format!("GET /healthz HTTP/1.1\r\nhost: localhost\r\nx: {padding}\r\n\r\n"))
            .await;
        assert_mentions(&raw.read_to(&["\r\n"]).await, &[status]);
    }
}

#[tokio::test]
async fn unread_replies_fill_only_their_callers_share() {
    let bed = Bed::start(&[SMALL_BUFFER[0], SMALL_BUFFER[1], PATIENT]).await;
    let client = bed.connect(Wire::Http).await;
    let mut unread = Vec::new();
    for number in 0..2 * CAP / LARGE {
        let mut raw = Raw::post(&bed.host, &client, &big_call()).await;
        let start = raw.read_to(&["xxxx", "}}"]).await;
        let words: &[&str] =
            if number < 4 { &["xxxx"] } else { &["-31004", "has run", "--max-buffer-bytes"] };
        assert_mentions(&start, words);
        unread.push(raw);
    }
    assert_echoes(&client).await;
    assert!(gets_a_large_reply(&bed.bystander).await);
    drop(unread);
    eventually("the share is free again", async || gets_a_large_reply(&client).await).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let bed = Bed::start(&[IMPATIENT]).await;
    let client = bed.connect(Wire::Http).await;
    let mut raw = Raw::post(&bed.host, &client, &big_call()).await;
    raw.read_to(&["xxxx"]).await;
    bed.assert_others_are_served().await;
    // Writing tells of the end without reading. Blank lines before a request mean nothing.
    eventually("the host hangs up", async || raw.0.write_all(b"\r\n").await.is_err()).await;
    assert!(raw.rest().await.len() < LARGE - 4);
}

#[tokio::test]
async fn streams_that_nobody_reads_fill_only_their_callers_share() {
    const TIMES: usize = 600;
    let bed = Bed::start(&[SMALL_BUFFER[0], SMALL_BUFFER[1], PATIENT]).await;
    let deaf = join_all((0..20).map(|_| bed.connect(Wire::Http))).await;
    for client in &deaf {
        client.result("resources/subscribe", json!({"uri": "fixture://a"})).await;
    }
    let params = json!({"uri": "fixture://a/{n}", "padding": "x".repeat(30_000)});
    let update =
        json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": params});
    let flood =
        deaf[0].begin_call("noise", json!({"flood": format!("{update}\n"), "times": TIMES}));
    bed.assert_others_are_served().await;
    assert!(flood.response().await["result"].is_object());

    assert!(gets_a_large_reply(&deaf[0]).await);
    // It is the oldest that are lost.
    for client in &deaf {
        let mut stream = Events::open(client.http(Method::GET)).await;
        let last = format!("fixture://a/{}", TIMES - 1);
        while stream.next_message().await.0["params"]["uri"] != last {}
    }
}
