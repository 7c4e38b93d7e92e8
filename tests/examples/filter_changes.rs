//! Filters that come, change and go while the host runs.

use std::cell::Cell;
use std::fs;

use futures_util::future::join_all;
use mcpbay_tests::client::{error, result, text};
use mcpbay_tests::{Client, Host, Wire, eventually, paths};
use serde_json::{Value, json};

use crate::common::*;

async fn echo(client: &Client) -> Value {
    client.call("echo", json!({"text": "-"})).await
}

async fn wait_for(client: &Client, words: &str) {
    eventually(words, async || echo(client).await.to_string().contains(words)).await;
}

/// The scripted filter, with other words for its `first edition`.
fn scripted(edition: &str) -> Vec<u8> {
    let mut bytes = fs::read(paths::test_plugin(SCRIPTED)).unwrap();
    let at = bytes.windows(edition.len()).position(|it| it == b"first edition").unwrap();
    bytes[at..][..edition.len()].copy_from_slice(edition.as_bytes());
    bytes
}

#[tokio::test]
async fn a_filter_that_a_file_names_before_it_is_there_applies_once_it_is() {
    let host = Host::serving(json!({"notes": filtered(json!([]))})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let edited = json!({"mcpServers": {"notes": filtered(json!([marking("a")]))}});
    fs::write(host.config_file(), edited.to_string()).unwrap();
    let has_failed = async || host.server("notes").await["operationError"].is_string();
    eventually("the edit fails", has_failed).await;

    drop_in(&host.data_dir(), SCRIPTED, &scripted("first edition"));
    wait_for(&client, "-aA").await;
}

#[tokio::test]
async fn calls_are_refused_while_a_named_filter_is_missing_or_off() {
    let host = Host::serving(json!({"notes": filtered(json!([marking("a")]))})).await;
    assert_mentions(&host.server("notes").await["error"], &[SCRIPTED, "plugin install"]);

    drop_in(&host.data_dir(), SCRIPTED, &scripted("first edition"));
    host.wait_for_status("notes", "running").await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_eq!(text(&echo(&client).await), "-aA");
    host.cli(&["plugin", "disable", SCRIPTED]).await.success();
    assert_mentions(&echo(&client).await["error"], &["plugin enable"]);
    host.wait_for_status("notes", "failed").await;
    host.cli(&["plugin", "enable", SCRIPTED]).await.success();
    wait_for(&client, "-aA").await;
}

#[tokio::test]
async fn a_filter_for_all_comes_first_and_outlasts_its_file() {
    let servers = json!({"notes": filtered(json!([marking("a")])), "plain": filtered(json!([]))});
    let mut host = with_plugins(&[SCRIPTED]).servers(servers).start().await;
    let echoes = async |host: &Host| {
        let all = host.aggregate_client().connect(Wire::Modern).await;
        [
            all.text("notes-echo", json!({"text": "-"})).await,
            all.text("plain-echo", json!({"text": "-"})).await,
        ]
    };
    assert_eq!(echoes(&host).await, ["-aA", "-"]);
    host.cli(&["plugin", "apply", SCRIPTED, "--settings", r#"{"mark": "z"}"#]).await.success();
    assert_eq!(echoes(&host).await, ["-zaAZ", "-zZ"]);

    host.stop().await;
    fs::remove_file(host.data_dir().join(format!("plugins/{SCRIPTED}.wasm"))).unwrap();
    host.restart().await;
    let client = host.client("plain").connect(Wire::Http).await;
    assert_mentions(error(&echo(&client).await, PLUGIN_FAULT), &[SCRIPTED]);
    drop_in(&host.data_dir(), SCRIPTED, &scripted("later edition"));
    wait_for(&client, "waits for approval").await;
    host.cli(&["plugin", "approve", SCRIPTED]).await.success();
    assert_eq!(text(&echo(&client).await), "-zZ");
    host.cli(&["plugin", "unapply", SCRIPTED]).await.success();
    assert_eq!(text(&echo(&client).await), "-");
}

#[tokio::test]
async fn an_edit_of_the_entry_reaches_open_sessions() {
    let host =
        with_plugins(&[SCRIPTED]).servers(json!({"notes": filtered(json!([]))})).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    for (mark, expected) in [("a", "-aA"), ("b", "-bB")] {
        let config = json!({"mcpServers": {"notes": filtered(json!([marking(mark)]))}});
        fs::write(host.config_file(), config.to_string()).unwrap();
        wait_for(&client, expected).await;
    }
}

#[tokio::test]
async fn swaps_fail_no_call_and_one_in_flight_ends_on_its_own_version() {
    let servers = json!({"notes": filtered(json!([marking("a")]))});
    let host = with_plugins(&[SCRIPTED]).servers(servers).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    let held = client.begin_call("echo", json!({"after": "swaps", "onResult": "report"}));
    eventually("the call is held", async || {
        client.text("journal", json!({})).await.contains(r#""waiting":["swaps"]"#)
    })
    .await;

    let is_over = Cell::new(false);
    let load = join_all((0..4).map(async |_| {
        while !is_over.get() {
            assert_eq!(text(&echo(&client).await), "-aA");
        }
    }));
    let swaps = async {
        for edition in ["later edition", "first edition", "later edition"] {
            drop_in(&host.data_dir(), SCRIPTED, &scripted(edition));
            eventually(edition, async || {
                result(&client.call("echo", json!({"onResult": "report"})).await)["edition"]
                    == edition
            })
            .await;
        }
        is_over.set(true);
    };
    tokio::join!(load, swaps);
    client.text("release", json!({"label": "swaps"})).await;
    assert_eq!(result(&held.response().await)["edition"], "first edition");
}
