//! Every message reaches the one it is meant for, as it was written.

use futures_util::future::join_all;
use mcpbay_tests::client::{Reply, error, request, result, text};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, Wire, eventually};
use serde_json::{Value, json};

use crate::common::*;

#[tokio::test]
async fn every_client_reaches_every_part_of_every_server() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        assert!(client.tool_names().await.contains(&"echo".to_owned()));
        assert_echoes(&client).await;
        let completion = json!({"ref": {"type": "ref/prompt", "name": "greeting"}, "argument": {"name": "a", "value": ""}});
        for (method, params, pointer, expected) in [
            ("resources/list", json!({}), "/resources/0/uri", "fixture://a"),
            (
                "resources/read",
                json!({"uri": "fixture://b"}),
                "/contents/0/text",
                "the text of fixture://b",
            ),
            ("prompts/list", json!({}), "/prompts/0/name", "greeting"),
            ("prompts/get", json!({"name": "greeting"}), "/messages/0/content/text", "hello"),
            ("completion/complete", completion, "/completion/values/0", "completed"),
        ] {
            assert_eq!(
                client.result(method, params).await.pointer(pointer),
                Some(&json!(expected)),
                "{method}"
            );
        }
    }
}

#[tokio::test]
async fn thirty_two_clients_with_the_same_ids_each_get_their_own_replies() {
    let zoo = Zoo::start().await;
    for server in SERVERS {
        let clients =
            join_all((0..32).map(|index| zoo.connect(server, Wire::ALL[index % 3]))).await;
        // All 96 calls are at the server before it answers any.
        let mut calls = Vec::new();
        for (index, client) in clients.iter().enumerate() {
            for id in [json!(0), json!(1), json!("1")] {
                let word = format!("{server}: client {index}, id {id}");
                let params =
                    with_progress("echo", json!({"text": word, "after": "all"}), id.clone());
                calls.push((client.send(request(id.clone(), "tools/call", params)), word));
                assert_eq!(
                    client.next("notifications/progress").await["params"]["progressToken"],
                    id
                );
            }
        }
        release(&zoo.connect(server, Wire::Http).await, "all").await;
        for (call, word) in calls {
            assert_eq!(text(&call.response().await), word);
        }
        for client in &clients {
            let received = client.received().into_iter().filter(|message| message["id"] != "init");
            assert_eq!(received.count(), 6, "three reports of progress and three results");
        }
    }
}

#[tokio::test]
async fn unusual_ids_and_tokens_come_back_as_they_were() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        for id in
            [json!(-1), json!(9_007_199_254_740_993_u64), json!(""), json!("a \"quoted\"\nid, é")]
        {
            let params = with_progress("slow", json!({"steps": 1}), id.clone());
            assert_eq!(
                text(&client.send(request(id.clone(), "tools/call", params)).response().await),
                "done"
            );
            assert_eq!(client.next("notifications/progress").await["params"]["progressToken"], id);
        }
    }
}

#[tokio::test]
async fn progress_arrives_in_order_and_before_its_result() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        client.open_stream().await;
        client.result("tools/call", with_progress("slow", json!({"steps": 20}), 7)).await;
        let mut received = client.received();
        assert_eq!(text(&received.pop().unwrap()), "done");
        let steps: Vec<_> =
            received.iter().filter_map(|message| message["params"]["progress"].as_u64()).collect();
        assert_eq!(steps, Vec::from_iter(1..=20));
    }
}

#[tokio::test]
async fn cancellation_reaches_the_server_and_spares_another_clients_call_with_that_id() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let (quitter, stayer) = (zoo.connect(server, wire).await, zoo.connect(server, wire).await);
        let (quitting, staying) = (unique_word(), unique_word());
        let kept = held(&stayer, "hang", json!({"label": staying})).await;
        let dropped = held(&quitter, "hang", json!({"label": quitting})).await;
        assert_eq!(kept.id, dropped.id);

        dropped.cancel().await;
        wait_until_cancelled(&stayer, &quitting).await;
        release(&stayer, &staying).await;
        assert_eq!(text(&kept.response().await), "done");
    }
}

#[tokio::test]
async fn a_client_cannot_cancel_by_guessing_the_id_that_the_server_sees() {
    let host = notes(&[], json!({})).await;
    let (caller, guesser) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Http).await,
    );
    let call = held(&caller, "hang", json!({"label": "mine"})).await;
    for message in
        journal(&guesser, "received").await.iter().filter(|message| !message["id"].is_null())
    {
        guesser.notify("notifications/cancelled", json!({"requestId": message["id"]})).await;
    }
    release(&guesser, "mine").await;
    assert_eq!(text(&call.response().await), "done");
}

#[tokio::test]
async fn a_late_reply_to_a_cancelled_call_is_not_taken_for_the_next() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&["legacy-stdio", "legacy-sse", "modern-stdio"], &Wire::ALL) {
        let (client, label) = (zoo.connect(server, wire).await, unique_word());
        let cancellations = times_received(&client, "notifications/cancelled").await;
        let stale =
            held(&client, "echo", json!({"text": "stale", "after": label, "stubborn": true})).await;
        stale.cancel().await;
        eventually("the server is told", async || {
            times_received(&client, "notifications/cancelled").await > cancellations
        })
        .await;

        let fresh =
            held(&client, "echo", json!({"text": "fresh", "after": label, "delayMs": 50})).await;
        release(&client, &label).await;
        assert_eq!(text(&fresh.response().await), "fresh");
        assert!(
            !client
                .received()
                .iter()
                .any(|message| message["result"]["content"][0]["text"] == "stale")
        );
    }
}

#[tokio::test]
async fn a_legacy_client_that_disconnects_has_not_cancelled() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http]) {
        let client = zoo.connect(server, wire).await;
        held(&client, "count", json!({"after": "go", "delayMs": 200})).await.disconnect();
        release(&client, "go").await;
        eventually("the call has run", async || {
            client.json("journal", json!({})).await["count"] == 1
        })
        .await;
    }
}

#[tokio::test]
async fn numbers_and_unknown_fields_arrive_untouched() {
    const ARGUMENTS: &str = r#"{"z":123456789012345678901234567890,"a":0.10000000000000000001,"e":1E+400,"s":"\u00e9\ud83d"}"#;
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http, Wire::Modern]) {
        let client = zoo.connect(server, wire).await;
        let message = request(1, "tools/call", json!({"name": "mirror", "arguments": "HERE"}));
        let body = client.stamp(message.clone()).to_string().replace(r#""HERE""#, ARGUMENTS);
        assert_mentions(&Reply::to(client.post(message).body(body)).await.body, &[ARGUMENTS]);

        let params =
            json!({"name": "whoami", "arguments": {}, "_meta": {"example.com/trace": [1]}});
        let seen: Value = text(&client.request("tools/call", params).await).parse().unwrap();
        assert_eq!(seen["meta"]["example.com/trace"], json!([1]));

        let sent = json!({"content": [], "novel": {"a": null}, "_meta": {"example.com/cost": 2}});
        let response = client.call("verbatim", json!({"result": sent.to_string()})).await;
        assert_eq!(result(&response)["novel"], sent["novel"]);
        assert_eq!(result(&response)["_meta"]["example.com/cost"], 2);
    }
}

#[tokio::test]
async fn a_request_written_on_several_lines_reaches_a_server_that_reads_lines() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http, Wire::Modern]) {
        let client = zoo.connect(server, wire).await;
        let message =
            request(1, "tools/call", json!({"name": "echo", "arguments": {"text": "one\ntwo"}}));
        let body = format!("{:#}\n", client.stamp(message.clone())).replace('\n', "\r\n");
        assert_eq!(text(&Reply::to(client.post(message).body(body)).await.message()), "one\ntwo");
    }
}

#[tokio::test]
async fn a_reply_written_on_several_lines_reaches_a_client_that_reads_events() {
    let remote = Remote::start(&["--json"]);
    let host = Host::serving(json!({"notes": {"url": remote.url("/mcp")}})).await;
    let pretty = format!("{:#}", json!({"content": [{"type": "text", "text": "whole"}]}))
        .replace('\n', "\r\n\n");
    for wire in Wire::ALL {
        assert_eq!(
            host.client("notes")
                .connect(wire)
                .await
                .text("verbatim", json!({"result": pretty}))
                .await,
            "whole"
        );
    }
}

#[tokio::test]
async fn a_servers_error_arrives_whole() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let response = zoo.connect(server, wire).await.call("fail", json!({"code": 1234})).await;
        assert_eq!(response["error"], json!({"code": 1234, "message": "as asked", "data": [1]}));
    }
}

#[tokio::test]
async fn the_host_answers_initialize_and_the_process_sees_only_one() {
    let host = notes(&[], json!({})).await;
    for wire in [Wire::Http, Wire::Sse, Wire::Http] {
        let client = host.client("notes").connect(wire).await;
        assert_eq!(client.handshake["serverInfo"]["name"], "fixture");
        assert_eq!(client.handshake["instructions"], "for tests only");
        assert_eq!(times_received(&client, "initialize").await, 1);
        assert_eq!(times_received(&client, "notifications/initialized").await, 1);
    }
}

#[tokio::test]
async fn every_page_of_a_list_can_be_read() {
    let host = notes(&["--page-size", "7", "--extra-tool", "last"], json!({})).await;
    for wire in Wire::ALL {
        let (client, mut params, mut names) =
            (host.client("notes").connect(wire).await, json!({}), Vec::new());
        loop {
            let page = client.result("tools/list", params).await;
            for tool in page["tools"].as_array().unwrap() {
                assert!(!names.contains(&tool["name"]), "{tool} is listed twice");
                names.push(tool["name"].clone());
            }
            let Some(cursor) = page.get("nextCursor") else { break };
            params = json!({"cursor": cursor});
        }
        assert_eq!((&names[0], names.last().unwrap()), (&json!("echo"), &json!("last")));
    }
}

#[tokio::test]
async fn a_malformed_message_gets_a_json_rpc_error_and_the_session_goes_on() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    for (body, code) in [
        (&br#"{"jsonrpc":"2.0","id":1,"method":"#[..], -32700),
        (b"", -32700),
        (b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"\xff\"}}", -32700),
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"a":tru}}}"#, -32700),
        (b"42", -32600),
        (br#"{"jsonrpc":"2.0"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"tools/list"}"#, -32600),
    ] {
        println!("{}", String::from_utf8_lossy(body));
        let reply = Reply::to(client.http(reqwest::Method::POST).body(body)).await;
        assert_eq!(reply.status, 400);
        error(&reply.message(), code);
    }
    assert_echoes(&client).await;
}

#[tokio::test]
async fn an_unknown_prefix_is_not_found() {
    let host = notes(&[], json!({})).await;
    let reply = host.client("nowhere").initialize().await;
    assert_eq!(reply.status, 404);
    assert_explains(&reply.body, &["nowhere"]);
}

#[tokio::test]
async fn a_repeated_or_escaped_key_does_not_slip_past_remapping() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let first = instance(&client).await;
    for (ids, meta) in [
        (r#""id":1,"id":"unmapped""#, "{}"),
        (r#""id":"unmapped","\u0069d":1"#, "{}"),
        (r#""id":1"#, r#"{"progress\u0054oken":"unmapped"}"#),
        (r#""id":1"#, r#"{"progressToken":1,"progressToken":"unmapped"}"#),
        (r#""id":1"#, r#"{"progressToken":"unmapped","progressToken":1}"#),
        (r#""id":1"#, r#"{},"_meta":{"progressToken":"unmapped"}"#),
    ] {
        let body = format!(
            r#"{{"jsonrpc":"2.0",{ids},"method":"tools/call","params":{{"name":"echo","_meta":{meta}}}}}"#
        );
        // Serving it and refusing it are both right.
        let reply = Reply::to(client.http(reqwest::Method::POST).body(body.clone())).await;
        assert!(matches!(reply.status, 200 | 400), "{body}");
        assert!(
            !json!(journal(&client, "received").await).to_string().contains("unmapped"),
            "{body}"
        );
    }
    assert_eq!(instance(&client).await, first);
}

#[tokio::test]
async fn an_id_that_is_still_in_flight_does_not_cost_the_first_call_its_reply() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let first = held(&client, "echo", json!({"text": "first", "after": "go"})).await;
    let again = request(
        first.id.clone(),
        "tools/call",
        json!({"name": "echo", "arguments": {"text": "second"}}),
    );
    assert_omits(&Reply::to(client.post(again)).await.body, &["first"]);
    release(&client, "go").await;
    assert_eq!(text(&first.response().await), "first");
}
