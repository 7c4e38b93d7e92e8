//! Stored secrets, references to them, and where secrets must never show.

use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Host, eventually};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn only_the_server_that_lacks_a_secret_waits_for_it() {
    let needy = fixture::with(fixture::stdio(&[]), json!({"env": {"KEY": "${NOTES_KEY}"}}));
    let host = Host::serving(json!({"needy": needy, "other": fixture::stdio(&[])})).await;
    let server = host.server("needy").await;
    assert_says(&server["error"], &["mcpbay secret set NOTES_KEY"]);
    assert_eq!(server["missingSecrets"], json!(["NOTES_KEY"]));
    let listed = cli(&host, "secret list --json").await.json();
    assert_eq!(listed, json!([{"name": "NOTES_KEY", "isSet": false, "usedBy": ["needy"]}]));
    let other = connect(&host, "other").await;
    let before = instance(&other).await;

    cli_with_input(&host, "secret set NOTES_KEY", "\u{feff}first é\r\n").await.success();
    let client = connect(&host, "needy").await;
    assert_eq!(variable(&client, "KEY").await, "first é");
    cli_with_input(&host, "secret set NOTES_KEY", "second\nline\n").await.success();
    assert_eq!(variable(&client, "KEY").await, "second\nline");

    cli(&host, "secret remove NOTES_KEY").await.success();
    host.wait_for_status("needy", "failed").await;
    assert_eq!(instance(&other).await, before);
}

#[tokio::test]
async fn only_served_files_read_the_environment_and_never_the_hosts_own_keys() {
    let with = |value: &str| fixture::with(fixture::stdio(&[]), json!({"env": {"A": value}}));
    let servers = json!({"file": with("${OUTER}/${ABSENT:-x}/$${OUTER}"), "nosy": with("${MCPBAY_DATA_DIR}")});
    let host = Host::builder().servers(servers).env("OUTER", "inherited").start().await;
    let client = connect(&host, "file").await;
    assert_eq!(variable(&client, "A").await, "inherited/x/${OUTER}");
    assert_says(&host.server("nosy").await["error"], &["host's own variables"]);
    let stored = add(&host, definition("stored", &[], json!({"env": {"A": "${OUTER}"}}))).await;
    assert_eq!(stored["missingSecrets"], json!(["OUTER"]));

    cli_with_input(&host, "secret set OUTER", "stored").await.success();
    assert_eq!(variable(&client, "A").await, "stored/x/${OUTER}");
}

#[tokio::test]
async fn a_secret_on_the_command_line_or_an_empty_one_is_refused() {
    let host = Host::builder().start().await;
    for line in ["secret set A hunter22", "secret set A=hunter22", "secret set A --hunter22"] {
        let message = cli(&host, line).await.failure();
        assert_says(&message, &["pipe it in"]);
        assert_omits(message, "hunter22");
    }
    assert_says(cli_with_input(&host, "secret set A", "\n").await.failure(), &["empty"]);
    assert_says(cli_with_input(&host, "secret set a-b", "x").await.failure(), &["letters"]);
    assert_says(cli(&host, "secret remove A").await.failure(), &["no secret `A`"]);
}

#[tokio::test]
async fn no_secret_shows_in_a_reply_a_log_or_the_data_folder() {
    let remote = Remote::start(&[]);
    let mut host = Host::builder().args(["--log-level", "debug"]).start().await;
    cli_with_input(&host, "secret set KEY", "hunter22-stored").await.success();
    let env = json!({"A": "hunter22-\"env\"", "B": "${KEY}"});
    let mut shown = add(
        &host,
        definition("local", &["--tag", "db://me:hunter22%2Furl@db"], json!({"env": env})),
    )
    .await
    .to_string();
    let url = remote.url("/mcp?key=hunter22-query").replace("://", "://me:hunter22-password@");
    let headers = json!({"X-Key": "Bearer hunter22-header"});
    let far = json!({"name": "far", "kind": "remote", "transport": "streamable-http", "url": url, "headers": headers});
    shown += &add(&host, far).await.to_string();
    let broken = definition("broken", &["--exit-at-start", "bad key ${KEY}"], json!({}));
    shown += &add(&host, broken).await.to_string();

    let leak = r#"hunter22-"env" hunter22-\"env\" hunter22-stored hunter22/url end"#;
    connect(&host, "local").await.text("stderr", json!({"text": leak})).await;
    eventually("it is logged", async || host.server_logs("local").await.contains(" end")).await;
    drop(remote);
    shown += &cli(&host, "server restart far").await.failure();
    for line in ["server list", "server list --json", "secret list", "export"] {
        shown += &cli(&host, line).await.success();
    }
    for id in ["local", "far", "broken"] {
        shown += &cli(&host, &format!("server show {id}")).await.success();
        shown += &host.server_logs(id).await;
    }
    host.stop().await;
    assert_says(&shown, &[MASK, "${KEY}", "bad key [hidden]"]);
    assert_omits(shown + &host.output(), "hunter22");
    for content in files_below(&host.data_dir(), "") {
        assert!(!String::from_utf8_lossy(&content).contains("hunter22"));
    }
}

#[tokio::test]
async fn secrets_that_are_sent_back_masked_are_kept() {
    let remote = Remote::start(&["--require-header", "x-key: hunter22"]);
    let host = Host::builder().start().await;
    let line = format!("server add far --url {} --header X-Key:hunter22", remote.url("/a?key=k1"));
    cli(&host, &line).await.success();

    let mut definition = host.server("far").await["definition"].take();
    assert_eq!(definition["headers"]["X-Key"], MASK);
    definition["url"] = definition["url"].as_str().unwrap().replace("/a?", "/b?n=1&").into();
    let (status, server) =
        ask(&host, Method::PUT, "/servers/far", json!({"definition": definition})).await;
    assert_eq!((status, &server["status"]), (200, &json!("running")), "{server}");
    connect(&host, "far").await.text("echo", json!({})).await;
    let call = remote.seen().into_iter().rfind(|seen| seen.rpc_method == "tools/call").unwrap();
    assert_eq!(call.target, "/b?n=1&key=k1");
}
