//! Remote servers: the choice of transport, and health checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcpbay_tests::Host;
use mcpbay_tests::fixture::Remote;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn the_strategy_says_which_transports_are_tried() {
    let (http, sse) =
        (Remote::start(&["--transport", "http"]), Remote::start(&["--transport", "sse"]));
    let both = Remote::start(&[]);
    let host = Host::serving(json!({
        "http-at-sse": {"url": http.url("/sse")},
        "sse-at-mcp": {"url": sse.url("/mcp")},
        "sse-first": {"url": both.url("/mcp"), "strategy": "sse-first"},
        "http-only": {"url": sse.url("/mcp"), "strategy": "http-only"},
        "sse-only": {"url": http.url("/sse"), "strategy": "sse-only"},
    }))
    .await;
    for name in ["http-at-sse", "sse-at-mcp", "sse-first"] {
        instance(&connect(&host, name).await).await;
    }
    assert_eq!(both.seen()[0].method, "GET");
    for name in ["http-only", "sse-only"] {
        assert_ne!(host.server(name).await["status"], "running");
    }
}

#[tokio::test]
async fn health_checks_see_a_remote_server_go_and_come_back_with_no_call() {
    let (remote, is_down) = (Remote::start(&[]), Arc::new(AtomicBool::new(false)));
    let seen_down = is_down.clone();
    remote.intercept(move |_| {
        let outage = http::Response::builder().status(503).body(String::new()).unwrap();
        seen_down.load(Ordering::SeqCst).then_some(outage)
    });
    let host =
        Host::serving(json!({"far": {"url": remote.url("/mcp"), "healthCheckInterval": 0.2}}))
            .await;
    assert_eq!(host.server("far").await["status"], "running");

    is_down.store(true, Ordering::SeqCst);
    host.wait_for_status("far", "failed").await;
    assert_says(&host.server("far").await["error"], &["503"]);
    is_down.store(false, Ordering::SeqCst);
    host.wait_for_status("far", "running").await;
}
