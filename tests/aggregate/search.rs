//! Search mode: two tools in place of all.

use mcpbay_tests::client::{error, text};
use mcpbay_tests::{Host, Wire, fixture};
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn a_tool_is_found_with_its_schema_and_called() {
    let notes =
        fixture::with(fixture::stdio(&[]), json!({"toolPolicy": {"rename": {"count": "tally"}}}));
    let host =
        Host::serving(json!({"notes": notes, "other": fixture::stdio(&["--era", "modern"])})).await;
    for wire in Wire::ALL {
        let client = search_client(&host).connect(wire).await;
        assert_eq!(client.tool_names().await, ["find", "call"]);
        let found = client.json("find", json!({"query": "other regions", "limit": 1})).await;
        assert_eq!(values(&found["tools"], "name"), ["other-region"]);
        assert_eq!(found["tools"][0]["inputSchema"]["properties"]["region"]["type"], "string");
        assert_eq!(find(&client, "tally").await, ["notes-tally"]);
        assert_eq!(find(&client, "notes-log").await[0], "notes-log");
        assert_eq!(find(&client, "returns").await.len(), 5);
        assert_eq!(find(&client, "zeppelin").await, [""; 0]);

        let call = json!({"name": "notes-slow", "arguments": {"steps": 1}});
        let params = json!({"name": "call", "arguments": call, "_meta": {"progressToken": 4}});
        assert_eq!(text(&client.request("tools/call", params).await), "done");
        assert_eq!(client.next("notifications/progress").await["params"]["progressToken"], 4);
    }
}

#[tokio::test]
async fn a_question_is_asked_and_answered_within_call() {
    let host = Host::serving(json!({"notes": fixture::stdio(&[])})).await;
    let client = search_client(&host).interactive().connect(Wire::Modern).await;
    let params = json!({"name": "call", "arguments": {"name": "notes-elicit"}});
    let asking = client.result("tools/call", params.clone()).await;
    let response = client.request("tools/call", retry(params, &asking, acceptance("yes"))).await;
    assert_eq!(text(&response), acceptance("yes").to_string());
}

#[tokio::test]
async fn arguments_in_the_wrong_place_are_not_dropped_in_silence() {
    let host = Host::serving(json!({"notes": fixture::stdio(&[])})).await;
    let client = search_client(&host).connect(Wire::Http).await;
    for arguments in [
        json!({}),
        json!({"name": "notes-echo", "text": "a"}),
        json!({"name": "notes-echo", "arguments": "a"}),
    ] {
        assert!(
            error(&client.call("call", arguments).await, INVALID_PARAMS).contains("`arguments`")
        );
    }
    for arguments in
        [json!({}), json!({"query": "a", "limit": 0}), json!({"query": "a ".repeat(5000)})]
    {
        assert_eq!(client.call("find", arguments).await["result"]["isError"], true);
    }
}
