//! What belongs to one caller or team is useless to another.

use mcpbay_tests::client::{Reply, error, request, text};
use mcpbay_tests::{Client, Host, Wire, fixture};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_session_is_useless_to_another_caller_or_at_another_endpoint() {
    let host = Host::serving(json!({"notes": fixture::stdio(&[])})).await;
    let (ping, own_key) = (request(1, "ping", json!({})), host.client_key());
    for wire in Wire::LEGACY {
        let client = host.aggregate_client().connect(wire).await;
        let elsewhere =
            |start: &str| client.post_url.replacen(&host.url, &format!("{}{start}", host.url), 1);
        for (url, key, is_found) in [
            (elsewhere(""), &own_key, true),
            (elsewhere(""), &host.admin_key(), false),
            (elsewhere("/search"), &own_key, false),
            (elsewhere("/mcp/notes"), &own_key, false),
        ] {
            let post = Client::to(&url).key(key).post(&ping);
            let reply = Reply::to(
                post.header("mcp-session-id", client.session.as_deref().unwrap_or("none")),
            )
            .await;
            assert_eq!(reply.status != 404, is_found, "{url}: {}", reply.body);
        }
    }
}

#[tokio::test]
async fn a_request_state_is_useless_but_for_its_caller_server_and_tool() {
    let zoo = Zoo::with(json!({})).await;
    let connector = zoo.host.aggregate_client().interactive();
    let owner = connector.connect(Wire::Modern).await;
    for server in ["old", "new", "new-http"] {
        let params = json!({"name": format!("{server}-elicit"), "arguments": {}});
        let asking = owner.result("tools/call", params.clone()).await;
        let params = retry(params, &asking, acceptance("yes"));
        assert!(!params["requestState"].to_string().contains("opaque"));
        let with = |key: &str, value: &str| fixture::with(params.clone(), json!({key: value}));
        let mut misspelt = with("RequestState", "opaque fixture state");
        misspelt["requestState"].take();
        for wire in Wire::ALL {
            let stranger = connector.clone().key(&zoo.host.admin_key()).connect(wire).await;
            // The second is what the fixture itself issued, and would take from anyone.
            for params in
                [params.clone(), with("requestState", "opaque fixture state"), misspelt.clone()]
            {
                error(&stranger.request("tools/call", params).await, INVALID_PARAMS);
            }
        }
        for name in [&format!("{server}-sample"), "old-http-elicit"] {
            error(&owner.request("tools/call", with("name", name)).await, INVALID_PARAMS);
        }
        assert_eq!(text(&owner.request("tools/call", params).await), acceptance("yes").to_string());
    }
}
