//! Calls through the aggregate, with all that may happen during one.

use mcpbay_tests::client::{error, meta_key, result, text};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::{unique_word, with_argument};
use mcpbay_tests::{Host, Wire, eventually, fixture};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn progress_and_cancellation_reach_every_kind_of_server() {
    let zoo = Zoo::with(json!({})).await;
    for wire in Wire::ALL {
        let client = zoo.host.aggregate_client().connect(wire).await;
        for server in SERVERS {
            let (label, name) = (unique_word(), format!("{server}-hang"));
            let params = json!({"name": name, "arguments": {"label": label}, "_meta": {"progressToken": server}});
            let call = client.begin("tools/call", params);
            assert_eq!(
                client.next("notifications/progress").await["params"]["progressToken"],
                server
            );
            call.cancel().await;
            eventually("the server sees the cancellation", async || {
                let journal = client.json(&format!("{server}-journal"), json!({})).await;
                journal["cancelled"].as_array().unwrap().contains(&json!(label))
            })
            .await;
        }
    }
}

#[tokio::test]
async fn questions_from_all_servers_at_once_get_their_own_answers() {
    let zoo = Zoo::with(json!({})).await;
    for wire in Wire::LEGACY {
        let client = zoo.host.aggregate_client().interactive().connect(wire).await;
        let calls =
            SERVERS.map(|it| client.begin_call(&format!("{it}-elicit"), json!({"text": it})));
        let mut questions = Vec::new();
        for _ in SERVERS {
            questions.push(client.next("elicitation/create").await);
        }
        for question in questions.iter().rev() {
            client
                .answer(question, acceptance(question["params"]["message"].as_str().unwrap()))
                .await;
        }
        for (call, server) in calls.iter().zip(SERVERS) {
            assert_eq!(text(&call.response().await), acceptance(server).to_string());
        }
    }
    let client = zoo.host.aggregate_client().interactive().connect(Wire::Modern).await;
    for server in SERVERS {
        let params = json!({"name": format!("{server}-elicit"), "arguments": {"text": "which?"}});
        let asking = client.result("tools/call", params.clone()).await;
        let response =
            client.request("tools/call", retry(params, &asking, acceptance(server))).await;
        assert_eq!(text(&response), acceptance(server).to_string());
    }
}

#[tokio::test]
async fn prompts_and_completions_find_their_server() {
    let zoo = Zoo::with(json!({})).await;
    for wire in Wire::ALL {
        let client = zoo.host.aggregate_client().connect(wire).await;
        let prompt = client.result("prompts/get", json!({"name": "old-http-greeting"})).await;
        assert_eq!(prompt["messages"][0]["content"]["text"], "hello");
        for (ours, theirs) in [
            (json!({"type": "ref/prompt", "name": "new-http-greeting"}), "greeting"),
            (
                json!({"type": "ref/resource", "uri": "mcpbay://new-http/fixture://{x}"}),
                "fixture://{x}",
            ),
        ] {
            let params = json!({"ref": ours, "argument": {"name": "x", "value": ""}});
            let completed = client.result("completion/complete", params).await;
            assert_eq!(completed["completion"]["values"], json!(["completed"]));
            let journal = zoo.remotes[2].journal();
            let mut received = journal["received"].as_array().unwrap().iter();
            let last = received.rfind(|it| it["method"] == "completion/complete").unwrap();
            assert!(
                last["params"]["ref"].as_object().unwrap().values().any(|it| it == theirs),
                "{last}"
            );
        }
        error(&client.request("fixture/anything", json!({})).await, -32601);
    }
}

#[tokio::test]
async fn headers_carry_the_name_that_the_server_knows() {
    let zoo = Zoo::with(json!({})).await;
    let call = json!({"name": "new-http-region", "arguments": {"region": "north"}});
    let client =
        zoo.host.aggregate_client().header("mcp-param-region", "north").connect(Wire::Modern).await;
    assert_eq!(text(&client.request("tools/call", call.clone()).await), "north");
    error(&client.call("new-http-region", json!({"region": "south"})).await, -32020);
    for wire in Wire::ALL {
        assert_eq!(
            search_client(&zoo.host).connect(wire).await.text("call", call.clone()).await,
            "north"
        );
    }
    let calls = Vec::from_iter(
        zoo.remotes[2].seen().into_iter().filter(|it| it.rpc_method == "tools/call"),
    );
    assert_eq!(calls.len(), 4);
    for seen in calls {
        assert_eq!(
            [&seen.headers["mcp-name"], &seen.headers["mcp-param-region"]],
            ["region", "north"]
        );
    }
}

#[tokio::test]
async fn the_log_level_holds_for_servers_used_before_and_after() {
    let host =
        Host::serving(json!({"before": fixture::stdio(&[]), "after": fixture::stdio(&[])})).await;
    let client = host.aggregate_client().connect(Wire::Http).await;
    client.text("before-echo", json!({})).await;
    client.result("logging/setLevel", json!({"level": "debug"})).await;
    for server in ["before", "after"] {
        // A slow server is told in the background.
        eventually("its debug log arrives", async || {
            client.text(&format!("{server}-log"), json!({"level": "debug", "text": server})).await;
            client.received_params("notifications/message").iter().any(|it| it["data"] == server)
        })
        .await;
    }
}

#[tokio::test]
async fn no_server_is_told_that_it_may_answer_with_a_task() {
    let host = Host::serving(json!({"new": fixture::stdio(&["--era", "modern"])})).await;
    let declared = json!({"extensions": {meta_key("tasks"): {}, "example/other": {}}, "experimental": {"a": {}}});
    let client = host.aggregate_client().capabilities(declared).connect(Wire::Modern).await;
    let seen = client.json("new-whoami", json!({})).await;
    assert_eq!(
        seen["capabilities"],
        json!({"extensions": {"example/other": {}}, "experimental": {"a": {}}})
    );
    let discovered = client.request("server/discover", json!({})).await;
    assert_eq!(result(&discovered)["_meta"][meta_key("serverInfo")]["name"], "mcpbay");
}

#[tokio::test]
async fn a_session_keeps_its_own_process_and_takes_it_along_when_it_ends() {
    let tag = unique_word();
    let entry = fixture::with(fixture::stdio(&["--tag", &tag]), json!({"sharing": "session"}));
    let host = Host::serving(json!({"notes": entry})).await;
    let one = host.aggregate_client().connect(Wire::Http).await;
    let other = host.aggregate_client().connect(Wire::Http).await;
    for (client, count) in [(&one, "1"), (&one, "2"), (&other, "1")] {
        assert_eq!(client.text("notes-count", json!({})).await, count);
    }
    for client in [one, other] {
        assert_eq!(client.http(Method::DELETE).send().await.unwrap().status(), 200);
    }
    eventually("their processes end", async || with_argument(&tag).is_empty()).await;
}

#[tokio::test]
async fn headers_of_the_hosts_making_are_made_anew_when_they_are_refused() {
    let remote = Remote::start(&["--era", "modern"]);
    let host = Host::serving(json!({"new": {"url": remote.url("/mcp")}})).await;
    let mut is_first = true;
    remote.intercept(move |seen| {
        let refusal = json!({"jsonrpc": "2.0", "error": {"code": -32020, "message": "outdated"}});
        (seen.rpc_method == "tools/call" && std::mem::take(&mut is_first))
            .then(|| http::Response::builder().status(400).body(refusal.to_string()).unwrap())
    });
    let client = search_client(&host).connect(Wire::Modern).await;
    let call = json!({"name": "new-region", "arguments": {"region": "north"}});
    assert_eq!(client.text("call", call).await, "north");
    let methods = remote.seen().into_iter().map(|seen| seen.rpc_method);
    let methods = methods.filter(|it| it.starts_with("tools/")).skip_while(|it| it != "tools/call");
    assert_eq!(Vec::from_iter(methods), ["tools/call", "tools/list", "tools/call"]);
}

#[tokio::test]
async fn a_legacy_servers_own_code_is_not_taken_for_a_modern_one() {
    let host = Host::serving(json!({"old": fixture::stdio(&[])})).await;
    for (wire, code, expected) in [
        (Wire::Http, -32022, -32022),
        (Wire::Modern, -32022, -32603),
        (Wire::Modern, -32099, -32603),
        (Wire::Modern, -32019, -32019),
    ] {
        let client = host.aggregate_client().connect(wire).await;
        let response = client.call("old-fail", json!({"code": code})).await;
        assert_eq!(error(&response, expected), "as asked");
    }
}
