//! Event streams toward clients: keep-alives, resumption, batches and slow readers.

use mcpbay_tests::client::{Events, Reply, endpoint, error, request, text};
use mcpbay_tests::{Host, Wire, eventually, fixture};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;

fn echo(id: u64) -> Value {
    request(id, "tools/call", json!({"name": "echo", "arguments": {"text": format!("word {id}")}}))
}

#[tokio::test]
async fn every_kind_of_quiet_stream_is_kept_alive_and_unbuffered() {
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--keep-alive", "1"])
        .start()
        .await;
    let (legacy, modern) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Modern).await,
    );
    let hang = request(1, "tools/call", json!({"name": "hang", "arguments": {"label": "quiet"}}));
    let listen =
        request(2, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let requests = [
        legacy.http(Method::GET),
        legacy.post(hang.clone()),
        host.client("notes").get_sse(),
        modern.post(hang),
        modern.post(listen),
    ];
    futures_util::future::join_all(requests.map(async |request| {
        let mut stream = Events::open(request).await;
        assert_eq!(stream.headers()["x-accel-buffering"], "no");
        for _ in 0..2 {
            while !stream.next().await.expect("the stream ended").has_comment {}
        }
    }))
    .await;
}

#[tokio::test]
async fn the_sse_endpoint_is_the_same_path_with_a_session_id_for_every_kind_of_server() {
    let zoo = Zoo::start().await;
    for server in SERVERS {
        let endpoint = endpoint(&mut Events::open(zoo.host.client(server).get_sse()).await).await;
        let session = endpoint.strip_prefix(&format!("/mcp/{server}/sse?sessionId="));
        assert!(session.is_some_and(|id| id.len() >= 22 && !id.contains('&')), "{endpoint}");
    }
}

#[tokio::test]
async fn a_call_whose_stream_broke_is_resumed_from_the_last_event() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http]) {
        let client = zoo.connect(server, wire).await;
        // Once the call ends before the client is back, and once after.
        for (label, ends_first) in [("early", true), ("late", false)] {
            let call = request(
                label,
                "tools/call",
                with_progress("slow", json!({"steps": 2, "after": label}), label),
            );
            let (_, last) = Events::open(client.post(call)).await.next_message().await;
            let resume =
                client.http(Method::GET).header("last-event-id", last.expect("events have ids"));
            if ends_first {
                release(&client, label).await;
                client
                    .result(
                        "tools/call",
                        with_progress("slow", json!({"steps": 1}), "another stream"),
                    )
                    .await;
            }
            let mut resumed = Events::open(resume).await;
            release(&client, label).await;
            for step in [1, 2] {
                let progress = resumed.next_message().await.0["params"].take();
                assert_eq!(
                    (&progress["progressToken"], &progress["progress"]),
                    (&json!(label), &json!(step))
                );
            }
            let response = resumed.next_message().await.0;
            assert_eq!((&response["id"], text(&response)), (&json!(label), "done"));
        }
    }
}

#[tokio::test]
async fn the_get_stream_is_resumed_without_loss_or_repetition() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let mut stream = Events::open(client.http(Method::GET)).await;
    for uri in ["fixture://1", "fixture://2", "fixture://3"] {
        client.result("resources/subscribe", json!({"uri": uri})).await;
    }
    client.text("touch", json!({"uri": "fixture://1"})).await;
    let (_, last) = stream.next_message().await;
    // This one is written to a connection that is about to be lost.
    client.text("touch", json!({"uri": "fixture://2"})).await;
    drop(stream);
    client.text("touch", json!({"uri": "fixture://3"})).await;

    let mut resumed = Events::open(
        client.http(Method::GET).header("last-event-id", last.expect("events have ids")),
    )
    .await;
    for uri in ["fixture://2", "fixture://3"] {
        assert_eq!(resumed.next_message().await.0["params"]["uri"], uri);
    }
}

#[tokio::test]
async fn another_session_cannot_resume_a_stream() {
    let host = notes(&[], json!({})).await;
    let (owner, other) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Http).await,
    );
    let call = request(
        1,
        "tools/call",
        with_progress("echo", json!({"text": "private", "after": "go"}), 1),
    );
    let (_, last) = Events::open(owner.post(call)).await.next_message().await;
    release(&owner, "go").await;
    assert_echoes(&owner).await;

    let response =
        other.http(Method::GET).header("last-event-id", last.unwrap()).send().await.unwrap();
    other.http(Method::DELETE).send().await.unwrap();
    assert_omits(
        &mcpbay_tests::in_time("the stream ends", response.text()).await.unwrap(),
        &["private"],
    );
}

#[tokio::test]
async fn a_batch_is_answered_in_the_one_revision_that_has_batches() {
    let zoo = Zoo::start().await;
    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 99}});
    for (server, wire) in pairs(&SERVERS, &[Wire::Http]) {
        let client = zoo.host.client(server).version("2025-03-26").connect(wire).await;
        let failing = request(3, "tools/call", json!({"name": "fail", "arguments": {"code": 5}}));
        let mut responses =
            Reply::to(client.post(json!([echo(1), notice, echo(2), failing]))).await.messages();
        responses.sort_by_key(|response| response["id"].as_u64());
        assert_eq!(responses.len(), 3);
        assert_eq!(
            [text(&responses[0]), text(&responses[1]), error(&responses[2], 5)],
            ["word 1", "word 2", "as asked"]
        );

        assert_eq!(Reply::to(client.post(json!([notice]))).await.status, 202);
        error(&Reply::to(client.post(json!([]))).await.message(), -32600);
    }

    let newer = zoo.connect("legacy-stdio", Wire::Http).await;
    let handshake =
        request(1, "initialize", json!({"protocolVersion": "2025-03-26", "capabilities": {}}));
    for post in
        [newer.post(json!([echo(1)])), zoo.host.client("legacy-stdio").post(json!([handshake]))]
    {
        let reply = Reply::to(post).await;
        assert_eq!(reply.status, 400);
        error(&reply.message(), -32600);
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_up_nobody_else() {
    let host = notes(&[], json!({})).await;
    let (stuck, other) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Http).await,
    );
    // Twenty megabytes of progress, which no socket buffer holds.
    let flood = with_progress("slow", json!({"steps": 2000, "text": "x".repeat(10_000)}), 1);
    let _unread = Events::open(stuck.post(request(1, "tools/call", flood))).await;
    for _ in 0..20 {
        assert_echoes(&other).await;
    }
}

#[tokio::test]
async fn a_batch_over_sse_is_answered_on_the_stream() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").version("2025-03-26").connect(Wire::Sse).await;
    assert_eq!(Reply::to(client.post(json!([echo(1), echo(2)]))).await.status, 202);
    eventually("both are answered", async || client.received().len() == 3).await;
    for response in &client.received()[1..] {
        assert_eq!(text(response), format!("word {}", response["id"]));
    }
}

#[tokio::test]
async fn a_batch_from_a_server_is_taken_apart() {
    let host = notes(&["--revision", "2025-03-26"], json!({})).await;
    let client = host.client("notes").connect(Wire::Sse).await;
    let methods = ["notifications/tools/list_changed", "notifications/prompts/list_changed"];
    let batch = json!(methods.map(|method| json!({"jsonrpc": "2.0", "method": method})));
    client.text("noise", json!({"bytes": format!("{batch}\n").as_bytes()})).await;
    for method in methods {
        client.next(method).await;
    }
}

#[tokio::test]
async fn a_finished_stream_with_nothing_left_tells_the_client_not_to_come_back() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let call =
        request(90, "tools/call", with_progress("slow", json!({"steps": 1, "stepMs": 1}), 1));
    let events = client.post(call).send().await.unwrap().text().await.unwrap();
    let last_id = events.lines().filter_map(|line| line.strip_prefix("id: ")).next_back().unwrap();
    let resumed = client.http(Method::GET).header("last-event-id", last_id).send().await.unwrap();
    assert_eq!(resumed.status(), 204);
}
