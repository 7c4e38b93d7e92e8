//! The WebSocket transport, against the official Python SDK's server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use futures_util::future::join_all;
use mcpbay_tests::client::{error, text};
use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::process::{Background, run};
use mcpbay_tests::{Wire, eventually, paths, tools};
use serde_json::{Value, json};

use crate::common::*;

/// Returns the server and its port.
async fn server(tls: &[PathBuf]) -> (Background, String) {
    let python = tools::venv("tests/examples/tools/websocket-server.txt").join("bin/python");
    let script = paths::workspace().join("tests/examples/websocket_server.py");
    let mut server = Background::spawn(Command::new(python).arg(script).args(tls));
    let port = server.first_line().await;
    (server, port)
}

fn entry(url: String) -> Value {
    json!({"url": url, "headers": {"x-key": "let-me-in"}})
}

#[tokio::test]
async fn every_client_reaches_a_websocket_server_and_outlasts_its_socket() {
    let (_server, port) = server(&[]).await;
    let url = format!("ws://127.0.0.1:{port}/ws");
    let launch = with_plugins(&["websocket"])
        .servers(json!({"notes": entry(url.clone()), "keyless": {"url": url}}));
    run(launch.command().args(["plugin", "grant", "websocket", "--scheme", "ws"])).success();
    let host = launch.start().await;
    assert_mentions(&host.server("keyless").await["error"], &["403"]);

    for wire in Wire::ALL {
        let client = host.client("notes").connect(wire).await;
        // A frame's length is written in one of three ways.
        let texts = [1, 200, 70_000, 1_000_000].map(|count| "é".repeat(count));
        let calls = texts.iter().map(|text| client.text("echo", json!({"text": text})));
        assert!(join_all(calls).await == texts);
    }

    let asked = host.client("notes").interactive().connect(Wire::Http).await;
    let call = asked.begin("tools/call", json!({"name": "ask", "_meta": {"progressToken": 1}}));
    assert_eq!(asked.next("notifications/progress").await["params"]["progressToken"], 1);
    let answer = json!({"action": "accept", "content": {"answer": "yes"}});
    asked.answer(&asked.next("elicitation/create").await, answer).await;
    assert_eq!(text(&call.response().await), "yes");

    let client = host.client("notes").connect(Wire::Http).await;
    assert_mentions(error(&client.call("leave", json!({})).await, -31000), &["closed (code 1012)"]);
    eventually("it is reached again", async || {
        client.call("echo", json!({"text": "back"})).await["result"]["content"][0]["text"] == "back"
    })
    .await;
}

#[tokio::test]
async fn an_entry_names_the_transport_for_tls_or_a_server_that_is_no_websocket() {
    let launch = with_plugins(&["websocket"]);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let files = ["certificate.pem", "key.pem"].map(|name| launch.dir().join(name));
    fs::write(&files[0], identity.cert.pem()).unwrap();
    fs::write(&files[1], identity.signing_key.serialize_pem()).unwrap();
    let ((_server, port), plain) = (server(&files).await, Remote::start(&[]));

    let named = |url| fixture::with(entry(url), json!({"transportPlugin": "websocket"}));
    let servers = json!({
        "notes": named(format!("wss://127.0.0.1:{port}/ws")),
        "plain": named(format!("ws://{}/mcp", plain.address)),
    });
    let host = launch.servers(servers).env("SSL_CERT_FILE", &files[0]).start().await;
    let client = host.client("notes").connect(Wire::Modern).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
    assert_mentions(&host.server("plain").await["error"], &["did not open a WebSocket"]);
}
