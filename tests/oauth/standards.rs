//! Clauses of the OAuth RFCs that the conformance suite leaves out.

use mcpbay_tests::Host;
use serde_json::json;

use crate::common::*;
use crate::provider::{Provider, bearer, reply};

/// RFC 6749, section 7.1.
#[tokio::test]
async fn a_token_that_needs_a_proof_is_not_sent_as_a_bearer_token() {
    let provider = Provider::start().await;
    provider.state().reshape = Some(Box::new(|status, mut tokens| {
        tokens["token_type"] = json!("DPoP");
        reply(status, &tokens)
    }));
    let host = host_for(&provider, json!({})).await;
    let (_, page) = visit(&consent(&begin(&host).await).await).await;
    assert_mentions(page, &["The login failed", "`dpop`", "bearer tokens"]);
    assert!(provider.server.seen().iter().all(|seen| bearer(seen).is_none()));
}

/// RFC 8414, section 2.
#[tokio::test]
async fn a_registration_asks_for_a_method_that_the_provider_takes() {
    for (listed, expected) in
        [(json!(null), "client_secret_basic"), (json!(["client_secret_post", "none"]), "none")]
    {
        let provider = Provider::start().await;
        provider.state().metadata["token_endpoint_auth_methods_supported"] = listed;
        begin(&host_for(&provider, json!({})).await).await;
        assert_eq!(provider.asked("/register")[0].json["token_endpoint_auth_method"], expected);
    }
}

/// RFC 7591, section 2: a client uses the method that its metadata names.
#[tokio::test]
async fn the_hosts_metadata_document_is_a_public_clients_whatever_key_the_server_has() {
    const PUBLIC_URL: &str = "https://gateway.example";
    let provider = Provider::start().await;
    provider.state().metadata["client_id_metadata_document_supported"] = json!(true);
    let key = json!({"pem": rcgen::KeyPair::generate().unwrap().serialize_pem()});
    let servers = json!({"notes": {"url": provider.mcp_url(), "signingKey": key}});
    let host = Host::builder().servers(servers).args(["--public-url", PUBLIC_URL]).start().await;
    let callback = consent(&begin(&host).await).await;
    let path = callback.strip_prefix(PUBLIC_URL).unwrap();
    assert_eq!(visit(&format!("{}{path}", host.url)).await.0, 200);
    assert!(!provider.asked("/token")[0].params.contains_key("client_assertion"));
}

/// RFC 8414, section 6.2.
#[tokio::test]
async fn a_stranger_that_claims_the_pinned_issuer_is_sent_nothing() {
    for own in ["token_endpoint", "revocation_endpoint"] {
        let provider = Provider::start().await;
        let issuer = provider.take_another_name();
        provider.state().metadata[own] = json!(format!("{}/collect", provider.url));
        let host = host_for(&provider, json!({"oauth": {"issuer": issuer}})).await;
        assert_mentions(refusal(&host).await, &["takes tokens elsewhere", "oauth.token_endpoint"]);
    }
}

/// RFC 9728, section 3.3.
#[tokio::test]
async fn a_passing_fault_does_not_lead_to_the_origins_metadata() {
    let provider = Provider::start().await;
    let of_origin =
        json!({"resource": provider.server.url(""), "authorization_servers": [provider.url]});
    provider.server.intercept(move |seen| {
        Some(match seen.target.as_str() {
            "/.well-known/oauth-protected-resource" => reply(200, &of_origin),
            "/.well-known/oauth-protected-resource/mcp" => reply(503, &json!({})),
            _ => reply(401, &json!({})),
        })
    });
    assert_mentions(refusal(&host_for(&provider, json!({})).await).await, &["status 503"]);
}

/// RFC 7591, section 3.2.2.
#[tokio::test]
async fn a_registration_asks_for_refreshes_unless_the_provider_lists_none() {
    let (one, both) =
        (json!(["authorization_code"]), json!(["authorization_code", "refresh_token"]));
    for (listed, expected) in [(&json!(null), &both), (&both, &both), (&one, &one)] {
        let provider = Provider::start().await;
        provider.state().metadata["grant_types_supported"] = listed.clone();
        begin(&host_for(&provider, json!({})).await).await;
        assert_eq!(provider.asked("/register")[0].json["grant_types"], *expected);
    }
}

/// RFC 8707, section 2.2.
#[tokio::test]
async fn a_token_is_asked_for_the_resource_that_its_login_named() {
    for (own, expected) in [("https://api.example", Some("https://api.example")), ("", None)] {
        let provider = Provider::start().await;
        logged_in(&provider, json!({"oauth": {"authorization_params": {"resource": own}}})).await;
        for asked in [provider.asked("/authorize"), provider.asked("/token")] {
            assert_eq!(asked[0].params.get("resource").map(String::as_str), expected);
        }
    }
}

/// RFC 6749, section 3.1.
#[tokio::test]
async fn no_parameter_of_the_login_page_is_given_twice() {
    let provider = Provider::start().await;
    let page = format!("{}/authorize?scope=all", provider.url);
    provider.state().metadata["authorization_endpoint"] = json!(page);
    let url = begin(&host_for(&provider, json!({})).await).await;
    assert!(url.starts_with(&page) && url.matches("scope=").count() == 1, "{url}");
}
