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
