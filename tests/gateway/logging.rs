//! A server's log messages, and whatever else it writes.

use mcpbay_tests::client::meta_key;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Client, Wire};
use serde_json::{Value, json};

use crate::common::*;

/// Has the server log once at each of three levels, and returns the levels that the client received.
async fn levels_heard(client: &Client, wanted: Option<&str>) -> Vec<Value> {
    let (word, mut meta) = (unique_word(), json!({}));
    match (wanted, client.wire) {
        (Some(level), Wire::Modern) => meta[meta_key("logLevel")] = json!(level),
        (Some(level), _) => drop(client.result("logging/setLevel", json!({"level": level})).await),
        (None, _) => {}
    }
    for level in ["debug", "warning", "error"] {
        client
            .result(
                "tools/call",
                json!({"name": "log", "arguments": {"level": level, "text": word}, "_meta": meta}),
            )
            .await;
    }
    let logs = client.received_params("notifications/message").into_iter();
    logs.filter(|log| log["data"] == word).map(|log| log["level"].clone()).collect()
}

#[tokio::test]
async fn each_client_gets_the_level_that_it_asked_for() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let (curious, terse) = (zoo.connect(server, wire).await, zoo.connect(server, wire).await);
        assert_eq!(levels_heard(&curious, Some("debug")).await, ["debug", "warning", "error"]);
        assert_eq!(levels_heard(&terse, Some("error")).await, ["error"]);
        // A legacy level lasts, whatever others have set since. A modern request without one gets no logs.
        assert_eq!(
            levels_heard(&curious, None).await.len(),
            if wire == Wire::Modern { 0 } else { 3 }
        );
    }
}

#[tokio::test]
async fn a_log_that_two_clients_could_have_caused_goes_to_the_operator_alone() {
    let zoo = Zoo::start().await;
    for server in ["legacy-stdio", "legacy-sse"] {
        let (caller, other) =
            (zoo.connect(server, Wire::Sse).await, zoo.connect(server, Wire::Sse).await);
        let busy = held(&other, "hang", json!({"label": "busy"})).await;
        caller.text("log", json!({"level": "error", "text": "whose is this"})).await;
        release(&caller, "busy").await;
        busy.response().await;
        wait_for_log(&zoo.host, server, "whose is this").await;
        assert!(
            [&caller, &other]
                .iter()
                .all(|client| client.received_params("notifications/message").is_empty())
        );
    }
}

#[tokio::test]
async fn noise_on_standard_output_goes_to_the_log_and_the_reply_is_delivered() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Sse).await;
    let first = instance(&client).await;
    for (noise, logged) in [
        (&b"Server running on stdio\n"[..], "Server running on stdio"),
        (b"{\"level\":30,\"msg\":\"a json log\"}\n", "a json log"),
        (b"{\"id\":1,\"method\":\"GET\",\"msg\":\"an access log\"}\n", "an access log"),
        (b"bad bytes \xff\xfe here\n", "bad bytes"),
        (b"\n\r\n\x1b[32mcoloured\x1b[0m\r\n", "coloured"),
        (b"[\"a list\"]\n", "a list"),
        (b"no newline...", "no newline..."),
        (b"an open { brace and \" quote ", "an open {"),
        (b"{\"msg\":\"json with no newline\"}", "json with no newline"),
    ] {
        assert_eq!(client.text("noise", json!({"bytes": noise})).await, "done", "{logged}");
        wait_for_log(&host, "notes", logged).await;
    }
    assert_eq!(instance(&client).await, first);
    assert!(
        client.received().iter().all(|message| message.get("result").is_some()),
        "{:?}",
        client.received()
    );
}

#[tokio::test]
async fn a_flood_on_standard_error_does_not_stall_the_server() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    client
        .text("stderr", json!({"text": "a line of chatter\n".repeat(20_000) + "the last line"}))
        .await;
    wait_for_log(&host, "notes", "the last line").await;
}
