//! Auth plugins other than the default, and life without the default.

use std::fs;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, Wire, eventually, paths};
use serde_json::{Value, json};

use crate::common::*;
use crate::provider::{Provider, reply};

async fn host_with_vendor_plugin(entry: Value) -> Host {
    let launch = Host::builder().servers(json!({"notes": entry}));
    let folder = launch.data_dir().join("plugins");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(paths::test_plugin("vendor-auth"), folder.join("vendor-auth.wasm")).unwrap();
    launch.start().await
}

#[tokio::test]
async fn a_plugin_trades_a_signed_jwt_for_headers_that_expire() {
    let (vendor, server) = (Provider::start().await, Remote::start(&[]));
    let sessions = Arc::new(Mutex::new(Vec::<String>::new()));
    let (issued, known) = (sessions.clone(), sessions.clone());
    vendor.state().answer = Some(Box::new(move |_| {
        let mut issued = issued.lock().unwrap();
        issued.push(unique_word());
        let seconds = if issued.len() == 1 { 1 } else { 3600 };
        Some(reply(200, &json!({"session": issued.last(), "seconds": seconds})))
    }));
    server.intercept(move |seen| {
        let is_known =
            known.lock().unwrap().iter().any(|session| seen.header("x-session") == Some(session));
        (!is_known).then(|| reply(401, &json!({})))
    });
    let host = host_with_vendor_plugin(json!({
        "url": server.url("/mcp"),
        "auth": {"plugin": "vendor-auth", "settings": {"exchange": vendor.url.clone() + "/session", "account": "sales"}},
        "signingKey": {"pem": rcgen::KeyPair::generate().unwrap().serialize_pem(), "keyId": "first"},
    }))
    .await;
    assert!(server.seen()[0].header("x-session").is_some(), "no 401 was needed");
    eventually("the session is renewed", async || vendor.asked("/session").len() == 2).await;
    let client = host.client("notes").connect(Wire::Http).await;
    eventually("the new session is used", async || {
        assert_works(&client).await;
        let new = sessions.lock().unwrap()[1].clone();
        server.seen().iter().any(|seen| seen.header("x-session") == Some(&new))
    })
    .await;
    sessions.lock().unwrap().fill("ended".into());
    assert_works(&client).await;
    assert_eq!(vendor.asked("/session").len(), 3);
    assert_eq!(login(&host).await["state"], "authorized");

    let jwt = vendor.asked("/session")[0].json["jwt"].as_str().unwrap().to_owned();
    let part = |index| -> Value {
        serde_json::from_slice(
            &BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(index).unwrap()).unwrap(),
        )
        .unwrap()
    };
    assert_eq!(
        (part(0), part(1)),
        (json!({"typ": "JWT", "alg": "ES384", "kid": "first"}), json!({"sub": "sales"}))
    );
}

#[tokio::test]
async fn a_plugins_hooks_adapt_to_a_provider_while_the_default_does_the_rest() {
    let provider = Provider::start().await;
    provider.state().reshape =
        Some(Box::new(|status, tokens| reply(status, &json!({"data": tokens}))));
    let plain = host_for(&provider, json!({})).await;
    let (_, page) = visit(&consent(&begin(&plain).await).await).await;
    assert_mentions(&page, &["no token in the standard form", "auth plugin"]);
    assert_no_token(&provider, &(page + &plain.output()));

    let host = host_with_vendor_plugin(
        json!({"url": provider.mcp_url(), "auth": {"plugin": "vendor-auth"}}),
    )
    .await;
    log_in(&host).await;
    provider.end_access_tokens();
    assert_works(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(provider.refreshes()[0].headers["x-vendor-version"], "2");
}

#[tokio::test]
async fn a_plugin_that_is_missing_broken_or_turned_off_is_named() {
    let provider = Provider::start().await;
    let error = async |host: Host| host.server("notes").await["error"].clone();
    let missing = host_for(&provider, json!({"auth": {"plugin": "vendor-auth"}})).await;
    assert_mentions(error(missing).await, &["auth plugin `vendor-auth`"]);

    let auth = json!({"plugin": "vendor-auth", "settings": {"trap": true}});
    let broken = host_with_vendor_plugin(json!({"url": provider.mcp_url(), "auth": auth})).await;
    assert_mentions(error(broken).await, &["`vendor-auth` trapped"]);

    let launch = Host::builder().servers(json!({"notes": {"url": provider.mcp_url()}}));
    let without = launch.args(["--disable-plugin", "oauth-discovery"]).start().await;
    assert_mentions(error(without).await, &["--disable-plugin oauth-discovery"]);
    assert!(provider.server.seen().iter().all(|seen| !seen.target.contains("well-known")));
}

#[tokio::test]
async fn a_grant_or_a_secret_that_a_plugin_lacked_is_tried_at_once() {
    let server = Remote::start(&[]);
    server.intercept(|seen| {
        (seen.header("authorization") != Some("Bearer sesame")).then(|| reply(401, &json!({})))
    });
    let auth = json!({"plugin": "vendor-auth", "settings": {"fromSecret": true}});
    let host = host_with_vendor_plugin(json!({"url": server.url("/mcp"), "auth": auth})).await;
    let says = async |words: &str| host.server("notes").await["error"].to_string().contains(words);
    assert!(says("not granted").await);
    host.cli(&["plugin", "grant", "vendor-auth", "--all"]).await.success();
    eventually("the secret is missed", async || says("secret set").await).await;
    let setting =
        host.api(reqwest::Method::PUT, "/secrets/VENDOR_KEY").json(&json!({"value": "sesame"}));
    let secret: Value = setting.send().await.unwrap().json().await.unwrap();
    assert_eq!(secret["usedBy"], json!(["plugin vendor-auth"]));
    host.wait_for_status("notes", "running").await;
}
