//! What survives the host's end, however that comes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mcpbay_tests::client::text;
use mcpbay_tests::process::{Signal, unique_word};
use mcpbay_tests::{Host, fixture};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn what_was_acknowledged_survives_sigkill_and_a_damaged_database() {
    let mut host = Host::builder().start().await;
    cli_with_input(&host, "secret set KEY", "kept").await.success();
    add(&host, definition("notes", &[], json!({"env": {"A": "${KEY}"}}))).await;
    add(&host, definition("off", &[], json!({}))).await;
    cli(&host, "server disable off").await.success();
    for is_damaged in [false, true] {
        host.kill().await;
        if is_damaged {
            fs::write(host.data_dir().join("db/db"), "damaged").unwrap();
        }
        host.restart().await;
        assert_eq!(variable(&connect(&host, "notes").await, "A").await, "kept");
        assert_eq!(host.server("off").await["status"], "disabled");
    }
    assert_says(host.output(), &["rebuilt from its snapshot"]);
    assert_eq!(fs::metadata(host.data_dir()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn a_key_from_the_environment_is_not_written_down_and_no_other_will_do() {
    let host = Host::builder().env("MCPBAY_SECRET_KEY", unique_word().repeat(2)).start().await;
    cli_with_input(&host, "secret set KEY", "kept").await.success();
    assert!(!host.data_dir().join("secret.key").exists());
    let other = host.into_builder().await.env("MCPBAY_SECRET_KEY", unique_word().repeat(2));
    assert_says(other.run_to_end().await.failure(), &["MCPBAY_SECRET_KEY"]);
}

#[tokio::test]
async fn a_thousand_servers_are_stored_and_come_back() {
    let mut host = Host::builder().start().await;
    let off = |number| definition(&format!("s{number}"), &[], json!({"enabled": false}));
    let servers = Vec::from_iter((0..1000).map(off));
    assert_eq!(ask(&host, Method::POST, "/import", json!({"servers": servers})).await.0, 200);
    let snapshot = fs::read_to_string(host.data_dir().join("snapshot.jsonl")).unwrap();
    assert_eq!(snapshot.lines().count(), 2, "an import is one commit");
    host.kill().await;
    host.restart().await;
    assert_eq!(names(&host).await.len(), 1000);
}

#[tokio::test]
async fn either_signal_lets_calls_finish_and_ends_every_server() {
    for signal in [Signal::TERM, Signal::INT] {
        let tag = unique_word();
        let servers = json!({"notes": fixture::stdio(&["--tag", &tag]), "mute": fixture::stdio(&["--mute", "--tag", &tag])});
        let mut host = Host::builder().servers(servers).listen().await;
        let client = connect(&host, "notes").await;
        let call = slow_call(&client).await;
        let _followed =
            host.api(Method::GET, "/servers/notes/logs?follow=true").send().await.unwrap();
        host.process.signal(signal);
        assert_eq!(text(&call.response().await), "done");
        host.process.finish().await.success();
        assert_eq!(processes(&tag), 0);
    }
}
