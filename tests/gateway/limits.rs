//! Large and deep messages: carried up to the limits, and refused with a JSON-RPC error past them.

use mcpbay_tests::client::{Reply, error, request};
use mcpbay_tests::{Client, Wire, in_time};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::common::*;

const SMALL_LIMIT: [&str; 2] = ["--max-message-bytes", "100000"];

fn nested(depth: usize) -> String {
    format!(r#"{{"deep":{}{}}}"#, "[".repeat(depth), "]".repeat(depth))
}

/// Calls `mirror` with arguments that a `Value` could not hold.
async fn mirror(client: &Client, arguments: &str) -> Reply {
    let message = request(1, "tools/call", json!({"name": "mirror", "arguments": "HERE"}));
    let body = client.stamp(message.clone()).to_string().replace(r#""HERE""#, arguments);
    Reply::to(client.post(message).body(body)).await
}

#[tokio::test]
async fn a_200_kilobyte_request_is_carried() {
    let (zoo, text) = (Zoo::start().await, "é€𝄞".repeat(23_000));
    for (server, wire) in all_pairs() {
        assert!(zoo.connect(server, wire).await.text("echo", json!({"text": text})).await == text);
    }
}

#[tokio::test]
async fn a_20_megabyte_reply_is_carried() {
    let zoo = Zoo::start().await;
    for (server, wire) in
        SERVERS.into_iter().zip([Wire::Modern, Wire::Sse, Wire::Http, Wire::Http, Wire::Modern])
    {
        let text = zoo.connect(server, wire).await.text("big", json!({"bytes": 20_000_000})).await;
        assert_eq!(text.len(), 20_000_000, "{server}");
    }
}

#[tokio::test]
async fn a_message_just_under_the_default_limit_is_carried_both_ways() {
    let host = notes(&[], json!({})).await;
    let arguments = format!(r#"{{"text":"{}"}}"#, "x".repeat((64 << 20) - 1000));
    let reply = mirror(&host.client("notes").connect(Wire::Http).await, &arguments).await;
    assert!(reply.body.len() > arguments.len(), "{:.500}", reply.body);
}

#[tokio::test]
async fn a_request_declared_past_the_default_limit_is_refused_before_it_is_sent() {
    let host = notes(&[], json!({})).await;
    let address = host.url.trim_start_matches("http://");
    let head = format!(
        "POST /mcp/notes/mcp HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {}\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\ncontent-length: {}\r\n\r\n",
        host.client_key(),
        (64 << 20) + 1
    );
    let (mut connection, mut reply) = (TcpStream::connect(address).await.unwrap(), Vec::new());
    connection.write_all(head.as_bytes()).await.unwrap();
    while !reply.ends_with(b"}}") {
        reply.push(in_time("the refusal arrives", connection.read_u8()).await.unwrap());
    }
    assert_mentions(&String::from_utf8(reply).unwrap(), &["HTTP/1.1 413", "-31004"]);
}

#[tokio::test]
async fn a_request_past_the_limit_is_refused_with_or_without_a_length() {
    let zoo = Zoo::with(json!({}), &SMALL_LIMIT).await;
    for (server, wire) in pairs(&["legacy-stdio"], &Wire::ALL) {
        let client = zoo.connect(server, wire).await;
        let message = request(
            1,
            "tools/call",
            json!({"name": "echo", "arguments": {"text": "x".repeat(101_000)}}),
        );
        let chunks = futures_util::stream::iter([std::io::Result::Ok(
            client.stamp(message.clone()).to_string(),
        )]);
        for post in [
            client.post(message.clone()),
            client.post(message.clone()).body(reqwest::Body::wrap_stream(chunks)),
        ] {
            let reply = Reply::to(post).await;
            assert_eq!(reply.status, 413);
            assert_explains(error(&reply.message(), OVER_LIMIT), &["--max-message-bytes"]);
        }
        assert_echoes(&client).await;
    }
}

#[tokio::test]
async fn a_reply_past_the_limit_fails_its_own_call_and_no_other() {
    let zoo = Zoo::with(json!({}), &SMALL_LIMIT).await;
    for (server, wire) in all_pairs() {
        let (client, label) = (zoo.connect(server, wire).await, format!("{wire:?}"));
        let other = held(&client, "hang", json!({"label": label})).await;
        let response = client.call("big", json!({"bytes": 1_000_000})).await;
        assert_explains(error(&response, OVER_LIMIT), &[server, "--max-message-bytes"]);
        release(&client, &label).await;
        assert!(other.response().await["result"].is_object());
    }
}

#[tokio::test]
async fn nesting_is_carried_up_to_the_limit_and_refused_past_it() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http, Wire::Modern]) {
        let client = zoo.connect(server, wire).await;
        // The message, its `params` and its `arguments` are the first three levels of 256.
        assert_mentions(&mirror(&client, &nested(253)).await.body, &[&nested(253)]);
        for depth in [254, 200_000] {
            assert_mentions(
                error(&mirror(&client, &nested(depth)).await.message(), OVER_LIMIT),
                &["256"],
            );
        }
        error(&client.call("verbatim", json!({"result": nested(100_000)})).await, OVER_LIMIT);

        let brackets = "[{\\\"".repeat(1000);
        assert_eq!(client.text("echo", json!({"text": brackets})).await, brackets);
    }
}

#[tokio::test]
async fn what_a_session_keeps_is_limited() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let uri = format!("fixture://{}", "a".repeat(10_000));
    error(&client.request("resources/subscribe", json!({"uri": uri})).await, OVER_LIMIT);
    let bloated =
        json!({"protocolVersion": "2025-11-25", "capabilities": {"a": "a".repeat(300_000)}});
    error(&client.request("initialize", bloated).await, OVER_LIMIT);
}
