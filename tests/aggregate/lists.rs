//! The aggregate's lists: their names and order, where they come from, and news of them.

use std::collections::BTreeSet;
use std::fs;

use mcpbay_tests::client::error;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, Wire, fixture};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn every_servers_whole_list_comes_in_one_fixed_order() {
    let zoo = Zoo::with(json!({})).await;
    let mut own = zoo.host.client("new").connect(Wire::Modern).await.tool_names().await;
    own.sort();
    let prefixes = BTreeSet::from(SERVERS);
    let expected =
        prefixes.iter().flat_map(|prefix| own.iter().map(move |it| format!("{prefix}-{it}")));
    let expected = Vec::from_iter(expected);
    for wire in Wire::ALL {
        let client = zoo.host.aggregate_client().connect(wire).await;
        for server in SERVERS {
            comes_to_offer(&client, &format!("{server}-echo")).await;
        }
        assert_eq!(client.tool_names().await, expected);
        let list = client.result("tools/list", json!({})).await;
        assert_eq!(list["tools"][0]["description"], "adds the tool `name` and announces it");
        assert_eq!(
            list["cacheScope"],
            if wire == Wire::Modern { json!("private") } else { json!(null) }
        );
        error(&client.request("tools/list", json!({"cursor": "7"})).await, INVALID_PARAMS);
    }
}

#[tokio::test]
async fn names_that_would_clash_or_be_refused_lead_to_their_own_tools() {
    let long = "x".repeat(70);
    let odd = ["b-c", "b c", "b/c", "天气", &long, &format!("{long}y")];
    let host = Host::serving(json!({
        "a": lenient(&odd.map(|name| tool(name, name)).into(), json!({})),
        "a-b": lenient(&json!([tool("c", "c")]), json!({})),
    }))
    .await;
    for wire in Wire::ALL {
        let client = host.aggregate_client().connect(wire).await;
        let list = client.result("tools/list", json!({})).await;
        let described = list["tools"].as_array().unwrap().iter();
        let described = Vec::from_iter(described.filter(|it| it["description"].is_string()));
        assert_eq!(described.len(), odd.len() + 1);
        for tool in described {
            let (name, own) =
                (tool["name"].as_str().unwrap(), tool["description"].as_str().unwrap());
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
            assert!(is_plain && name.len() <= 64, "{name}");
            assert_eq!(client.text(name, json!({})).await, own.replace('-', "_"));
        }
        assert_eq!(client.text("a-b-c", json!({})).await, "c");
        for unknown in ["c", "z-c", "a-gone__01234567"] {
            let response = client.call(unknown, json!({})).await;
            assert!(error(&response, INVALID_PARAMS).contains(unknown));
        }
    }
}

#[tokio::test]
async fn listing_wakes_no_server() {
    let entry = |era| fixture::with(fixture::stdio(&["--era", era]), json!({"idleTimeout": 1}));
    let per_key = fixture::with(entry("legacy"), json!({"sharing": "key"}));
    let per_session = fixture::with(entry("legacy"), json!({"sharing": "session"}));
    let servers =
        json!({"old": entry("legacy"), "both": entry("both"), "key": per_key, "own": per_session});
    let host = Host::serving(servers).await;
    let names = ["both", "key", "old", "own"];
    for name in names {
        host.wait_for_status(name, "sleeping").await;
    }
    for wire in Wire::ALL {
        let client = host.aggregate_client().connect(wire).await;
        let _listening = listen(&client).await;
        let prompts = client.result("prompts/list", json!({})).await;
        assert_eq!(values(&prompts["prompts"], "name"), names.map(|it| format!("{it}-greeting")));
        client.result("resources/templates/list", json!({})).await;
        for name in names {
            assert!(offers(&client, &format!("{name}-echo")).await);
            assert_eq!(host.server(name).await["status"], "sleeping");
        }
    }
}

#[tokio::test]
async fn servers_that_never_answer_hold_up_nothing() {
    // Their time limits are far beyond the test's patience, so a list that waited would fail it.
    let patient = |flags| fixture::with(fixture::stdio(flags), json!({"startTimeout": 3600}));
    let servers = json!({
        "dead": fixture::stdio(&["--exit-at-start", "broken"]),
        "mute": patient(&["--mute"]),
        "notes": fixture::stdio(&[]),
    });
    let host = Host::builder().servers(servers).listen().await;
    host.wait_for_status("mute", "starting").await;
    host.wait_for_status("dead", "failed").await;
    for wire in Wire::ALL {
        let client = host.aggregate_client().connect(wire).await;
        let _stuck = client.begin_call("mute-echo", json!({}));
        comes_to_offer(&client, "notes-echo").await;
        assert!(client.tool_names().await.iter().all(|name| name.starts_with("notes-")));
        assert_eq!(client.text("notes-echo", json!({"text": "alive"})).await, "alive");
        assert!(error(&client.call("dead-echo", json!({})).await, -31000).contains("`dead`"));
    }
}

#[tokio::test]
async fn a_server_that_stops_answering_keeps_its_tools_listed() {
    let host = Host::serving(
        json!({"notes": lenient(&json!([tool("kept", "")]), json!({"startTimeout": 3600}))}),
    )
    .await;
    let client = host.aggregate_client().connect(Wire::Http).await;
    assert!(offers(&client, "notes-kept").await);
    client.text("notes-redefine", json!({"tools": "[]", "announce": true})).await;
    assert!(offers(&client, "notes-kept").await);
}

#[tokio::test]
async fn installs_and_removals_reach_open_clients() {
    let host = Host::builder().start().await;
    let mut clients = Vec::new();
    for wire in Wire::ALL {
        clients.push(host.aggregate_client().connect(wire).await);
    }
    let mut listening = Vec::new();
    for client in &clients {
        listening.push(listen(client).await);
        assert_eq!(client.tool_names().await, [""; 0]);
    }
    let config = host.dir().join("notes.json");
    let entry = fixture::stdio(&["--start-delay-ms", "400"]);
    fs::write(&config, json!({"mcpServers": {"notes": entry}}).to_string()).unwrap();
    let steps: [(&[&str], bool); 4] = [
        (&["import", config.to_str().unwrap()], true),
        (&["server", "disable", "notes"], false),
        (&["server", "enable", "notes"], true),
        (&["server", "purge", "notes"], false),
    ];
    for (command, is_offered) in steps {
        host.cli(command).await.success();
        for client in &clients {
            follows_notifications(client, "notes-echo", is_offered).await;
            let response = client.call("notes-echo", json!({})).await;
            assert_eq!(response.get("result").is_some(), is_offered, "{response}");
        }
    }
    clients[2].next("notifications/prompts/list_changed").await;
    let unasked = clients[2].received_params("notifications/resources/list_changed");
    assert!(unasked.is_empty());
}

#[tokio::test]
async fn a_servers_own_change_reaches_clients_that_never_called_it() {
    let zoo = Zoo::with(json!({})).await;
    for wire in Wire::ALL {
        let client = zoo.host.aggregate_client().connect(wire).await;
        let _listening = listen(&client).await;
        for server in SERVERS {
            comes_to_offer(&client, &format!("{server}-echo")).await;
            let (other, name) =
                (zoo.host.client(server).connect(Wire::Modern).await, unique_word());
            other.text("add_tool", json!({"name": name})).await;
            follows_notifications(&client, &format!("{server}-{name}"), true).await;
        }
    }
}

#[tokio::test]
async fn a_client_sees_the_tools_of_its_own_process() {
    let entry = fixture::with(fixture::stdio(&[]), json!({"sharing": "session"}));
    let host = Host::serving(json!({"notes": entry})).await;
    let mine = host.aggregate_client().connect(Wire::Http).await;
    let other = host.aggregate_client().connect(Wire::Http).await;
    mine.open_stream().await;
    mine.text("notes-add_tool", json!({"name": "mine"})).await;
    follows_notifications(&mine, "notes-mine", true).await;
    assert!(!offers(&other, "notes-mine").await && offers(&other, "notes-echo").await);
}
