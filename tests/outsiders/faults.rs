//! Plugins that are faulty, broken or turned off.

use std::fs;

use mcpbay_tests::client::{error, text};
use mcpbay_tests::{Host, Wire, fixture, paths};
use serde_json::{Value, json};

const UNAVAILABLE: i64 = -31000;
const PLUGIN_FAULT: i64 = -31002;

/// `notes` is behind the faulty transport, and `other` behind the default one.
async fn host_with_faulty_transport() -> Host {
    let notes = fixture::with(fixture::stdio(&[]), json!({"transportPlugin": "faulty-transport"}));
    let launch = Host::builder().servers(json!({"notes": notes, "other": fixture::stdio(&[])}));
    let folder = launch.data_dir().join("plugins");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(paths::test_plugin("faulty-transport"), folder.join("faulty.wasm")).unwrap();
    fs::write(folder.join("broken.wasm"), "not WebAssembly").unwrap();
    launch.start().await
}

#[tokio::test]
async fn a_faulty_plugin_costs_one_request() {
    let host = host_with_faulty_transport().await;
    let client = host.client("notes").connect(Wire::Http).await;
    let neighbour = host.client("other").connect(Wire::Http).await;
    let process = client.json("whoami", json!({})).await;
    let bystander = client.begin_call("hang", json!({"label": "waiting"}));
    for (fault, cause) in [
        ("plugin:loop", "deadline"),
        ("plugin:hoard", "memory limit"),
        ("plugin:trap", "trapped"),
        ("plugin:overreach", "outside its event"),
    ] {
        let faulty = client.begin_call("echo", json!({"text": fault}));
        assert_eq!(neighbour.text("echo", json!({"text": "meanwhile"})).await, "meanwhile");
        let response = faulty.response().await;
        let message = error(&response, PLUGIN_FAULT);
        for words in ["notes", "faulty-transport", cause, "mcpbay plugin disable"] {
            assert!(message.contains(words), "{message:?} lacks {words:?}");
        }
        assert_eq!(client.text("echo", json!({"text": "next"})).await, "next");
    }
    assert_eq!(client.json("whoami", json!({})).await, process);
    client.text("release", json!({"label": "waiting"})).await;
    text(&bystander.response().await);
}

#[tokio::test]
async fn a_trap_on_a_reply_fails_its_call_at_once() {
    let host = host_with_faulty_transport().await;
    let client = host.client("notes").connect(Wire::Http).await;
    error(&client.call("echo", json!({"text": "plugin:choke"})).await, PLUGIN_FAULT);
    assert_eq!(client.text("echo", json!({"text": "next"})).await, "next");
}

#[tokio::test]
async fn defaults_and_files_are_listed_alike_and_a_broken_file_is_named() {
    let host = host_with_faulty_transport().await;
    let listed = host.cli(&["plugin", "list", "--json"]).await;
    let listed: Vec<Value> = serde_json::from_str(&listed.success()).unwrap();
    let status =
        |name: &str| &listed.iter().find(|plugin| plugin["name"] == name).unwrap()["status"];
    assert_eq!([status("stdio-bridge"), status("faulty-transport")], ["enabled", "enabled"]);
    assert_eq!(status("broken"), "broken");
    assert!(host.output().contains("broken.wasm"));
}

#[tokio::test]
async fn the_host_has_no_stdio_transport_of_its_own() {
    let launch = Host::builder().servers(json!({"notes": fixture::stdio(&[])}));
    let host = launch.args(["--disable-plugin", "stdio-bridge"]).start().await;
    let client = host.client("notes").connect(Wire::Modern).await;
    let response = client.call("echo", json!({"text": "hello"})).await;
    assert!(error(&response, UNAVAILABLE).contains("--disable-plugin stdio-bridge"));
}
