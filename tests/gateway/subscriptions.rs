//! Resource updates and list changes.

use std::time::Duration;

use futures_util::future::join_all;
use mcpbay_tests::client::{Pending, meta_key};
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Client, Wire, eventually};
use serde_json::{Value, json};

use crate::common::*;

const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// Opens a modern listen stream, and waits for its acknowledgement.
async fn listen(client: &Client, filter: Value) -> Pending<'_> {
    let stream = client.begin("subscriptions/listen", json!({"notifications": filter}));
    let acknowledgement = client.next("notifications/subscriptions/acknowledged").await;
    assert_eq!(acknowledgement["params"]["notifications"], filter);
    assert_eq!(acknowledgement["params"]["_meta"][meta_key("subscriptionId")], stream.id);
    stream
}

/// Subscribes in the client's era. A modern client gets its listen stream.
async fn subscribe<'a>(client: &'a Client, uri: &str) -> Option<Pending<'a>> {
    if client.wire == Wire::Modern {
        return Some(listen(client, json!({"resourceSubscriptions": [uri]})).await);
    }
    client.open_stream().await;
    client.result("resources/subscribe", json!({"uri": uri})).await;
    None
}

async fn unsubscribe(client: &Client, uri: &str, stream: Option<Pending<'_>>) {
    match stream {
        Some(stream) => stream.cancel().await,
        None => drop(client.result("resources/unsubscribe", json!({"uri": uri})).await),
    }
}

/// Changes a resource until the client hears of it. A legacy server drops updates while it has no GET stream.
async fn touch_until_heard(client: &Client, uri: &str) {
    let heard =
        || client.received_params(UPDATED).iter().filter(|update| update["uri"] == uri).count();
    let before = heard();
    eventually("the update arrives", async || {
        client.call("touch", json!({"uri": uri})).await;
        heard() > before
    })
    .await;
}

async fn is_subscribed_upstream(client: &Client, uri: &str) -> bool {
    journal(client, "subscriptions").await.contains(&json!(uri))
}

#[tokio::test]
async fn updates_go_only_to_their_subscribers() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let clients = [zoo.connect(server, wire).await, zoo.connect(server, wire).await];
        let uris = [(); 2].map(|()| format!("fixture://{}", unique_word()));
        let streams =
            [subscribe(&clients[0], &uris[0]).await, subscribe(&clients[1], &uris[1]).await];
        for index in [0, 1, 0] {
            touch_until_heard(&clients[index], &uris[index]).await;
        }
        for ((client, uri), stream) in clients.iter().zip(&uris).zip(streams) {
            for update in client.received_params(UPDATED) {
                assert_eq!(&update["uri"], uri);
                let tag = stream.as_ref().map_or(&Value::Null, |stream| &stream.id);
                assert_eq!(&update["_meta"][meta_key("subscriptionId")], tag);
            }
        }
    }
}

#[tokio::test]
async fn a_subscription_lasts_until_its_last_subscriber_leaves() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let (leaver, stayer) = (zoo.connect(server, wire).await, zoo.connect(server, wire).await);
        let uri = format!("fixture://{}", unique_word());
        let (leaving, staying) = (subscribe(&leaver, &uri).await, subscribe(&stayer, &uri).await);

        unsubscribe(&leaver, &uri, leaving).await;
        for _ in 0..3 {
            touch_until_heard(&stayer, &uri).await;
        }
        assert!(is_subscribed_upstream(&stayer, &uri).await);
        assert!(leaver.received_params(UPDATED).is_empty());

        unsubscribe(&stayer, &uri, staying).await;
        eventually("the server is told", async || !is_subscribed_upstream(&stayer, &uri).await)
            .await;
    }
}

#[tokio::test]
async fn a_session_that_ends_takes_its_subscriptions_along() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &Wire::LEGACY) {
        let (leaver, observer) = (zoo.connect(server, wire).await, zoo.connect(server, wire).await);
        subscribe(&leaver, "fixture://a").await;
        eventually("the server is subscribed to", async || {
            is_subscribed_upstream(&observer, "fixture://a").await
        })
        .await;
        if wire == Wire::Http {
            leaver.http(reqwest::Method::DELETE).send().await.unwrap();
        }
        drop(leaver);
        eventually("the server is told", async || {
            !is_subscribed_upstream(&observer, "fixture://a").await
        })
        .await;
    }
}

#[tokio::test]
async fn subscriptions_are_restored_after_a_crash() {
    for (era, wire) in pairs(&["legacy", "modern"], &Wire::ALL) {
        let host = notes(&["--era", era], json!({})).await;
        let client = host.client("notes").connect(wire).await;
        let _stream = subscribe(&client, "fixture://a").await;
        client.call("crash", json!({})).await;
        touch_until_heard(&client, "fixture://a").await;
    }
}

#[tokio::test]
async fn a_list_change_reaches_every_client_and_the_next_list_shows_it() {
    let zoo = Zoo::start().await;
    for server in SERVERS {
        println!("{server} server");
        let mut clients = Vec::new();
        for wire in Wire::ALL {
            let client = zoo.connect(server, wire).await;
            client.open_stream().await;
            client.tool_names().await;
            clients.push(client);
        }
        let _stream = listen(&clients[2], json!({"toolsListChanged": true})).await;
        let uninterested = zoo.connect(server, Wire::Modern).await;
        let _other_stream = listen(&uninterested, json!({"promptsListChanged": true})).await;

        eventually("every client is told", async || {
            clients[0].text("add_tool", json!({"name": unique_word()})).await;
            clients.iter().all(|client| !client.received_params(TOOLS_CHANGED).is_empty())
        })
        .await;
        clients[0].text("add_tool", json!({"name": "novel"})).await;
        for client in &clients {
            eventually("the tool is listed", async || {
                client.tool_names().await.contains(&"novel".to_owned())
            })
            .await;
        }
        assert!(uninterested.received_params(TOOLS_CHANGED).is_empty());
    }
}

#[tokio::test]
async fn a_subscription_is_no_call_so_it_takes_no_turn_and_does_not_time_out() {
    let zoo = Zoo::with(json!({"maxConcurrency": 1, "callTimeout": 5}), &[]).await;
    join_all(pairs(&SERVERS, &[Wire::Http, Wire::Modern]).map(async |(server, wire)| {
        let (client, uri) =
            (zoo.connect(server, wire).await, format!("fixture://{}", unique_word()));
        let _stream = subscribe(&client, &uri).await;
        tokio::time::sleep(Duration::from_secs(6)).await;
        touch_until_heard(&client, &uri).await;
    }))
    .await;
}
