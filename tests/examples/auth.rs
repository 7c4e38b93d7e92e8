//! The two auth plugins, against a provider that stands in for a vendor's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcpbay_tests::client::error;
use mcpbay_tests::{Client, Host, Wire, eventually, http};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;
use crate::provider::{Provider, reply};

async fn assert_works(client: &Client) {
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
}

async fn service_account(provider: &Provider) -> Host {
    let settings = json!({
        "tokenEndpoint": format!("{}/token", provider.url),
        "claims": {"iss": "reports", "sub": "reports@example.com"},
        "scope": "read write",
    });
    let entry = json!({
        "url": provider.mcp_url(),
        "auth": {"plugin": "jwt-bearer", "settings": settings},
        "signingKey": {"pem": rcgen::KeyPair::generate().unwrap().serialize_pem()},
    });
    with_plugins(&["jwt-bearer"]).servers(json!({"notes": entry})).start().await
}

#[tokio::test]
async fn jwt_bearer_trades_a_new_assertion_for_each_token() {
    let provider = Provider::start().await;
    // The first token is said to last a second, so the host must renew it unasked.
    let first = std::sync::Once::new();
    provider.state().reshape = Some(Box::new(move |status, mut tokens| {
        first.call_once(|| tokens["expires_in"] = "1".into());
        reply(status, &tokens)
    }));
    let host = service_account(&provider).await;
    eventually("the token is renewed", async || provider.asked("/token").len() >= 2).await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_works(&client).await;
    assert!(provider.server.seen()[0].header("authorization").is_some(), "no 401 was needed");
    provider.end_access_tokens();
    assert_works(&client).await;

    let asked = provider.asked("/token");
    let claims = |index: usize| -> Value {
        let payload = asked[index].params["assertion"].split('.').nth(1).unwrap();
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap()
    };
    assert_eq!(asked[0].params["grant_type"], "urn:ietf:params:oauth:grant-type:jwt-bearer");
    assert_eq!(asked[0].params["scope"], "read write");
    let (first, endpoint) = (claims(0), format!("{}/token", provider.url));
    assert_eq!(
        [&first["iss"], &first["sub"], &first["aud"]],
        ["reports", "reports@example.com", &endpoint]
    );
    assert_eq!(first["exp"], first["iat"].as_u64().unwrap() + 120);
    assert_ne!(first["jti"], claims(1)["jti"]);
}

#[tokio::test]
async fn jwt_bearer_says_why_it_was_refused() {
    let provider = Provider::start().await;
    provider.state().answer =
        Some(Box::new(|_| Some(reply(400, &json!({"error": "invalid_grant"})))));
    let host = service_account(&provider).await;
    assert_mentions(&host.server("notes").await["error"], &["400 (invalid_grant)", "`signingKey`"]);
}

#[tokio::test]
async fn token_reply_logs_in_refreshes_and_knows_when_a_login_has_ended() {
    let provider = Provider::start().await;
    provider.state().reshape = Some(Box::new(|status, tokens| {
        let data = json!({"accessToken": tokens["access_token"], "refreshToken": tokens["refresh_token"], "expireIn": 7200});
        reply(
            200,
            &if status == 200 { json!({"code": 0, "data": data}) } else { json!({"code": 20037}) },
        )
    }));
    let settings = json!({
        "accessToken": "/data/accessToken", "refreshToken": "/data/refreshToken",
        "expiresIn": "/data/expireIn", "error": "/code", "loginEnded": [20037],
    });
    let entry =
        json!({"url": provider.mcp_url(), "auth": {"plugin": "token-reply", "settings": settings}});
    let host = with_plugins(&["token-reply"]).servers(json!({"notes": entry})).start().await;

    let login = host.api(Method::POST, "/servers/notes/authorization").json(&json!({}));
    let login: Value = login.send().await.unwrap().json().await.unwrap();
    let consent = http().get(login["url"].as_str().unwrap()).send().await.unwrap();
    let callback = http().get(consent.headers()["location"].to_str().unwrap()).send().await;
    assert_mentions(callback.unwrap().text().await.unwrap(), &["Logged in"]);

    let client = host.client("notes").connect(Wire::Http).await;
    assert_works(&client).await;
    provider.end_access_tokens();
    assert_works(&client).await;
    assert_eq!(provider.refreshes().len(), 1);
    provider.end_all_tokens();
    assert_mentions(error(&client.call("echo", json!({})).await, -31003), &["authorize"]);
}
