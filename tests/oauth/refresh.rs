//! Keeping a login alive.

use futures_util::future::join_all;
use mcpbay_tests::client::{error, text};
use mcpbay_tests::process::Signal;
use mcpbay_tests::{Client, Wire, eventually};
use serde_json::json;

use crate::common::*;
use crate::provider::{Provider, bearer, reply};

/// Makes 100 calls, which all wait for the provider's answer to a refresh.
async fn call_while_refreshing(provider: &Provider, client: &Client) {
    let calls =
        Vec::from_iter((0..100).map(|n| client.begin_call("echo", json!({"text": n.to_string()}))));
    eventually("a refresh has begun", async || !provider.refreshes().is_empty()).await;
    // The host answers this itself, by when it has read most of the calls.
    client.result("ping", json!({})).await;
    provider.answers_tokens.send_replace(true);
    for (n, response) in join_all(calls.iter().map(|call| call.response())).await.iter().enumerate()
    {
        assert_eq!(text(response), n.to_string());
    }
    assert_eq!((provider.refreshes().len(), provider.state().reuses), (1, 0));
}

#[tokio::test]
async fn a_hundred_calls_that_get_401_cause_one_refresh() {
    let provider = Provider::start().await;
    let (_host, client) = logged_in(&provider, json!({})).await;
    provider.answers_tokens.send_replace(false);
    provider.end_access_tokens();
    call_while_refreshing(&provider, &client).await;
}

#[tokio::test]
async fn a_hundred_calls_on_a_token_past_its_time_cause_one_refresh() {
    let provider = Provider::start().await;
    let (host, client) = logged_in(&provider, json!({})).await;
    let url = begin(&host).await;
    provider.announce_short_lives(1, 5);
    let gate = provider.answers_tokens.clone();
    provider.state().answer = Some(Box::new(move |asked| {
        gate.send_replace(!asked.is_refresh());
        None
    }));
    complete(&url).await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    call_while_refreshing(&provider, &client).await;
    let newest = provider.state().issued.iter().nth_back(1).cloned();
    let mut calls = provider.server.seen().into_iter().filter(|it| it.rpc_method == "tools/call");
    assert!(calls.all(|call| bearer(&call) == newest), "the old token was not sent");
}

#[tokio::test]
async fn tokens_are_refreshed_with_no_call_to_prompt_it() {
    let provider = Provider::start().await;
    provider.announce_short_lives(2, 1);
    let (host, client) = logged_in(&provider, json!({})).await;
    eventually("there were two refreshes", async || provider.refreshes().len() >= 2).await;
    assert_works(&client).await;
    assert_eq!(login(&host).await["state"], "authorized");
    assert_eq!(provider.state().reuses, 0);
}

#[tokio::test]
async fn a_401_gets_one_refresh_and_one_retry() {
    let provider = Provider::start().await;
    let (host, client) = logged_in(&provider, json!({})).await;
    // Otherwise the request for its event stream might be the one to get the refresh.
    eventually("the session's stream is open", async || {
        provider.server.seen().iter().any(|seen| seen.method == "GET" && bearer(seen).is_some())
    })
    .await;
    assert_works(&client).await;
    provider.state().refuses_all = true;
    let calls =
        || provider.server.seen().iter().filter(|seen| seen.rpc_method == "tools/call").count();
    assert_mentions(error(&echo(&client).await, NEEDS_LOGIN), &["server authorize notes"]);
    assert_eq!((provider.refreshes().len(), calls()), (1, 1 + 2));
    error(&echo(&client).await, NEEDS_LOGIN);
    assert_eq!(provider.refreshes().len(), 1);
    assert_eq!(login(&host).await["state"], "expired");

    // The fault was the server's, and has cost nobody their login.
    provider.state().refuses_all = false;
    assert_works(&client).await;
}

#[tokio::test]
async fn a_passing_fault_of_the_provider_is_no_revocation() {
    let check = async |status: u16| {
        let provider = Provider::start().await;
        let (host, client) = logged_in(&provider, json!({})).await;
        provider.state().answer = Some(Box::new(move |asked| {
            asked.is_refresh().then(|| reply(status, &json!({"error": "try_later"})))
        }));
        provider.end_access_tokens();
        for response in join_all([(); 20].map(|()| echo(&client))).await {
            assert_mentions(error(&response, UNAVAILABLE), &["try_later"]);
        }
        assert!(provider.refreshes().len() < 10, "it backs off");
        provider.state().answer = None;
        eventually("calls work again", async || echo(&client).await.get("result").is_some()).await;
        assert_eq!(login(&host).await["state"], "authorized");
    };
    join_all([403, 429, 500, 503].map(check)).await;
}

#[tokio::test]
async fn a_revoked_grant_asks_for_a_new_login() {
    let provider = Provider::start().await;
    let (host, client) = logged_in(&provider, json!({})).await;
    provider.end_all_tokens();
    for _ in 0..3 {
        assert_mentions(error(&echo(&client).await, NEEDS_LOGIN), &["expired", "server authorize"]);
    }
    assert_eq!(provider.refreshes().len(), 1);
    wait_for_state(&host, "expired").await;
    host.wait_for_status("notes", "needs-authorization").await;
    log_in(&host).await;
    assert_works(&client).await;
}

#[tokio::test]
async fn a_rotated_token_is_on_disk_before_it_is_used() {
    let provider = Provider::start().await;
    let (mut host, client) = logged_in(&provider, json!({})).await;
    let old = provider.state().issued[0].clone();
    provider.end_access_tokens();
    let call = client.begin_call("hang", json!({"label": "held"}));
    let is_new = |seen| bearer(&seen).is_some_and(|token| token != old);
    eventually("the new token is used", async || provider.server.seen().into_iter().any(is_new))
        .await;
    host.kill().await;
    call.disconnect();

    provider.end_access_tokens();
    host.restart().await;
    assert_works(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(provider.state().reuses, 0);
}

#[tokio::test]
async fn a_refresh_outlasts_its_caller_and_a_shutdown() {
    let provider = Provider::start().await;
    let (mut host, _) = logged_in(&provider, json!({})).await;
    let client = host.client("notes").connect(Wire::Modern).await;
    provider.answers_tokens.send_replace(false);
    provider.end_access_tokens();
    let call = client.begin_call("echo", json!({"text": "lost"}));
    eventually("a refresh has begun", async || provider.refreshes().len() == 1).await;
    call.disconnect();
    host.process.signal(Signal::TERM);
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    provider.answers_tokens.send_replace(true);
    host.process.finish().await;

    host.restart().await;
    assert_works(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!((provider.refreshes().len(), provider.state().reuses), (1, 0));
}

#[tokio::test]
async fn client_credentials_need_no_person() {
    let provider = Provider::start().await;
    let oauth = json!({"grant_type": "client_credentials", "client_id": " app", "client_secret": "sesame-1\n", "scope": ""});
    let host = host_for(&provider, json!({"oauth": oauth})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    provider.end_all_tokens();
    assert_works(&client).await;
    let asked = provider.asked("/token");
    assert_eq!(asked.len(), 2);
    for asked in asked {
        assert_eq!(asked.params["grant_type"], "client_credentials");
        assert_eq!(asked.headers["authorization"], "Basic YXBwOnNlc2FtZS0x");
    }
}

#[tokio::test]
async fn a_token_that_the_server_quotes_in_an_error_is_masked() {
    let provider = Provider::start().await;
    let (_host, client) = logged_in(&provider, json!({})).await;
    provider.end_access_tokens();
    assert_works(&client).await;
    for status in [200, 400, 403] {
        let issued = provider.state().issued.clone();
        provider.server.intercept(move |_| {
            let error = json!({"code": 1, "message": issued.join(" "), "data": {"got": issued}});
            Some(reply(status, &json!({"jsonrpc": "2.0", "id": null, "error": error})))
        });
        let response = echo(&client).await.to_string();
        assert_mentions(&response, &["[hidden]"]);
        assert_no_token(&provider, &response);
    }
}
