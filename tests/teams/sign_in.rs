//! The official TypeScript client signs in through npm's `oidc-provider`, knowing only our URL.

use std::path::Path;
use std::process::Command;

use mcpbay_tests::process::Background;
use mcpbay_tests::tools;
use serde_json::json;

use crate::common::*;

fn script(packages: &Path, path: &str) -> Command {
    let mut node = Command::new(tools::node());
    node.arg(tools::script_in(packages, path));
    node
}

#[tokio::test]
async fn an_official_client_signs_in_by_itself_and_outlives_its_first_token() {
    let chromium = tools::debian("chromium", &["chromium"]);
    let packages = tools::npm_set("tests/oauth/fixtures/oidc-provider");
    let mut provider = Background::spawn(&mut script(&packages, "tests/teams/fixtures/issuer.mjs"));
    let host = notes(json!({"teams": ["research"]}))
        .args(["--oidc-issuer", &provider.first_line().await])
        .args(["--oidc-team", "research=lab", "--oidc-scope", "mcp"])
        .start()
        .await;

    let mut client = script(&tools::typescript_sdks(), "tests/teams/fixtures/client.mjs");
    let mut client = Background::spawn(client.arg(host.mcp_url("notes")));
    let mut person = script(&packages, "tests/oauth/fixtures/person.mjs");
    Background::spawn(person.arg(chromium).arg(client.first_line().await)).finish().await.success();

    assert_mentions(&client.finish().await.success(), &["count 1", "count 2"]);
    assert_mentions(&provider.stdout(), &["granted authorization_code", "granted refresh_token"]);
    let entries = columns(&host.api_json("/audit?kind=call").await, &["caller", "method"]);
    let entry = |method| json!(["research:tester", method]);
    assert_eq!(entries, json!(["tools/call", "tools/call", "initialize"].map(entry)));
}
