//! A whole login in headless Chromium, against npm's `oidc-provider`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mcpbay_tests::client::error;
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::Background;
use mcpbay_tests::{Host, Wire, eventually, tools};
use serde_json::json;

use crate::common::*;

/// A little more than the provider's access tokens last.
const TOKEN_LIFETIME: Duration = Duration::from_secs(5);

fn script(name: &str) -> Command {
    let packages = tools::npm_set("tests/oauth/fixtures/oidc-provider");
    let mut node = Command::new(tools::node());
    node.arg(tools::script_in(&packages, Path::new("tests/oauth/fixtures").join(name)));
    node
}

#[tokio::test]
async fn a_person_logs_in_once_and_tokens_expire_unnoticed() {
    let chromium = tools::debian("chromium", &["chromium"]);
    let server = Remote::start(&[]);
    let mut provider = Background::spawn(script("provider.mjs").arg(server.url("")));
    let mut host = Host::serving(json!({"notes": {"url": provider.first_line().await}})).await;
    assert_eq!(host.server("notes").await["status"], "needs-authorization");

    let mut command = Background::spawn(host.command().args(["server", "authorize", "notes"]));
    let url = command.first_line().await;
    let page = Background::spawn(script("person.mjs").arg(chromium).arg(url)).finish().await;
    assert_mentions(page.success(), &["Logged in", "notes"]);
    command.finish().await.success();
    let client = host.client("notes").connect(Wire::Http).await;
    assert_works(&client).await;

    let refreshes = || provider.stdout().matches("granted refresh_token").count();
    eventually("the first token has been replaced twice", async || refreshes() >= 2).await;
    assert_works(&client).await;

    host.stop().await;
    tokio::time::sleep(TOKEN_LIFETIME).await;
    host.restart().await;
    let client = host.client("notes").connect(Wire::Modern).await;
    assert_works(&client).await;
    assert_eq!(provider.stdout().matches("granted authorization_code").count(), 1);
    assert!(!provider.stdout().contains("refused"));

    host.cli(&["server", "logout", "notes"]).await.success();
    assert_mentions(provider.stdout(), &["revoked"]);
    error(&echo(&client).await, NEEDS_LOGIN);
}
