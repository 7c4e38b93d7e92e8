//! Mocks of real providers, each as its users have reported it.

use mcpbay_tests::client::error;
use mcpbay_tests::fixture::Remote;
use serde_json::{Value, json};

use crate::common::*;
use crate::provider::{Provider, reply};

fn app() -> Value {
    json!({"oauth": {"client_id": "app", "client_secret": "sesame-1"}})
}

/// Logs in, and calls with the first token and with two refreshed ones.
async fn check(provider: &Provider, settings: Value) {
    let (_host, client) = logged_in(provider, settings).await;
    assert_works(&client).await;
    for _ in 0..2 {
        provider.end_access_tokens();
        assert_works(&client).await;
    }
    assert_eq!((provider.refreshes().len(), provider.state().reuses), (2, 0));
    provider.end_all_tokens();
    error(&echo(&client).await, NEEDS_LOGIN);
}

#[tokio::test]
async fn github_has_no_registration_and_its_metadata_urls_have_paths() {
    let provider = Provider::start().await;
    {
        let (mut state, issuer) = (provider.state(), format!("{}/login/oauth", provider.url));
        state.resource_metadata_url =
            provider.server.url("/.well-known/oauth-protected-resource/x/mcp/");
        state.resource_metadata["authorization_servers"] = json!([issuer]);
        state.metadata_path += "/login/oauth";
        state.metadata["issuer"] = json!(issuer);
        state.metadata["registration_endpoint"].take();
        state.reshape = Some(Box::new(|status, tokens| match status {
            200 => reply(200, &tokens),
            _ => reply(200, &json!({"error": "bad_refresh_token"})),
        }));
    }
    let host = host_for(&provider, json!({})).await;
    let redirect_uri = format!("{}/mcp-oauth/callback", host.url);
    assert_mentions(
        refusal(&host).await,
        &["oauth.client_id", "oauth.client_secret", &redirect_uri],
    );
    check(&provider, app()).await;
}

#[tokio::test]
async fn atlassian_names_another_issuer_which_has_to_be_pinned() {
    let provider = Provider::start().await;
    let issuer = provider.take_another_name();
    for settings in [json!({}), json!({"oauth": {"issuer": "https://other.example"}})] {
        let host = host_for(&provider, settings).await;
        assert_mentions(refusal(&host).await, &["oauth.issuer", &issuer]);
        assert_eq!(login(&host).await["state"], "error");
    }
    assert!(provider.asked("/register").is_empty());
    check(&provider, json!({"oauth": {"issuer": issuer}})).await;
}

#[tokio::test]
async fn entra_has_only_openid_discovery_and_rejects_resource() {
    let provider = Provider::start().await;
    {
        let (mut state, issuer) = (provider.state(), format!("{}/tenant/v2.0", provider.url));
        state.resource_metadata["authorization_servers"] = json!([issuer]);
        state.metadata_path = "/tenant/v2.0/.well-known/openid-configuration".into();
        state.metadata["issuer"] = json!(issuer);
        state.metadata["cloud_instance_name"] = json!("microsoftonline.com");
        state.metadata["scopes_supported"] = json!(["openid", "offline_access"]);
        state.metadata["registration_endpoint"].take();
        state.metadata["code_challenge_methods_supported"].take();
    }
    reject_resource(&provider);
    assert_mentions(refusal(&host_for(&provider, json!({})).await).await, &["oauth.client_id"]);
    check(&provider, app()).await;
    let asked = &provider.asked("/authorize")[0].params;
    assert_eq!((asked["scope"].as_str(), asked.get("prompt")), ("read offline_access", None));
}

#[tokio::test]
async fn any_other_provider_that_rejects_resource_can_be_spared_it() {
    let provider = Provider::start().await;
    reject_resource(&provider);
    check(&provider, json!({"oauth": {"resource": false}})).await;
}

fn reject_resource(provider: &Provider) {
    provider.state().answer = Some(Box::new(|asked| {
        asked
            .params
            .contains_key("resource")
            .then(|| reply(400, &json!({"error": "invalid_target"})))
    }));
}

#[tokio::test]
async fn notion_and_linear_rotate_refresh_tokens_and_notion_leaves_its_stream_open() {
    check(&Provider::protecting(Remote::start(&["--leave-open"])).await, json!({})).await;
}

#[tokio::test]
async fn slack_has_user_scope_a_nested_token_and_errors_with_status_200() {
    let provider = Provider::start().await;
    {
        let mut state = provider.state();
        state.resource_metadata["scopes_supported"] = json!(["chat:write", "search:read"]);
        state.metadata["token_endpoint"] = json!(format!("{}/api/oauth.v2.access", provider.url));
        state.reshape = Some(Box::new(|status, mut tokens| {
            tokens["token_type"] = json!("user");
            match status {
                200 => reply(200, &json!({"ok": true, "authed_user": tokens})),
                _ => reply(200, &json!({"ok": false, "error": "invalid_refresh_token"})),
            }
        }));
    }
    let mut settings = app();
    settings["oauth"]["issuer"] = json!(provider.take_another_name());
    check(&provider, settings).await;
    let asked = &provider.asked("/authorize")[0].params;
    assert_eq!(
        (asked["user_scope"].as_str(), asked.get("scope")),
        ("chat:write,search:read", None)
    );
}

#[tokio::test]
async fn cloudflare_wants_the_grants_own_resource_on_a_refresh() {
    let provider = Provider::start().await;
    let origin = provider.server.url("/");
    provider.state().resource_metadata["resource"] = json!(origin);
    check(&provider, json!({})).await;
    assert!(provider.refreshes().iter().all(|asked| asked.params["resource"] == origin));
}

#[tokio::test]
async fn figma_advertises_registration_and_forbids_it() {
    let provider = Provider::start().await;
    provider.state().answer = Some(Box::new(|asked| {
        let forbidden = http::Response::builder().status(403).body("Forbidden".into());
        (asked.path == "/register").then(|| forbidden.unwrap())
    }));
    assert_mentions(
        refusal(&host_for(&provider, json!({})).await).await,
        &["403", "oauth.client_id"],
    );
    check(&provider, app()).await;
    assert_eq!(provider.asked("/register")[0].json["application_type"], "native");
}
