//! Servers that flood their standard output or standard error.

use mcpbay_tests::Wire;
use mcpbay_tests::client::text;
use serde_json::{Value, json};

use crate::common::*;

/// Has the server write `piece` so many times, while another team is served. It must still work.
async fn flood(bed: &Bed, tool: &str, piece: &str, times: usize) {
    let client = bed.connect(Wire::Http).await;
    let instance = async || client.json("whoami", json!({})).await["instance"].take();
    let before = instance().await;
    let call = client.begin_call(tool, json!({"flood": piece, "times": times}));
    bed.assert_others_are_served().await;
    assert_eq!(text(&call.response().await), "done");
    assert_eq!(instance().await, before);
    let log = bed.host.server_logs("notes").await;
    assert!(log.lines().count() <= 1000 && log.len() < 3 * MIB);
}

fn line(mut message: Value) -> String {
    message["jsonrpc"] = json!("2.0");
    format!("{message}\n")
}

#[tokio::test]
async fn standard_error_may_be_flooded_with_or_without_line_ends() {
    let bed = Bed::start(&SMALL_BUFFER).await;
    flood(&bed, "stderr", &"x".repeat(MIB), 2 * CAP / MIB).await;
    flood(&bed, "stderr", "line {n}\n", 50_000).await;
    flood(&bed, "stderr", &format!("{}\n", "x".repeat(MIB)), 2 * CAP / MIB).await;
}

#[tokio::test]
async fn standard_output_may_be_flooded_with_lines_of_noise() {
    let bed = Bed::start(&SMALL_BUFFER).await;
    flood(&bed, "noise", "line {n}\n", 20_000).await;
    flood(&bed, "noise", &format!("{}\n", "x".repeat(MIB)), 2 * CAP / MIB).await;
    flood(&bed, "noise", &format!("{}\n", "[".repeat(100_000)), 3).await;
}

#[tokio::test]
async fn a_line_that_never_ends_is_dropped_at_the_message_limit() {
    let bed = Bed::start(&SMALL_BUFFER).await;
    let client = bed.connect(Wire::Http).await;
    let piece = format!("{{\"a\":\"{}", "x".repeat(MIB));
    // Its response becomes the end of that line.
    let _lost = client.begin_call("noise", json!({"flood": piece, "times": 2 * CAP / MIB}));
    bed.assert_others_are_served().await;
    mcpbay_tests::eventually("the log tells of it", async || {
        bed.host.server_logs("notes").await.contains("--max-message-bytes")
    })
    .await;
    assert_echoes(&client).await;
}

#[tokio::test]
async fn standard_output_may_be_flooded_with_notifications_and_requests() {
    let bed = Bed::start(&SMALL_BUFFER).await;
    let changed = json!({"method": "notifications/tools/list_changed"});
    flood(&bed, "noise", &line(changed), 10_000).await;
    let params = json!({"progressToken": "nobody's", "progress": 1, "message": "x".repeat(MIB)});
    let progress = json!({"method": "notifications/progress", "params": params});
    flood(&bed, "noise", &line(progress), 2 * CAP / MIB).await;
    flood(&bed, "noise", &line(json!({"id": "{n}", "method": "sampling/createMessage"})), 5_000)
        .await;
}
