//! The revisions of the protocol, and translation between its two eras.

use mcpbay_tests::client::{LEGACY, MODERN, Reply, error, meta_key, request, result, text};
use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Host, Wire};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;

#[tokio::test]
async fn a_legacy_client_gets_the_revision_that_it_asks_for_or_a_counter_offer() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &Wire::LEGACY) {
        for (asked, agreed) in [
            ("2024-11-05", "2024-11-05"),
            ("2025-03-26", "2025-03-26"),
            ("2025-06-18", "2025-06-18"),
            ("2023-01-01", LEGACY),
        ] {
            let client = zoo.host.client(server).version(asked).connect(wire).await;
            assert_eq!(client.version, agreed);
            assert_eq!(client.result("ping", json!({})).await, json!({}));
            assert_echoes(&client).await;
        }
    }
}

#[tokio::test]
async fn a_server_of_the_first_revision_serves_every_client() {
    let host = notes(&["--revision", "2024-11-05"], json!({})).await;
    for wire in Wire::ALL {
        assert_echoes(&host.client("notes").connect(wire).await).await;
    }
}

#[tokio::test]
async fn discovery_describes_the_server_in_either_era() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Modern]) {
        let found = zoo.connect(server, wire).await.result("server/discover", json!({})).await;
        assert!(found["supportedVersions"].as_array().unwrap().contains(&json!(MODERN)), "{found}");
        assert_eq!(found["_meta"][meta_key("serverInfo")]["name"], "fixture");
        assert_eq!(found["instructions"], "for tests only");
        assert_eq!(found["capabilities"]["resources"]["subscribe"], true);
    }
    for (server, wire) in pairs(&MODERN_SERVERS, &Wire::LEGACY) {
        let handshake = zoo.connect(server, wire).await.handshake;
        assert_eq!(handshake["serverInfo"]["name"], "fixture");
        assert_eq!(handshake["instructions"], "for tests only");
        assert_eq!(handshake["capabilities"]["resources"]["subscribe"], true);
    }
}

#[tokio::test]
async fn results_have_the_fields_of_the_clients_era_and_no_others() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        for method in [
            "tools/list",
            "prompts/list",
            "resources/list",
            "resources/templates/list",
            "resources/read",
        ] {
            let params =
                if method == "resources/read" { json!({"uri": "fixture://a"}) } else { json!({}) };
            let result = client.result(method, params).await;
            let fields = json!([result["resultType"], result["ttlMs"], result["cacheScope"]]);
            match (wire, server.starts_with("modern")) {
                (Wire::Modern, _) if method == "tools/list" => {
                    assert_eq!(fields, json!(["complete", 0, "private"]))
                }
                (Wire::Modern, true) => assert_eq!(
                    (&fields[0], &fields[1]),
                    (&json!("complete"), &json!(0)),
                    "{method}"
                ),
                (Wire::Modern, false) => {
                    assert_eq!(fields, json!(["complete", 0, "private"]), "{method}")
                }
                _ => assert_eq!(fields, json!([null, null, null]), "{method}"),
            }
        }
    }
}

#[tokio::test]
async fn a_modern_server_is_told_a_legacy_clients_capabilities_on_every_request() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&MODERN_SERVERS, &Wire::LEGACY) {
        for capabilities in [json!({"sampling": {}}), json!({})] {
            let client =
                zoo.host.client(server).capabilities(capabilities.clone()).connect(wire).await;
            assert_eq!(whoami(&client).await["capabilities"], capabilities);
        }
    }
}

#[tokio::test]
async fn a_modern_client_keeps_a_legacy_process_warm_and_shows_it_nothing_modern() {
    let host = notes(&[], json!({})).await;
    let first = whoami(&host.client("notes").connect(Wire::Modern).await).await;
    assert_eq!(first["era"], "legacy");
    assert_omits(&first["meta"].to_string(), &["io.modelcontextprotocol/"]);
    for wire in [Wire::Modern, Wire::Http, Wire::Modern] {
        assert_eq!(instance(&host.client("notes").connect(wire).await).await, first["instance"]);
    }
}

#[tokio::test]
async fn a_server_of_both_eras_is_reached_in_the_clients_own() {
    for wires in [[Wire::Modern, Wire::Http], [Wire::Sse, Wire::Modern]] {
        let remote = Remote::start(&["--era", "both"]);
        let host = Host::serving(json!({"local": fixture::stdio(&["--era", "both"]), "far": {"url": remote.url("/mcp")}})).await;
        for (server, wire) in pairs(&["local", "far"], &wires) {
            let era = if wire == Wire::Modern { "modern" } else { "legacy" };
            assert_eq!(whoami(&host.client(server).connect(wire).await).await["era"], era);
        }
    }
}

#[tokio::test]
async fn a_legacy_server_is_served_however_it_takes_the_probe() {
    let host = Host::serving(json!({
        "deaf": fixture::stdio(&["--on-probe", "ignore"]),
        "brittle": fixture::stdio(&["--on-probe", "exit"]),
    }))
    .await;
    for (server, wire) in pairs(&["deaf", "brittle"], &[Wire::Modern, Wire::Http]) {
        assert_echoes(&host.client(server).connect(wire).await).await;
    }
}

#[tokio::test]
async fn a_modern_server_that_starts_slowly_is_not_taken_for_a_legacy_one() {
    let host = notes(&["--era", "modern", "--start-delay-ms", "6000"], json!({})).await;
    assert_eq!(whoami(&host.client("notes").connect(Wire::Modern).await).await["era"], "modern");
}

#[tokio::test]
async fn protocol_legacy_skips_the_probe() {
    let remote = Remote::start(&["--era", "both"]);
    let host = Host::serving(json!({
        "local": fixture::with(fixture::stdio(&["--era", "both"]), json!({"protocol": "legacy"})),
        "far": {"url": remote.url("/mcp"), "protocol": "legacy"},
    }))
    .await;
    for (server, wire) in pairs(&["local", "far"], &[Wire::Modern]) {
        let client = host.client(server).connect(wire).await;
        assert_eq!(whoami(&client).await["era"], "legacy");
        assert_eq!(times_received(&client, "server/discover").await, 0);
    }
}

#[tokio::test]
async fn unknown_methods_and_tasks_pass_within_an_era_and_tasks_are_hidden_across() {
    let zoo = Zoo::start().await;
    for (server, wire) in all_pairs() {
        let client = zoo.connect(server, wire).await;
        let capabilities = match wire {
            Wire::Modern => {
                client.result("server/discover", json!({})).await["capabilities"].to_string()
            }
            _ => client.handshake["capabilities"].to_string(),
        };
        let same_era = server.starts_with("modern") == (wire == Wire::Modern);
        assert_eq!(capabilities.contains("tasks"), same_era, "{capabilities}");
        if same_era {
            assert_eq!(
                client.result("fixture/novel", json!({"a": [1]})).await["params"]["a"],
                json!([1])
            );
            let task = json!({"taskId": "task-1", "status": "working", "ttlMs": 9});
            let created = match wire {
                Wire::Modern => fixture::with(task, json!({"resultType": "task"})),
                _ => json!({"task": task}),
            };
            let response = client.call("verbatim", json!({"result": created.to_string()})).await;
            created
                .as_object()
                .unwrap()
                .iter()
                .for_each(|(field, value)| assert_eq!(&result(&response)[field], value));
            assert_eq!(
                client.result("tasks/get", json!({"taskId": "task-1"})).await["params"]["taskId"],
                "task-1"
            );
        }
    }
}

#[tokio::test]
async fn errors_have_the_code_and_status_of_the_clients_era() {
    let zoo = Zoo::start().await;
    for (server, wire) in pairs(&SERVERS, &[Wire::Http, Wire::Modern]) {
        let client = zoo.connect(server, wire).await;
        // To a legacy client, 404 would mean that its session is over.
        let reply = Reply::to(client.post(request(1, "no/such/method", json!({})))).await;
        assert_eq!(reply.status, if wire == Wire::Modern { 404 } else { 200 });
        error(&reply.message(), -32601);

        let reply = Reply::to(client.post(request(
            2,
            "resources/read",
            json!({"uri": "fixture://missing"}),
        )))
        .await;
        match (wire, server.starts_with("modern")) {
            (Wire::Modern, _) => drop(error(&reply.message(), -32602)),
            (_, false) => drop(error(&reply.message(), -32002)),
            (_, true) => {
                assert_eq!((reply.status, reply.message()["error"].is_object()), (200, true))
            }
        }
    }
}

#[tokio::test]
async fn a_modern_request_is_checked_before_it_reaches_a_server_of_either_era() {
    let zoo = Zoo::start().await;
    let meta = |version: &str| json!({meta_key("protocolVersion"): version, meta_key("clientCapabilities"): {}});
    let count = |meta: Value| request(1, "tools/call", json!({"name": "count", "_meta": meta}));
    let bare = |method: &str| request(1, method, json!({"_meta": meta(MODERN)}));
    let (good, call) = (count(meta(MODERN)), "tools/call");
    let cases = [
        (count(json!({})), [MODERN, call, "count"], 400, -32602),
        (count(json!({meta_key("protocolVersion"): MODERN})), [MODERN, call, "count"], 400, -32602),
        (good.clone(), ["", call, "count"], 400, -32020),
        (good.clone(), [LEGACY, call, "count"], 400, -32020),
        (good.clone(), [MODERN, "", "count"], 400, -32020),
        (good.clone(), [MODERN, "tools/list", "count"], 400, -32020),
        (good.clone(), [MODERN, call, ""], 400, -32020),
        (good.clone(), [MODERN, call, "echo"], 400, -32020),
        (good.clone(), [MODERN, call, "=?base64?!!!?="], 400, -32020),
        (count(meta("2099-01-01")), ["2099-01-01", call, "count"], 400, -32022),
        (bare("initialize"), [MODERN, "initialize", ""], 404, -32601),
        (bare("ping"), [MODERN, "ping", ""], 404, -32601),
        (bare("logging/setLevel"), [MODERN, "logging/setLevel", ""], 404, -32601),
    ];
    for server in SERVERS {
        let post = async |body: &Value, values: [&str; 3]| {
            let headers =
                ["mcp-protocol-version", "mcp-method", "mcp-name"].into_iter().zip(values);
            let present = headers.filter(|(_, value)| !value.is_empty());
            Reply::to(present.fold(zoo.host.client(server).post(body), |post, (name, value)| {
                post.header(name, value)
            }))
            .await
        };
        for (body, headers, status, code) in &cases {
            println!("{server} server, {headers:?} {body}");
            let reply = post(body, *headers).await;
            assert_eq!(reply.status, *status);
            error(&reply.message(), *code);
        }
        assert_eq!(text(&post(&good, [MODERN, call, "=?base64?Y291bnQ=?="]).await.message()), "1");
    }
}

#[tokio::test]
async fn the_modern_era_has_no_sessions_and_no_get() {
    let host = notes(&[], json!({})).await;
    let client =
        host.client("notes").header("mcp-session-id", "ignored").connect(Wire::Modern).await;
    let reply = Reply::to(client.post(request(1, "tools/list", json!({})))).await;
    assert_eq!((reply.status, reply.header("mcp-session-id")), (200, None));
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(
            Reply::to(host.client("notes").connect(Wire::Modern).await.http(method)).await.status,
            405
        );
    }
}

#[tokio::test]
async fn the_headers_that_a_modern_server_needs_are_made_for_a_legacy_client_and_forwarded_for_a_modern_one()
 {
    let remote = Remote::start(&["--era", "modern", "--extra-tool", "grüße"]);
    let host = Host::serving(json!({"notes": {"url": remote.url("/mcp")}})).await;
    // The fixture refuses a call whose headers do not mirror it. Nobody has listed its tools yet.
    let legacy = host.client("notes").connect(Wire::Http).await;
    for region in ["north", "Zürich", " padded ", "two\r\nlines", "=?base64?literal?="] {
        assert_eq!(legacy.text("region", json!({"region": region})).await, region);
    }
    assert_eq!(legacy.text("region", json!({"region": null})).await, "");
    assert_eq!(legacy.text("grüße", json!({"text": "hallo"})).await, "hallo");

    let modern =
        host.client("notes").header("mcp-param-region", "south").header("mcp-param-novel", "kept");
    assert_eq!(
        modern.connect(Wire::Modern).await.text("region", json!({"region": "south"})).await,
        "south"
    );
    let call = remote.seen().into_iter().rfind(|seen| seen.rpc_method == "tools/call").unwrap();
    assert_eq!(call.header("mcp-param-novel"), Some("kept"));
}

#[tokio::test]
async fn content_that_a_clients_revision_lacks_becomes_text() {
    let host = notes(&["--era", "modern"], json!({})).await;
    let content = json!([
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "fixture://a", "name": "a"},
    ]);
    let sent = json!({"resultType": "complete", "content": content, "structuredContent": [1, 2]});
    for (version, types) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        (LEGACY, ["audio", "resource_link"]),
    ] {
        let client = host.client("notes").version(version).connect(Wire::Http).await;
        let response = client.call("verbatim", json!({"result": sent.to_string()})).await;
        let result = result(&response);
        assert_eq!(
            [&result["content"][0]["type"], &result["content"][1]["type"]],
            types,
            "{version}"
        );
        assert_mentions(&result["content"][1].to_string(), &["fixture://a"]);
        // Only the modern era allows structured content that is no object.
        assert!(!result["structuredContent"].is_array(), "{result}");
    }
}
