//! The timeout of a call.

use futures_util::future::join_all;
use mcpbay_tests::Wire;
use mcpbay_tests::client::{error, text};
use mcpbay_tests::process::unique_word;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_call_that_takes_too_long_fails_is_cancelled_and_is_not_sent_again() {
    let zoo = Zoo::with(json!({"callTimeout": 6}), &[]).await;
    join_all(all_pairs().map(async |(server, wire)| {
        let (client, label) = (zoo.connect(server, wire).await, unique_word());
        assert_explains(
            error(&client.call("hang", json!({"label": label})).await, TIMEOUT),
            &[server, "callTimeout"],
        );
        wait_until_cancelled(&client, &label).await;
        let received = journal(&client, "received").await;
        assert_eq!(
            received
                .iter()
                .filter(|message| message["params"]["arguments"]["label"] == label)
                .count(),
            1
        );
    }))
    .await;
}

#[tokio::test]
async fn progress_extends_the_timeout() {
    let zoo = Zoo::with(json!({"callTimeout": 6}), &[]).await;
    join_all(all_pairs().map(async |(server, wire)| {
        let eight_seconds = with_progress("slow", json!({"steps": 40, "stepMs": 200}), 1);
        assert_eq!(
            text(&zoo.connect(server, wire).await.request("tools/call", eight_seconds).await),
            "done"
        );
    }))
    .await;
}

#[tokio::test]
async fn a_call_that_timed_out_frees_its_turn() {
    let host = notes(&[], json!({"callTimeout": 5, "maxConcurrency": 1})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    error(&client.call("hang", json!({"label": "slow"})).await, TIMEOUT);
    assert_echoes(&client).await;
}
