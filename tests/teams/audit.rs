//! Who called what, and who changed what.

use std::fs;

use mcpbay_tests::client::request;
use mcpbay_tests::{Host, Wire, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;

fn lines(host: &Host, file: &str) -> Value {
    let text = fs::read_to_string(host.data_dir().join("audit").join(file)).unwrap();
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[tokio::test]
async fn every_call_is_written_by_the_time_the_host_stops_and_no_payload() {
    let mut host = notes(json!({})).start().await;
    let key = Key::create(&host, "red", &["--name", "Ann", "--deny-tool", "count"]).await;
    let client = key.to(&host).connect(Wire::Http).await;
    client.call("echo", json!({"text": "private words", "delayMs": 50})).await;
    client.result("ping", json!({})).await;
    client.call("read_file", json!({"path": "/private words"})).await;
    client.call("fail", json!({"code": -32602})).await;
    client.call("count", json!({})).await;
    let together = host.aggregate_client().connect(Wire::Modern).await;
    together.call("notes-count", json!({})).await;
    host.client("notes").connect(Wire::Http).await.call("line\n{\"forged\":1}", json!({})).await;
    host.stop().await;

    let calls = lines(&host, "calls.jsonl");
    assert_eq!(
        columns(&calls, &["method", "tool", "outcome", "code"]),
        json!([
            ["initialize", null, "ok", null],
            ["tools/call", "echo", "ok", null],
            ["tools/call", "read_file", "tool-error", null],
            ["tools/call", "fail", "error", -32602],
            ["tools/call", "count", "refused", -31005],
            ["tools/call", "count", "ok", null],
            ["initialize", null, "ok", null],
            ["tools/call", "line\n{\"forged\":1}", "error", -32602],
        ])
    );
    let who = columns(&calls, &["caller", "callerName", "team", "server"]);
    assert_eq!(who[1], json!([key.id, "Ann", "red", "notes"]));
    assert_eq!(who[5], json!(["client", null, "default", "notes"]));
    assert!(calls[1]["durationMs"].as_f64().unwrap() >= 50.0);
    assert!(!calls.to_string().contains("private"));
}

#[tokio::test]
async fn payloads_are_kept_on_request_and_stay_on_one_line() {
    let host = notes(json!({})).args(["--audit-arguments", "--audit-results"]).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    let call = request(1, "tools/call", json!({"name": "echo", "arguments": {"text": "words"}}));
    client.http(Method::POST).body(format!("{call:#}")).send().await.unwrap().text().await.unwrap();
    client.call("big", json!({"bytes": 100_000})).await;
    let entries = host.api_json("/audit").await;
    assert!(entries[0]["result"]["omittedBytes"].as_u64().unwrap() > 100_000);
    assert_eq!(entries[1]["arguments"], json!({"text": "words"}));
    assert_eq!(entries[1]["result"]["content"][0]["text"], "words");
    assert!(!host.api_text("/servers/notes/activity").await.contains("words"));
}

#[tokio::test]
async fn admin_changes_are_on_disk_at_once_and_outlast_the_rotation_of_calls() {
    let mut host =
        notes(json!({})).args(["--audit-file-bytes=1024", "--audit-files=3"]).start().await;
    let key = Key::create(&host, "red", &[]).await;
    let client = key.to(&host).connect(Wire::Modern).await;
    for number in 0..30 {
        client.call(&format!("tool-{number}"), json!({})).await;
        assert_eq!(host.api_json("/audit?limit=1").await[0]["tool"], format!("tool-{number}"));
    }
    let kept = columns(&host.api_json("/audit?kind=call&team=red&server=notes").await, &["tool"]);
    let count = kept.as_array().unwrap().len();
    assert!((9..=18).contains(&count), "{kept}");
    assert_eq!(
        kept,
        Value::from_iter((30 - count..30).rev().map(|it| json!([format!("tool-{it}")])))
    );
    assert_eq!(host.api_json("/audit?caller=nobody").await, json!([]));

    let secret = json!({"value": "private words", "caller": key.id});
    host.api(Method::PUT, "/secrets/TOKEN").json(&secret).send().await.unwrap();
    host.cli(&["server", "restart", "notes"]).await.success();
    host.cli(&["team", "remove", "default"]).await.failure();
    host.cli(&["key", "revoke", &key.id]).await.success();
    host.kill().await;
    assert_eq!(
        columns(&lines(&host, "admin.jsonl"), &["method", "subject", "team", "code"]),
        json!([
            ["createKey", key.id, "red", 200],
            ["setSecret", format!("TOKEN for {}", key.id), "red", 200],
            ["restartServer", "notes", null, 200],
            ["removeTeam", "default", null, 409],
            ["revokeKey", key.id, "red", 200],
        ])
    );
}

#[tokio::test]
async fn calls_go_on_when_the_log_cannot_be_written_and_the_loss_shows() {
    let host = notes(json!({})).start().await;
    let file = host.data_dir().join("audit/calls.jsonl");
    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    let client = host.client("notes").connect(Wire::Modern).await;
    assert_works(&client).await;
    eventually("the loss shows", async || {
        metrics(&host).await.contains("mcpbay_audit_lost_total 1\n")
            && host.output().contains("audit entries are being lost")
    })
    .await;

    fs::remove_dir(&file).unwrap();
    assert_works(&client).await;
    eventually("it is written unasked", async || {
        fs::read_to_string(&file).is_ok_and(|text| text.contains("echo"))
    })
    .await;
}

#[tokio::test]
async fn a_page_holds_the_newest_entries_when_many_end_at_once() {
    let host = notes(json!({})).start().await;
    let call = json!({"name": "echo", "arguments": {"text": "hello"}});
    let calls =
        (0..200).map(|_| host.api(Method::POST, "/servers/notes/tools/call").json(&call).send());
    futures_util::future::try_join_all(calls).await.unwrap();

    let all = host.api_json("/audit?limit=1000").await;
    for limit in (1..400).step_by(7) {
        let page = host.api_json(&format!("/audit?limit={limit}")).await;
        assert!(page.as_array().unwrap()[..] == all.as_array().unwrap()[..limit], "of {limit}");
    }
}
