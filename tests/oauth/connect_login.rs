//! Logging in through `mcpbay connect`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use mcpbay_tests::client::{error, meta_key, result, text};
use mcpbay_tests::host::Launch;
use mcpbay_tests::process::{Background, Output, free_port};
use mcpbay_tests::{Host, eventually};
use serde_json::json;

use crate::bridge::{Bridge, connect};
use crate::common::*;
use crate::provider::{Provider, bearer};

/// Logs in with `--check`. Returns the login's URL and the command's output.
async fn check(home: &Launch, provider: &Provider, flags: &[&str]) -> (String, Output) {
    let mut command = Background::spawn(connect(home, &provider.mcp_url(), flags).arg("--check"));
    let url = |stderr: String| {
        stderr
            .split_inclusive('\n')
            .find(|line| line.starts_with("http") && line.ends_with('\n'))
            .map(String::from)
    };
    eventually("a login begins", async || url(command.stderr()).is_some()).await;
    let url = url(command.stderr()).unwrap().trim().to_owned();
    complete(&url).await;
    (url, command.finish().await)
}

#[tokio::test]
async fn one_login_in_the_browser_lasts_until_logout() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let (browser, opened) = (home.dir().join("browser"), home.dir().join("browser.opened"));
    fs::write(&browser, "#!/bin/sh\necho noise\necho \"$1\" > \"$0.opened\"\n").unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();
    let flags = ["--debug", "--header", "X-Api-Key: sesame-1"];
    let mut command = connect(&home, &provider.mcp_url(), &flags);
    command.env("BROWSER", &browser);

    let mut bridge = Bridge::spawn(command).modern();
    let call = bridge.begin_echo().await;
    let url = bridge.login_url(0).await;
    let is_opened = async || fs::read_to_string(&opened).is_ok_and(|text| text.trim() == url);
    eventually("the browser is opened", is_opened).await;
    let redirect_uri = &params(&url)["redirect_uri"];
    assert!(
        redirect_uri.starts_with("http://127.0.0.1:") && redirect_uri.ends_with("/oauth/callback")
    );
    assert_eq!(visit(&redirect_uri.replace("oauth/callback", "favicon.ico")).await.0, 404);
    assert_eq!(visit(&format!("{redirect_uri}?state=wrong&code=x")).await.0, 400);
    complete(&url).await;
    assert_eq!(text(&bridge.response(call).await), "hello");
    assert!(bridge.close_input().await.success());

    provider.end_access_tokens();
    let mut again = Bridge::start(&home, &provider.mcp_url(), &flags).await;
    again.assert_works().await;
    assert!(again.login_urls().is_empty());

    let folder =
        fs::read_dir(home.data_dir().join("connect")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);
    assert_mentions(
        fs::read_to_string(folder.join("debug.log")).unwrap(),
        &["refreshed", "tools/call"],
    );
    let written = contents(&home.data_dir()) + &bridge.stderr() + &again.stderr();
    assert_no_token(&provider, &written);
    assert!(!written.contains("sesame-1") && !written.contains("hello"));
    assert!(!home.data_dir().join("db").exists());

    let log_out =
        Background::spawn(&mut connect(&home, &provider.mcp_url(), &["--logout"])).finish().await;
    assert_mentions(log_out.success(), &["revoked"]);
    assert_eq!(provider.live_tokens(), 0);
    again.close_input().await;
    let (second_url, output) = check(&home, &provider, &flags).await;
    assert_eq!(&params(&second_url)["redirect_uri"], redirect_uri, "the port is stable");
    assert_mentions(output.success(), &["tools", "logged in"]);
}

#[tokio::test]
async fn a_slow_login_does_not_hold_up_a_legacy_handshake() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let mut bridge = Bridge::spawn(connect(&home, &provider.mcp_url(), &[]));
    assert_eq!(bridge.initialize().await["capabilities"]["tools"]["listChanged"], true);
    assert_eq!(result(&bridge.request("ping", json!({})).await), &json!({}));
    let call = bridge.begin_echo().await;
    assert_eq!(bridge.tool_names().await, [""; 0]);

    complete(&bridge.login_url(0).await).await;
    bridge.notification("notifications/tools/list_changed").await;
    assert!(bridge.tool_names().await.contains(&"echo".into()));
    assert_eq!(text(&bridge.response(call).await), "hello");
}

#[tokio::test]
async fn a_slow_login_does_not_hold_up_a_modern_client() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let mut bridge = Bridge::spawn(connect(&home, &provider.mcp_url(), &[])).modern();
    let discovered = bridge.request("server/discover", json!({})).await;
    assert_eq!(result(&discovered)["capabilities"]["tools"]["listChanged"], true);
    let listen = bridge
        .begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
        .await;
    bridge.notification("notifications/subscriptions/acknowledged").await;

    complete(&bridge.login_url(0).await).await;
    let change = bridge.notification("notifications/tools/list_changed").await;
    assert_eq!(change["params"]["_meta"][meta_key("subscriptionId")], listen);
    assert!(bridge.tool_names().await.contains(&"echo".into()));

    // The subscription goes on, now with the server behind it.
    let count = |bridge: &Bridge, end: &str| {
        let methods = bridge.messages().into_iter().map(|message| message["method"].to_string());
        methods.filter(|method| method.contains(end)).count()
    };
    eventually("the server's own change arrives", async || {
        let name = mcpbay_tests::process::unique_word();
        bridge
            .request("tools/call", json!({"name": "add_tool", "arguments": {"name": name}}))
            .await;
        count(&bridge, "tools/list_changed") > 1
    })
    .await;
    assert_eq!((count(&bridge, "acknowledged"), count(&bridge, "prompts")), (1, 0));
}

#[tokio::test]
async fn several_copies_share_one_login_and_one_refresh() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let url = provider.mcp_url();
    let mut copies = join_all([(); 5].map(|()| Bridge::start(&home, &url, &[]))).await;
    let urls = |copies: &[Bridge]| Vec::from_iter(copies.iter().flat_map(Bridge::login_urls));
    eventually("a login begins", async || !urls(&copies).is_empty()).await;
    complete(&urls(&copies)[0]).await;
    join_all(copies.iter_mut().map(Bridge::assert_works)).await;

    for round in 1..=3 {
        provider.end_access_tokens();
        join_all(copies.iter_mut().map(Bridge::assert_works)).await;
        assert_eq!((provider.refreshes().len(), provider.state().reuses), (round, 0));
    }
    assert_eq!((urls(&copies).len(), provider.asked("/register").len()), (1, 1));
}

#[tokio::test]
async fn a_copy_takes_over_the_login_of_one_that_was_killed_but_not_of_one_that_was_denied() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let spawn = || Bridge::spawn(connect(&home, &provider.mcp_url(), &[]));
    let waiting = async || {
        let copy = spawn();
        eventually("it waits", async || copy.stderr().contains("another copy")).await;
        copy
    };
    let first = spawn();
    first.login_url(0).await;
    let second = waiting().await;
    drop(first);
    let asked = params(&second.login_url(0).await);

    let third = waiting().await;
    visit(&format!("{}?state={}&error=access_denied", asked["redirect_uri"], asked["state"])).await;
    eventually("it gives up", async || third.stderr().contains("access_denied")).await;
    assert!(third.login_urls().is_empty());
}

#[tokio::test]
async fn a_call_waits_for_a_login_that_has_ended_or_lacks_a_scope() {
    let (provider, home) = (Provider::start().await, Host::builder());
    check(&home, &provider, &[]).await.1.success();
    let mut bridge = Bridge::start(&home, &provider.mcp_url(), &[]).await;
    provider.end_all_tokens();
    let calls = [bridge.begin_echo().await, bridge.begin_echo().await];
    complete(&bridge.login_url(0).await).await;
    for call in calls {
        assert_eq!(text(&bridge.response(call).await), "hello");
    }

    provider.state().needs.insert("tools/call", Some("write"));
    let call = bridge.begin_echo().await;
    let url = bridge.login_url(1).await;
    assert_eq!(params(&url)["scope"], "read write");
    complete(&url).await;
    assert_eq!(text(&bridge.response(call).await), "hello");
    assert_eq!(bridge.login_urls().len(), 2);
}

#[tokio::test]
async fn a_server_that_refuses_every_token_does_not_open_tabs_without_end() {
    let (provider, home) = (Provider::start().await, Host::builder());
    provider.state().refuses_all = true;
    let mut bridge = Bridge::spawn(connect(&home, &provider.mcp_url(), &[])).modern();
    let call = bridge.begin_echo().await;
    for index in 0..3 {
        complete(&bridge.login_url(index).await).await;
    }
    assert_mentions(error(&bridge.response(call).await, NEEDS_LOGIN), &["refused 3 new logins"]);
    error(&bridge.echo().await, NEEDS_LOGIN);
    assert_eq!(bridge.login_urls().len(), 3);
}

#[tokio::test]
async fn a_login_that_nobody_finishes_times_out_and_a_later_call_starts_another() {
    let (provider, home) = (Provider::start().await, Host::builder());
    let mut bridge =
        Bridge::spawn(connect(&home, &provider.mcp_url(), &["--auth-timeout", "0.2"])).modern();
    assert_mentions(error(&bridge.echo().await, NEEDS_LOGIN), &["--auth-timeout"]);
    bridge.login_url(0).await;
    let begun = bridge.login_urls().len();
    bridge.begin_echo().await;
    bridge.login_url(begun).await;
}

#[tokio::test]
async fn the_flags_of_mcp_remote_shape_the_login() {
    let (provider, home) = (Provider::start().await, Host::builder().env("APP_SECRET", "sesame-1"));
    let pin = format!("oauth.issuer={}", provider.take_another_name());
    let refusal =
        Background::spawn(&mut connect(&home, &provider.mcp_url(), &["--check"])).finish().await;
    assert_mentions(refusal.failure(), &["`oauth.issuer`", "--set"]);

    let file = "\u{feff}{\"client_id\": \"app\",\r\n\"client_secret\": \"${APP_SECRET}\"}\r\n";
    fs::write(home.dir().join("client.json"), file).unwrap();
    let port = free_port().to_string();
    let flags = [
        [&port, "--enable-proxy"],
        ["--host", "localhost"],
        ["--callback-path", "/back"],
        ["--static-oauth-client-info", "@client.json"],
        ["--static-oauth-client-metadata", r#"{ "scope": "read write" }"#],
        ["--resource", "https://tenant.example/"],
        ["--authorize-param", "audience=notes"],
        ["--set", &pin],
    ];
    let (url, output) = check(&home, &provider, flags.as_flattened()).await;
    output.success();
    let asked = params(&url);
    assert_eq!(asked["redirect_uri"], format!("http://localhost:{port}/back"));
    let values = ["client_id", "scope", "resource", "audience"].map(|name| asked[name].as_str());
    assert_eq!(values, ["app", "read write", "https://tenant.example/", "notes"]);
    assert_eq!(provider.asked("/token")[0].headers["authorization"], "Basic YXBwOnNlc2FtZS0x");
}

#[tokio::test]
async fn other_headers_have_another_login() {
    let (provider, home) = (Provider::start().await, Host::builder());
    check(&home, &provider, &["--header", "X-Tenant: blue"]).await.1.success();
    let (blue, seen) = (provider.state().issued[0].clone(), provider.server.seen().len());
    let metadata = r#"{"client_name": "Notes App"}"#;
    check(
        &home,
        &provider,
        &["--header", "X-Tenant: red", "--static-oauth-client-metadata", metadata],
    )
    .await
    .1
    .success();
    assert!(provider.server.seen()[seen..].iter().all(|seen| bearer(seen).as_ref() != Some(&blue)));
    assert_eq!(provider.asked("/register")[1].json["client_name"], "Notes App");
}
