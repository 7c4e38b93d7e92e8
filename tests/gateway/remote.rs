//! Remote servers: finding their transport, their headers and sessions, and keeping their address from clients.

use mcpbay_tests::client::{Events, Reply, endpoint, error, request};
use mcpbay_tests::fixture::{self, Remote, Seen};
use mcpbay_tests::{Host, Wire, eventually};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::common::*;

fn is_call(seen: &Seen) -> bool {
    seen.rpc_method == "tools/call"
}

fn answer(status: u16, body: impl ToString) -> Option<http::Response<String>> {
    http::Response::builder().status(status).body(body.to_string()).ok()
}

async fn serving(remote: &Remote, path: &str, settings: Value) -> Host {
    Host::serving(json!({"notes": fixture::with(json!({"url": remote.url(path)}), settings)})).await
}

#[tokio::test]
async fn the_transport_follows_the_path_unless_a_type_or_strategy_overrides_it() {
    // What the server speaks, its path, the settings, and the transport that must be used, if any can be.
    let cases = [
        ("both", "/mcp", json!({}), Some("http")),
        ("both", "/sse", json!({}), Some("sse")),
        ("both", "/v1/sse?team=a", json!({}), Some("sse")),
        ("sse", "/events", json!({}), Some("sse")),
        ("both", "/sse", json!({"type": "http"}), Some("http")),
        ("both", "/mcp", json!({"type": "sse"}), Some("sse")),
        ("both", "/sse", json!({"strategy": "http-only"}), Some("http")),
        ("sse", "/sse", json!({"strategy": "http-only"}), None),
        ("both", "/sse", json!({"strategy": "http-first"}), Some("http")),
        ("sse", "/mcp", json!({"strategy": "http-first"}), Some("sse")),
        ("both", "/mcp", json!({"strategy": "sse-only"}), Some("sse")),
        ("http", "/mcp", json!({"strategy": "sse-only"}), None),
        ("both", "/mcp", json!({"strategy": "sse-first"}), Some("sse")),
        ("http", "/sse", json!({"strategy": "sse-first"}), Some("http")),
    ];
    let remotes = cases.each_ref().map(|(speaks, ..)| Remote::start(&["--transport", speaks]));
    let entries = cases.iter().zip(&remotes).map(|((_, path, settings, _), remote)| {
        fixture::with(json!({"url": remote.url(path)}), settings.clone())
    });
    let host = Host::serving(
        entries.enumerate().map(|(index, entry)| (format!("case{index}"), entry)).collect(),
    )
    .await;

    for (index, (case, remote)) in cases.iter().zip(&remotes).enumerate() {
        println!("{case:?}");
        let connector = host.client(&format!("case{index}"));
        let Some(transport) = case.3 else {
            assert_explains(error(&first_error(&connector).await, UNAVAILABLE), &["strategy"]);
            continue;
        };
        assert_echoes(&connector.connect(Wire::Http).await).await;
        let call = remote.seen().into_iter().find(is_call).unwrap();
        assert_eq!(if call.target.contains("fixtureStream") { "sse" } else { "http" }, transport);
    }
}

#[tokio::test]
async fn server_url_and_its_query_are_used_as_written() {
    let remote = Remote::start(&[]);
    let host =
        Host::serving(json!({"notes": {"serverUrl": remote.url("/a%20b/mcp/?key=x%2By")}})).await;
    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert!(
        remote.seen().iter().all(|seen| seen.target == "/a%20b/mcp/?key=x%2By"),
        "{:?}",
        remote.seen()
    );
}

#[tokio::test]
async fn configured_headers_go_on_every_request() {
    let headers = json!({"headers": {"Authorization": "Bearer of-the-server", "X-Team": "blue"}});
    for (path, methods) in [
        ("/mcp", &[Method::POST, Method::GET, Method::DELETE][..]),
        ("/sse", &[Method::POST, Method::GET]),
    ] {
        let remote = Remote::start(&["--era", "both"]);
        let mut host = serving(&remote, path, headers.clone()).await;
        for wire in Wire::ALL {
            assert_echoes(&host.client("notes").header("x-team", "red").connect(wire).await).await;
        }
        eventually("a stream is open", async || {
            remote.seen().iter().any(|seen| seen.method == Method::GET)
        })
        .await;
        host.stop().await;
        for seen in remote.seen() {
            assert_eq!(
                [seen.header("authorization"), seen.header("x-team")],
                [Some("Bearer of-the-server"), Some("blue")],
                "{seen:?}"
            );
        }
        assert!(
            methods.iter().all(|method| remote.seen().iter().any(|seen| seen.method == method))
        );
    }
}

#[tokio::test]
async fn a_legacy_server_is_told_the_revision_that_it_chose() {
    let remote = Remote::start(&["--revision", "2025-06-18"]);
    let host = serving(&remote, "/mcp", json!({})).await;
    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(
        remote.seen().into_iter().find(is_call).unwrap().header("mcp-protocol-version"),
        Some("2025-06-18")
    );
}

#[tokio::test]
async fn plain_json_replies_and_streams_left_open_are_understood() {
    for flag in ["--json", "--leave-open"] {
        let remote = Remote::start(&["--era", "both", flag]);
        let host = serving(&remote, "/mcp", json!({})).await;
        for wire in [Wire::Http, Wire::Modern] {
            let client = host.client("notes").connect(wire).await;
            // Reading to the end shows that the client's own response does end.
            let reply = Reply::to(client.post(request(
                1,
                "tools/call",
                json!({"name": "echo", "arguments": {"text": flag}}),
            )))
            .await;
            assert_eq!(mcpbay_tests::client::text(&reply.message()), flag);
        }
    }
}

#[tokio::test]
async fn a_stale_upstream_session_is_made_anew_and_the_client_never_knows() {
    let remote = Remote::start(&[]);
    let host = serving(&remote, "/mcp", json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    client.result("resources/subscribe", json!({"uri": "fixture://a"})).await;
    for count in 1..=2 {
        remote.forget_sessions();
        assert_eq!(client.text("count", json!({})).await, count.to_string());
        eventually("the subscription is back", async || {
            remote.journal()["subscriptions"] == json!(["fixture://a"])
        })
        .await;
    }
}

#[tokio::test]
async fn an_sse_server_that_ends_its_stream_fails_open_calls_and_is_connected_again() {
    let remote = Remote::start(&["--transport", "sse"]);
    let host = serving(&remote, "/sse", json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let call = held(&client, "hang", json!({"label": "lost"})).await;
    let remote = remote.restart();

    assert_explains(error(&call.response().await, UNAVAILABLE), &["notes"]);
    eventually("calls work again", async || {
        client.call("echo", json!({})).await["result"].is_object()
    })
    .await;
    assert_omits(&remote.journal().to_string(), &["lost"]);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_again() {
    let remote = Remote::start(&["--era", "both"]);
    let host = serving(&remote, "/mcp", json!({})).await;
    let calls = || remote.seen().into_iter().filter(is_call).count();
    let mut failures = Vec::new();
    for wire in [Wire::Http, Wire::Modern] {
        let client = host.client("notes").connect(wire).await;
        let before = calls();
        failures.push((client.call("hang_up", json!({})).await, "ended"));
        for status in ["500", "502", "503"] {
            remote.intercept(move |seen| {
                answer(status.parse().unwrap(), "<html>trouble</html>").filter(|_| is_call(seen))
            });
            failures.push((client.call("count", json!({})).await, status));
        }
        remote.intercept(|_| None);
        assert_echoes(&client).await;
        assert_eq!(calls() - before, 5);
    }
    for (response, cause) in failures {
        assert_explains(error(&response, UNAVAILABLE), &["notes", cause]);
    }
}

#[tokio::test]
async fn a_passing_failure_decides_nothing_about_era_or_transport() {
    let remote = Remote::start(&["--era", "both"]);
    remote.intercept(|_| answer(503, ""));
    let host = serving(&remote, "/mcp", json!({})).await;
    let client = host.client("notes").connect(Wire::Modern).await;
    error(&client.call("echo", json!({})).await, UNAVAILABLE);

    remote.intercept(|_| None);
    eventually("calls work", async || client.call("echo", json!({})).await["result"].is_object())
        .await;
    assert_eq!(whoami(&client).await["era"], "modern");
}

#[tokio::test]
async fn an_endpoint_or_redirect_to_another_origin_is_not_followed() {
    let elsewhere = Remote::start(&[]);
    let pointing =
        Remote::start(&["--transport", "sse", "--endpoint", &elsewhere.url("/messages")]);
    let (redirecting, target) = (Remote::start(&[]), elsewhere.url("/mcp"));
    redirecting.intercept(move |_| {
        http::Response::builder().status(307).header("location", &target).body(String::new()).ok()
    });
    let host = Host::serving(json!({"pointing": {"url": pointing.url("/sse")}, "redirecting": {"url": redirecting.url("/mcp")}})).await;
    for (server, cause) in [("pointing", "origin"), ("redirecting", "redirect")] {
        let response = first_error(&host.client(server)).await;
        assert_explains(error(&response, UNAVAILABLE), &[server, cause]);
        assert_omits(&response.to_string(), &[&elsewhere.address.to_string()]);
    }
    assert!(elsewhere.seen().is_empty(), "{:?}", elsewhere.seen());
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed() {
    // Servers mounted in Starlette do this to add a slash.
    let remote = Remote::start(&[]);
    remote.intercept(|seen| {
        http::Response::builder()
            .status(307)
            .header("location", "/mcp/")
            .body(String::new())
            .ok()
            .filter(|_| seen.target == "/mcp")
    });
    assert_echoes(
        &serving(&remote, "/mcp", json!({})).await.client("notes").connect(Wire::Http).await,
    )
    .await;
}

#[tokio::test]
async fn the_upstream_url_is_in_nothing_that_a_client_receives() {
    let remote = Remote::start(&["--era", "both", "--endpoint", "/hidden-path/messages"]);
    // Bound but not listening, so it refuses connections and no other program can take the port.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (closed_address, address) =
        (closed.local_addr().unwrap().to_string(), remote.address.to_string());
    let url = remote.url("/hidden-path/mcp?key=hidden-key");
    let host = Host::serving(json!({
        "http": {"url": url},
        "sse": {"url": url, "strategy": "sse-only"},
        "closed": {"url": format!("http://{closed_address}/hidden-path/mcp?key=hidden-key")},
    }))
    .await;

    let response = first_error(&host.client("closed")).await;
    assert_explains(error(&response, UNAVAILABLE), &["closed", "refused"]);
    let mut received = response.to_string();
    received += &endpoint(&mut Events::open(host.client("sse").get_sse()).await).await;
    let mut clients = Vec::new();
    for (server, wire) in pairs(&["http", "sse"], &Wire::ALL) {
        let client = host.client(server).connect(wire).await;
        assert_echoes(&client).await;
        clients.push(client);
    }
    for status in [200, 400, 403, 404, 500, 401] {
        let url = url.clone();
        remote.intercept(move |_| {
            let response =
                http::Response::builder().status(status).header("content-location", &url);
            response
                .header("content-type", "text/html")
                .body(format!("<p>cannot serve {url}</p>"))
                .ok()
        });
        // An HTTP+SSE server answers on its stream, so a 200 from it is no failure yet.
        for client in clients.iter().filter(|client| {
            client.wire != Wire::Sse && (status != 200 || client.post_url.contains("/http/"))
        }) {
            let reply =
                Reply::to(client.post(request(1, "tools/call", json!({"name": "echo"})))).await;
            assert!(reply.message()["error"].is_object(), "{reply:?}");
            received += &format!("{reply:?}");
        }
    }
    received.extend(
        clients.iter().map(|client| format!("{} {:?}", client.handshake, client.received())),
    );
    assert_omits(
        &received,
        &[&address, &closed_address, "hidden-path", "hidden-key", "fixtureStream"],
    );
}
