//! Resources through the aggregate, where two servers may use one URI.

use mcpbay_tests::client::{error, meta_key};
use mcpbay_tests::{Host, Wire, eventually, fixture};
use serde_json::json;

use crate::common::*;

const UPDATED: &str = "notifications/resources/updated";

#[tokio::test]
async fn one_uri_at_two_servers_is_two_resources() {
    let servers = json!({"old": fixture::stdio(&[]), "new": fixture::stdio(&["--era", "modern"])});
    let host = Host::serving(servers).await;
    for wire in Wire::ALL {
        let client = host.aggregate_client().connect(wire).await;
        let uris = ["new/fixture://a", "new/fixture://b", "old/fixture://a", "old/fixture://b"];
        let uris = uris.map(|uri| format!("mcpbay://{uri}"));
        eventually("all resources are listed", async || {
            values(&client.result("resources/list", json!({})).await["resources"], "uri") == uris
        })
        .await;
        for uri in uris {
            let read = client.result("resources/read", json!({"uri": uri})).await;
            assert_eq!(
                read["contents"],
                json!([{"uri": uri, "text": format!("the text of {}", &uri[13..])}])
            );
        }
        let ambiguous = client.request("resources/read", json!({"uri": "fixture://a"})).await;
        assert!(error(&ambiguous, INVALID_PARAMS).contains("mcpbay://new/fixture://a"));
        for uri in ["fixture://c", "mcpbay://gone/fixture://a", "mcpbay://old/fixture://c"] {
            let response = client.request("resources/read", json!({"uri": uri})).await;
            error(&response, if wire == Wire::Modern { INVALID_PARAMS } else { -32002 });
        }
    }
}

#[tokio::test]
async fn links_in_results_lead_back_to_their_server() {
    let host = Host::serving(json!({"notes": fixture::stdio(&[])})).await;
    let client = host.aggregate_client().connect(Wire::Http).await;
    let content = |uri: &str| {
        json!([
            {"type": "resource_link", "name": "own", "uri": uri},
            {"type": "resource", "resource": {"uri": uri, "text": "{\"uri\": \"fixture://a\"}"}},
            {"type": "resource_link", "name": "web", "uri": "https://example.com/a"},
        ])
    };
    let arguments = json!({"result": json!({"content": content("fixture://a")}).to_string()});
    let response = client.call("notes-verbatim", arguments).await;
    assert_eq!(response["result"]["content"], content("mcpbay://notes/fixture://a"));
    // As a model would copy it from a tool's text.
    let read = client.result("resources/read", json!({"uri": "fixture://a"})).await;
    assert_eq!(read["contents"][0]["uri"], "fixture://a");
}

#[tokio::test]
async fn a_subscription_hears_of_its_own_servers_resource_alone() {
    let zoo = Zoo::with(json!({})).await;
    for wire in Wire::ALL {
        let client = zoo.host.aggregate_client().connect(wire).await;
        client.open_stream().await;
        let own = |server: &str| format!("fixture://{wire:?}/{server}");
        let uris = SERVERS.map(|server| format!("mcpbay://{server}/{}", own(server)));
        let mut listening = None;
        if wire == Wire::Modern {
            let asked = [&uris[..], &["mcpbay://gone/fixture://a".to_owned()]].concat();
            let params = json!({"notifications": {"resourceSubscriptions": asked}});
            listening = Some(client.begin("subscriptions/listen", params));
            let acknowledged = client.next("notifications/subscriptions/acknowledged").await;
            let honoured = acknowledged["params"]["notifications"]["resourceSubscriptions"]
                .as_array()
                .unwrap();
            assert!(
                honoured.len() == uris.len() && uris.iter().all(|it| honoured.contains(&json!(it)))
            );
        } else {
            for uri in &uris {
                client.result("resources/subscribe", json!({"uri": uri})).await;
            }
        }
        for (server, uri) in SERVERS.into_iter().zip(&uris) {
            let another = if server == "old" { "new" } else { "old" };
            for touched in [another, server] {
                client.text(&format!("{server}-touch"), json!({"uri": own(touched)})).await;
            }
            let update = client.next(UPDATED).await["params"].take();
            assert_eq!(update["uri"], *uri);
            assert_eq!(
                update["_meta"][meta_key("subscriptionId")],
                json!(listening.as_ref().map(|it| &it.id))
            );
        }
        match &listening {
            Some(listening) => listening.disconnect(),
            None => {
                for uri in &uris {
                    client.result("resources/unsubscribe", json!({"uri": uri})).await;
                }
            }
        }
        for server in SERVERS {
            eventually("the server is unsubscribed", async || {
                client.json(&format!("{server}-journal"), json!({})).await["subscriptions"]
                    == json!([])
            })
            .await;
        }
    }
}

#[tokio::test]
async fn a_subscription_outlasts_a_restart_of_its_server() {
    let host = Host::serving(json!({"new": fixture::stdio(&["--era", "modern"])})).await;
    let uri = "mcpbay://new/fixture://a";
    let legacy = host.aggregate_client().connect(Wire::Sse).await;
    legacy.result("resources/subscribe", json!({"uri": uri})).await;
    let modern = host.aggregate_client().connect(Wire::Modern).await;
    let _listening = modern
        .begin("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": [uri]}}));
    modern.next("notifications/subscriptions/acknowledged").await;
    error(&modern.call("new-crash", json!({})).await, -31000);
    for client in [&legacy, &modern] {
        eventually("an update arrives", async || {
            client.text("new-touch", json!({"uri": "fixture://a"})).await;
            client.received_params(UPDATED).iter().any(|update| update["uri"] == uri)
        })
        .await;
    }
}
