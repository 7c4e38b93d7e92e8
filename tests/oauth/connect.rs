//! `mcpbay connect` as a stdio server.

use std::process::Command;

use mcpbay_tests::client::{MODERN, error, meta_key, request, result, text};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::{Background, free_port};
use mcpbay_tests::{Host, eventually, paths, tools};
use serde_json::{Value, json};

use crate::bridge::{Bridge, connect};
use crate::common::*;

fn script(path: &str) -> Command {
    let mut node = Command::new(tools::node());
    node.arg(tools::script_in(&tools::typescript_sdks(), path));
    node
}

/// Has the official clients of both eras try each feature of an official server through `connect`.
async fn check_sdks(server: &str, path: &str) {
    let mut server =
        Background::spawn(script(&format!("tests/fixtures/sdk/{server}-server.mjs")).arg("http"));
    let (url, home) = (server.first_line().await + path, Host::builder());
    for wire in ["Http", "Modern"] {
        let env = json!({"MCPBAY_DATA_DIR": home.data_dir(), "MCPBAY_CACHE_DIR": tools::root().join("plugin-cache")});
        let plan = json!({"wire": wire, "stdio": {"command": paths::mcpbay(), "args": ["connect", url], "env": env}});
        let output =
            Background::spawn(script("tests/fixtures/sdk/client.mjs").arg(plan.to_string()))
                .finish()
                .await;
        let expected = json!({
            "progress": [1, 2, 3],
            "cancelled": true,
            "updated": ["test://watched"],
            "elicited": "the user on colour",
            "sampled": "the model on weather",
        });
        assert_eq!(output.json(), expected, "{wire}");
    }
}

#[tokio::test]
async fn official_clients_of_both_eras_reach_a_legacy_server() {
    check_sdks("legacy", "/mcp").await;
}

#[tokio::test]
async fn official_clients_of_both_eras_reach_an_sse_server() {
    check_sdks("legacy", "/sse").await;
}

#[tokio::test]
async fn official_clients_of_both_eras_reach_a_modern_server() {
    check_sdks("modern", "/mcp").await;
}

#[tokio::test]
async fn the_handshake_and_the_roots_are_the_real_ones() {
    let (server, home) = (Remote::start(&[]), Host::builder());
    let mut bridge = Bridge::spawn(connect(&home, &server.url("/mcp"), &[]));
    assert_ne!(bridge.initialize().await["serverInfo"]["name"], "mcpbay");
    let call = bridge.begin("tools/call", json!({"name": "roots"})).await;
    let id = bridge.notification("roots/list").await["id"].clone();
    bridge
        .send(json!({"jsonrpc": "2.0", "id": id, "result": {"roots": [{"uri": "file:///notes"}]}}))
        .await;
    assert_mentions(text(&bridge.response(call).await), &["file:///notes"]);
    let handshakes = server.seen().iter().filter(|seen| seen.rpc_method == "initialize").count();
    assert_eq!(handshakes, 1);
}

#[tokio::test]
async fn headers_come_from_flags_files_and_variables() {
    let server = Remote::start(&[]);
    let home = Host::builder().env("TOKEN", "Bearer sesame-1");
    std::fs::write(home.dir().join("headers"), "\u{feff}# mine\r\nX-Team: blue\r\n\r\n").unwrap();
    let flags = ["--header", "Authorization:${TOKEN}", "--header-file", "headers"];
    Bridge::start(&home, &server.url("/mcp"), &flags).await.assert_works().await;
    for seen in server.seen() {
        assert_eq!(
            (seen.header("authorization"), seen.header("x-team")),
            (Some("Bearer sesame-1"), Some("blue"))
        );
    }
}

#[tokio::test]
async fn it_reaches_a_host_with_a_key_from_the_environment() {
    let host = Host::serving(json!({"notes": mcpbay_tests::fixture::stdio(&[])})).await;
    let home = Host::builder()
        .env("MCPBAY_HEADER", format!("Authorization: Bearer {}", host.client_key()));
    Bridge::start(&home, &host.mcp_url("notes"), &[]).await.assert_works().await;
}

#[tokio::test]
async fn the_transport_and_protocol_flags_are_obeyed() {
    let (server, home) = (Remote::start(&["--transport", "sse"]), Host::builder());
    let check = async |flags: &[&str]| {
        Background::spawn(connect(&home, &server.url("/mcp"), flags).arg("--check")).finish().await
    };
    check(&["--transport", "sse-only", "--protocol", "legacy"]).await.success();
    assert_eq!(server.seen()[0].method, "GET");
    assert!(server.seen().iter().all(|seen| seen.rpc_method != "server/discover"));
    check(&[]).await.success();
    check(&["--transport", "http-only"]).await.failure();
}

#[tokio::test]
async fn ignored_tools_are_neither_listed_nor_called() {
    let (server, home) = (Remote::start(&[]), Host::builder());
    let mut bridge = Bridge::start(
        &home,
        &server.url("/mcp"),
        &["--ignore-tool", "HANG*", "--ignore-tool", "count"],
    )
    .await;
    bridge.assert_works().await;
    let names = bridge.tool_names().await;
    assert!(
        names.contains(&"echo".into())
            && !names.iter().any(|name| name.starts_with("hang") || name == "count")
    );
    error(&bridge.request("tools/call", json!({"name": "count"})).await, -31005);
    bridge.write(br#"{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{"name":"echo","name":"c\u006funt"}}"#).await;
    bridge.write(b"\n").await;
    assert!(bridge.response(77).await.get("error").is_some());
    assert_eq!(server.seen().iter().filter(|seen| seen.rpc_method == "tools/call").count(), 1);
}

#[tokio::test]
async fn a_server_that_is_down_at_first_or_later_is_picked_up() {
    let (address, home) = (format!("127.0.0.1:{}", free_port()), Host::builder());
    let url = format!("http://{address}/mcp");
    let mut hasty = Bridge::spawn(connect(&home, &url, &["--fail-fast"]));
    assert!(!hasty.exit().await.success());
    assert_mentions(hasty.stderr(), &["cannot be reached"]);

    let mut bridge = Bridge::start(&home, &url, &[]).await;
    assert_eq!(bridge.tool_names().await, [""; 0]);
    assert_mentions(error(&bridge.echo().await, UNAVAILABLE), &["cannot be reached"]);
    let server = Remote::start(&["--listen", &address]);
    bridge.notification("notifications/tools/list_changed").await;
    bridge.assert_works().await;

    drop(server);
    error(&bridge.echo().await, UNAVAILABLE);
    let _server = Remote::start(&["--listen", &address]);
    eventually("calls work again", async || bridge.echo().await.get("result").is_some()).await;
}

#[tokio::test]
async fn a_call_times_out_or_is_cancelled() {
    let (server, home) = (Remote::start(&[]), Host::builder());
    let hang = |label: &str| json!({"name": "hang", "arguments": {"label": label}});
    let mut bridge = Bridge::start(&home, &server.url("/mcp"), &[]).await;
    let id = bridge.begin("tools/call", hang("first")).await;
    eventually("the call runs", async || server.journal()["waiting"] == json!(["first"])).await;
    bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})).await;
    eventually("it is cancelled", async || server.journal()["cancelled"] == json!(["first"])).await;
    bridge.assert_works().await;
    assert!(bridge.messages().iter().all(|message| message["id"] != id));

    let mut impatient = Bridge::start(&home, &server.url("/mcp"), &["--call-timeout", "0.5"]).await;
    error(&impatient.request("tools/call", hang("second")).await, -31001);
}

#[tokio::test]
async fn input_is_read_as_it_is_really_written() {
    let (server, home) = (Remote::start(&[]), Host::builder());
    let mut bridge = Bridge::spawn(connect(&home, &server.url("/mcp"), &[]));
    error(&bridge.request("tools/list", json!({})).await, -32600);
    let future = json!({"_meta": {meta_key("protocolVersion"): "2099-01-01", meta_key("clientCapabilities"): {}}});
    assert_eq!(
        bridge.request("server/discover", future).await["error"]["data"]["supported"],
        json!([MODERN])
    );
    bridge.initialize().await;

    bridge.write(b"\r\n{not json\n").await;
    error(&bridge.message(|message| message.get("id") == Some(&Value::Null)).await, -32700);
    bridge.send(json!([request(50, "ping", json!({})), request(51, "ping", json!({}))])).await;
    assert_eq!(bridge.message(Value::is_array).await.as_array().unwrap().len(), 2);
    bridge.write(&vec![b' '; 65 << 20]).await;
    bridge.send(request(52, "ping", json!({}))).await;
    assert_mentions(
        bridge.message(|message| message["error"]["code"] == -31004).await,
        &["64 MiB"],
    );
    let large = "é".repeat(2_000_000);
    assert_eq!(
        text(
            &bridge
                .request("tools/call", json!({"name": "echo", "arguments": {"text": large}}))
                .await
        ),
        large
    );

    // As from a pipe: the input ends without a line break, and before the answer has come.
    let last = request(
        60,
        "tools/call",
        json!({"name": "echo", "arguments": {"text": "last", "delayMs": 300}}),
    );
    bridge.write(last.to_string().as_bytes()).await;
    assert!(bridge.close_input().await.success());
    assert_eq!(result(&bridge.response(60).await)["content"][0]["text"], "last");
    assert!(server.seen().iter().any(|seen| seen.method == "DELETE"), "the session is ended");
}

#[tokio::test]
async fn a_hosts_own_call_for_a_login_is_passed_on() {
    let provider = crate::provider::Provider::start().await;
    let host = host_for(&provider, json!({})).await;
    let (home, key) = (Host::builder(), format!("Authorization: Bearer {}", host.client_key()));
    let mut bridge =
        Bridge::spawn(connect(&home, &host.mcp_url("notes"), &["--header", &key, "--check"]));
    assert!(!bridge.exit().await.success());
    assert_mentions(bridge.stderr(), &["mcpbay server authorize notes"]);

    let mut bridge =
        Bridge::spawn(connect(&home, &host.mcp_url("notes"), &["--header", &key])).modern();
    log_in(&host).await;
    eventually("calls work", async || bridge.echo().await.get("result").is_some()).await;
    host.cli(&["server", "logout", "notes"]).await.success();
    assert_mentions(error(&bridge.echo().await, NEEDS_LOGIN), &["mcpbay server authorize notes"]);
    assert!(bridge.login_urls().is_empty());
}

#[tokio::test]
async fn bad_arguments_are_explained() {
    let (server, home) = (Remote::start(&[]), Host::builder());
    let url = server.url("/mcp");
    let cases: [(&str, &[&str], &str); 9] = [
        (&url.replace("127.0.0.1", "0.0.0.0"), &[], "--allow-http"),
        ("example/mcp", &[], "is not a URL"),
        (&url.replace("http", "ftp"), &[], "scheme `ftp`"),
        (&url, &["--header", "sesame-1"], "Name: value"),
        (&url, &["--header", "A: ${NOT_SET_ANYWHERE}"], "NOT_SET_ANYWHERE"),
        (&url, &["--static-oauth-client-info", "{client_secret: sesame-1}"], "is not JSON"),
        (&url, &["--static-oauth-client-info", "@missing.json"], "missing.json"),
        (&url, &["--set", "oauth.isuer=x"], "isuer"),
        (&url, &["--set", "allowHttp=sesame-1"], "does not fit"),
    ];
    for (url, flags, expected) in cases {
        let said = Background::spawn(&mut connect(&home, url, flags)).finish().await.failure();
        assert!(said.contains(expected) && !said.contains("sesame-1"), "{flags:?}: {said}");
    }
    assert!(server.seen().is_empty());
}
