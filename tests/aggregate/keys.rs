//! What teams and narrowed keys see of the aggregate.

use mcpbay_tests::client::error;
use mcpbay_tests::{Host, Wire, fixture};
use serde_json::json;

use crate::common::*;
use crate::real_servers::real;

async fn key(host: &Host, flags: &[&str]) -> String {
    host.cli(&[&["key", "create"], flags].concat()).await.success().trim().into()
}

#[tokio::test]
async fn a_keys_policy_adds_to_the_servers_and_binds_no_other_key() {
    let notes = fixture::with(fixture::stdio(&[]), json!({"toolPolicy": {"deny": ["env"]}}));
    let host = Host::serving(json!({"notes": notes, "other": fixture::stdio(&[])})).await;
    let flags =
        "--server notes --allow-tool e* --deny-tool notes/elicit --rename-tool notes/echo=say";
    let key = key(&host, &Vec::from_iter(flags.split(' '))).await;
    for wire in Wire::ALL {
        for (connector, prefix) in [(host.client("notes"), ""), (host.aggregate_client(), "notes-")]
        {
            let client = connector.clone().key(&key).connect(wire).await;
            assert_eq!(client.tool_names().await, [format!("{prefix}say")]);
            assert_eq!(client.text(&format!("{prefix}say"), json!({"text": "hi"})).await, "hi");
            for tool in ["env", "elicit", "echo", "count"] {
                error(&client.call(&format!("{prefix}{tool}"), json!({})).await, REFUSED);
            }
            assert!(offers(&connector.connect(wire).await, &format!("{prefix}count")).await);
        }
        let client = search_client(&host).key(&key).connect(wire).await;
        assert_eq!(find(&client, "returns").await, ["notes-say"]);
        assert!(!client.result("tools/list", json!({})).await.to_string().contains("other."));
        error(&client.call("call", json!({"name": "notes-count"})).await, REFUSED);
        error(&client.call("call", json!({"name": "other-echo"})).await, INVALID_PARAMS);
        error(
            &client.request("prompts/get", json!({"name": "other-greeting"})).await,
            INVALID_PARAMS,
        );
        let read =
            client.request("resources/read", json!({"uri": "mcpbay://other/fixture://a"})).await;
        assert!(read.get("result").is_none(), "{read}");
    }
}

#[tokio::test]
async fn no_list_or_notification_crosses_teams() {
    let shared = fixture::with(fixture::stdio(&["--era", "modern"]), json!({"teams": ["*"]}));
    let host = Host::serving(json!({"shared": shared, "ours": fixture::stdio(&[])})).await;
    let key = key(&host, &["--team", "guests"]).await;
    let ours = host.aggregate_client().connect(Wire::Sse).await;
    ours.text("shared-add_tool", json!({"name": "secret"})).await;
    follows_notifications(&ours, "shared-secret", true).await;

    let guest = host.aggregate_client().key(&key).connect(Wire::Sse).await;
    comes_to_offer(&guest, "shared-echo").await;
    let names = guest.tool_names().await;
    assert!(
        names.iter().all(|name| name.starts_with("shared-") && name != "shared-secret"),
        "{names:?}"
    );
    error(&guest.call("ours-echo", json!({})).await, INVALID_PARAMS);
    let own = host.client("shared").key(&key).connect(Wire::Modern).await;
    let list = own.result("tools/list", json!({})).await;
    assert!(list["cacheScope"] == "private" && !list.to_string().contains("secret"), "{list}");

    // A member of a third team has listed nothing, so any news would be another team's.
    let third =
        host.aggregate_client().key(&host.create_key("third").await).connect(Wire::Sse).await;
    for server in ["ours", "shared"] {
        ours.text(&format!("{server}-add_tool"), json!({"name": "later"})).await;
        follows_notifications(&ours, &format!("{server}-later"), true).await;
    }
    third.result("ping", json!({})).await;
    assert!(third.received_params(TOOLS_CHANGED).is_empty());
}

#[tokio::test]
async fn two_teams_keep_their_own_memories_through_the_aggregate() {
    let memory = fixture::with(
        real("mcp-server-memory", &[]),
        json!({
            "teams": ["red", "blue"],
            "env": {"MEMORY_FILE_PATH": "/tmp/memory.jsonl"},
        }),
    );
    let host = Host::serving(json!({"memory": memory})).await;
    let mut clients = Vec::new();
    for (team, wire) in [("red", Wire::Http), ("blue", Wire::Modern)] {
        let client = host.aggregate_client().key(&host.create_key(team).await).connect(wire).await;
        comes_to_offer(&client, "memory-read_graph").await;
        let entity = json!({"name": team, "entityType": "team", "observations": []});
        client.text("memory-create_entities", json!({"entities": [entity]})).await;
        clients.push((team, client));
    }
    for (team, client) in clients {
        assert_eq!(
            values(&client.json("memory-read_graph", json!({})).await["entities"], "name"),
            [team]
        );
    }
}
