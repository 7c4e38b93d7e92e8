//! Callers that want more connections, sessions, calls or memory than their share.

use std::time::Duration;

use futures_util::future::join_all;
use mcpbay_tests::client::{Connector, Reply, request};
use mcpbay_tests::{Host, Wire, eventually, fixture};
use reqwest::Method;
use serde_json::json;
use tokio::sync::watch;

use crate::common::*;
use crate::raw::Raw;

/// A caller's share is then 512 KiB each way.
const TINY_BUFFER: [&str; 2] = ["--max-message-bytes=131072", "--max-buffer-bytes=1048576"];

/// The host answers this by itself.
fn large_ping() -> String {
    let padding = "x".repeat(LARGE);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"padding":"{padding}"}}}}"#)
}

/// Opens streams until one is refused. Returns them and the refusal.
async fn take_all_streams(connector: &Connector) -> (Vec<reqwest::Response>, String) {
    let mut streams = Vec::new();
    loop {
        let response = connector.get_sse().send().await.unwrap();
        if response.status() == 429 {
            assert!(response.headers().contains_key("retry-after"));
            return (streams, response.text().await.unwrap());
        }
        streams.push(response.error_for_status().unwrap());
        assert!(streams.len() <= 100);
    }
}

#[tokio::test]
async fn idle_connections_make_way_for_new_ones() {
    let bed = Bed::start(&["--max-connections=100", "--client-timeout=600"]).await;
    let (client, before) = (bed.connect(Wire::Sse).await, descriptors(&bed.host));
    let mut silent = Vec::new();
    for _ in 0..500 {
        silent.push(Raw::open(&bed.host).await);
    }
    assert_eq!(silent[0].rest().await, "");
    // A new client's connection is accepted after all of them.
    assert_echoes(&bed.connect(Wire::Http).await).await;
    eventually("the rest are closed", async || descriptors(&bed.host) <= before + 100).await;
    // The stream was in use, so it is still there.
    assert_echoes(&client).await;
}

#[tokio::test]
async fn neither_a_caller_nor_a_team_can_have_all_streams() {
    let Bed { host, .. } = Bed::start(&["--max-connections=100"]).await;
    let mut all = Vec::new();
    for (team, expected, holder) in
        [("red", 60, "this caller has"), ("red", 15, "team has"), ("blue", 15, "the host has")]
    {
        let connector = host.client("notes").key(&host.create_key(team).await);
        let (streams, refusal) = take_all_streams(&connector).await;
        assert_eq!(streams.len(), expected);
        assert_mentions(&refusal, &["-31004", holder, "--max-connections"]);
        all.push(streams);
    }
    host.cli(&["server", "list"]).await.success();
    all.remove(0);
    eventually("there is room", async || host.client("notes").initialize().await.status == 200)
        .await;
}

#[tokio::test]
async fn large_requests_wait_for_room_and_all_get_through() {
    let bed = Bed::start(&[SMALL_BUFFER[0], SMALL_BUFFER[1], "--client-timeout=600"]).await;
    let (client, body) = (bed.connect(Wire::Http).await, large_ping());
    let (begun, may_end) = (watch::Sender::new(0), watch::Sender::new(false));
    let upload = async |_| {
        let framing = format!("expect: 100-continue\r\ncontent-length: {}", body.len());
        let mut raw = Raw::begin_post(&bed.host, &client, &framing).await;
        assert_mentions(&raw.read_to(&["\r\n\r\n"]).await, &["100 Continue"]);
        begun.send_modify(|begun| *begun += 1);
        let (most, last) = body.split_at(body.len() - 1);
        raw.send(most).await;
        may_end.subscribe().wait_for(|may| *may).await.unwrap();
        raw.send(last).await;
        assert_mentions(&raw.read_to(&["}}"]).await, &["200 OK", r#""result":{}"#]);
    };
    let meanwhile = async {
        eventually("the share is full", async || *begun.borrow() >= 4).await;
        assert_echoes(&client).await;
        let others = Reply::to(bed.bystander.http(Method::POST).body(body.clone())).await;
        assert_eq!(others.message()["result"], json!({}));

        let chunks = futures_util::stream::iter([std::io::Result::Ok(body.clone())]);
        let unmeasured = client.http(Method::POST).body(reqwest::Body::wrap_stream(chunks));
        assert_over_limit(&Reply::to(unmeasured).await.message(), &["--max-buffer-bytes"]);
        // This gives a host that had no limit the time to show it.
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(*begun.borrow(), 4);
        may_end.send_replace(true);
    };
    tokio::join!(join_all((0..2 * CAP / LARGE).map(upload)), meanwhile);
}

#[tokio::test]
async fn sessions_and_what_they_keep_fill_only_their_callers_share() {
    let bed = Bed::start(&TINY_BUFFER).await;
    let subscriber = bed.connect(Wire::Http).await;
    let subscribe = async |method, number: usize| {
        let uri = format!("fixture://{number}/{}", "a".repeat(8000));
        subscriber.request(method, json!({"uri": uri})).await
    };
    let mut subscribed = 0;
    while subscribe("resources/subscribe", subscribed).await["result"].is_object() {
        subscribed += 1;
        assert!(subscribed < 64);
    }
    assert!(subscribed > 50, "{subscribed}");
    bed.assert_others_are_served().await;
    for number in 0..subscribed {
        assert!(subscribe("resources/unsubscribe", number).await["result"].is_object());
    }

    for (padding, expected) in [(0, 100..128), (10_000, 28..37)] {
        let connector = bed.host.client("notes").capabilities(json!({"a": "a".repeat(padding)}));
        let mut sessions = Vec::new();
        let refusal = loop {
            let reply = connector.initialize().await;
            let Some(session) = reply.header("mcp-session-id") else { break reply.message() };
            sessions.push(connector.clone().header("mcp-session-id", session));
            assert!(sessions.len() < expected.end);
        };
        assert!(expected.contains(&sessions.len()), "{}", sessions.len());
        assert_over_limit(&refusal, &["this caller", "--max-buffer-bytes"]);
        assert_echoes(&subscriber).await;
        bed.assert_others_are_served().await;
        for session in sessions {
            Reply::to(session.request(Method::DELETE)).await;
        }
    }
}

#[tokio::test]
async fn a_caller_with_all_of_a_teams_processes_neither_blocks_nor_displaces_a_colleague() {
    let entry = fixture::with(fixture::stdio(&[]), json!({"sharing": "session"}));
    let host = Host::serving(json!({"notes": entry})).await;
    let mut busy = Vec::new();
    for _ in 0..32 {
        busy.push(host.client("notes").connect(Wire::Sse).await);
        assert_echoes(busy.last().unwrap()).await;
    }
    let colleague = host.client("notes").key(&host.admin_key()).connect(Wire::Http).await;
    assert_echoes(&colleague).await;
    let response = match host.client("notes").try_connect(Wire::Sse).await {
        Ok(client) => client.call("echo", json!({})).await,
        Err(response) => response,
    };
    assert_over_limit(&response, &["32 sessions"]);
    assert_echoes(&colleague).await;
}

#[tokio::test]
async fn a_sessions_own_connection_to_a_remote_server_counts_too() {
    let remote = fixture::Remote::start(&[]);
    let entry = json!({"url": remote.url("/mcp"), "sharing": "session"});
    let host = Host::builder().servers(json!({"notes": entry})).args(TINY_BUFFER).start().await;
    let first = host.client("notes").connect(Wire::Http).await;
    assert_echoes(&first).await;
    let call_anew = async || match host.client("notes").try_connect(Wire::Http).await {
        Ok(client) => client.call("echo", json!({})).await,
        Err(response) => response,
    };
    assert_over_limit(&call_anew().await, &["notes", "--max-buffer-bytes"]);
    Reply::to(first.http(Method::DELETE)).await;
    eventually("there is room", async || call_anew().await["result"].is_object()).await;
}

#[tokio::test]
async fn calls_that_hold_no_connection_count_too_and_can_still_be_cancelled() {
    let bed = Bed::start(&TINY_BUFFER).await;
    let client = bed.connect(Wire::Sse).await;
    let mut admitted = 1000;
    let refusal = loop {
        let hang = request(admitted, "tools/call", json!({"name": "hang", "arguments": {}}));
        let reply = Reply::to(client.post(hang)).await;
        if reply.status != 202 {
            break reply.message();
        }
        admitted += 1;
        assert!(admitted < 1064);
    };
    assert_eq!(refusal["id"], admitted);
    assert_over_limit(&refusal, &["--max-buffer-bytes"]);
    bed.assert_others_are_served().await;

    client.notify("notifications/cancelled", json!({"requestId": 1000})).await;
    eventually("there is room", async || {
        client.request("ping", json!({})).await["error"].is_null()
    })
    .await;
}

#[tokio::test]
async fn calls_that_have_ended_hold_nothing() {
    let bed = Bed::start(&TINY_BUFFER).await;
    let text = "x".repeat(20_000);
    for wire in Wire::ALL {
        let client = bed.connect(wire).await;
        for number in 0..60 {
            let arguments = json!({"text": text, "steps": 1});
            let call =
                json!({"name": "slow", "arguments": arguments, "_meta": {"progressToken": number}});
            client.result("tools/call", call).await;
        }
        assert_eq!(client.text("big", json!({"bytes": 100_000})).await.len(), 100_000);
    }
}

#[tokio::test]
async fn a_buffer_too_small_for_the_largest_messages_is_refused_at_the_start() {
    let refusal = Host::builder().args(["--max-buffer-bytes=67108864"]).run_to_end().await;
    assert_mentions(&refusal.failure(), &["536870912", "--max-message-bytes"]);
}
