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

/// The host gets a small disk of its own, which the test reaches through `/proc`.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_changes_until_there_is_room_and_loses_nothing() {
    let launch = Host::builder().env("MCPBAY_ADMIN_KEY", unique_word());
    let (script, data_dir) = (launch.dir().join("on-a-small-disk"), launch.data_dir());
    let mount =
        r#"mount -t tmpfs -o size=4m none "$MCPBAY_DATA_DIR" && chmod 700 "$MCPBAY_DATA_DIR""#;
    let mcpbay = mcpbay_tests::paths::mcpbay();
    fs::create_dir(&data_dir).unwrap();
    // The harness passes `serve` first, which the shell takes for its script.
    fs::write(&script, format!("{mount} && exec {mcpbay:?} serve")).unwrap();
    fs::write(
        launch.dir().join("serve"),
        format!("exec unshare --map-root-user --mount sh {script:?}"),
    )
    .unwrap();
    let host = launch.binary("/bin/sh").start().await;
    let set = async |name: &str| {
        ask(&host, Method::PUT, &format!("/secrets/{name}"), json!({"value": "x"})).await
    };

    let filler = format!("/proc/{}/root{}/filler", host.process.pid(), data_dir.display());
    assert_eq!(set("BEFORE").await.0, 200);
    fs::write(&filler, vec![0; 4 << 20]).unwrap_err();
    let mut acknowledged = 1;
    for number in 0..100 {
        match set(&format!("S{number}")).await {
            (200, _) => acknowledged += 1,
            (_, reply) => assert_says(reply, &["not saved", "No space left"]),
        }
    }
    assert!(acknowledged < 100);
    assert_eq!(host.api_json("/secrets").await.as_array().unwrap().len(), acknowledged);

    fs::remove_file(filler).unwrap();
    assert_eq!(set("AFTER").await.0, 200);
    assert_eq!(host.api_json("/secrets").await.as_array().unwrap().len(), acknowledged + 1);
}
