//! Each kind's template, from `plugin new` to a call through a real host.

use std::fs;

use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Host, Wire, eventually};
use serde_json::json;

use crate::project::{Project, assert_says};

fn made_and_tested(kind: &str) -> Project {
    let name = format!("acme-{kind}");
    let project = Project::new(&name, kind);
    let tested = project.cargo(&["test"]).success();
    assert!(tested.contains("test tests::"), "{tested}");
    project.cargo(&["clippy", "--all-targets", "--", "-D", "warnings"]).success();
    project.cargo(&["fmt", "--all", "--check"]).success();

    let built = project.plugin(&["build"]).success();
    let shown = project.plugin(&["inspect", built.trim(), "--json"]).json();
    assert_eq!([&shown["name"], &shown["kind"], &shown["version"]], [&name, kind, "0.1.0"]);
    assert_says(project.plugin(&["inspect", built.trim()]).success(), &["asks for  nothing"]);

    let tried = project.plugin(&["test"]);
    assert_says(&tried.stderr, &["ok ./samples/"]);
    assert_eq!(tried.success(), "", "every sample has an expected output");
    project
}

#[tokio::test]
async fn a_new_importer_reads_a_hosts_config() {
    let (project, remote) = (made_and_tested("importer"), Remote::start(&[]));
    let launch = project.drop_into(Host::builder());
    fs::write(launch.dir().join("bookmarks"), format!("notes = {}", remote.url("/mcp"))).unwrap();
    let host = launch.args(["--importer", "acme-importer", "bookmarks"]).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
}

#[tokio::test]
async fn a_new_transport_carries_a_hosts_calls() {
    let project = made_and_tested("transport");
    let notes = fixture::with(fixture::stdio(&[]), json!({"transportPlugin": "acme-transport"}));
    let launch = project.drop_into(Host::builder().servers(json!({"notes": notes})));
    let host = launch.args(["--disable-plugin", "stdio-bridge"]).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    let text = "two\nlines, and many chunks ".repeat(20_000);
    assert!(client.text("echo", json!({"text": text})).await == text);
}

#[tokio::test]
async fn a_new_auth_plugin_logs_a_host_in() {
    let project = made_and_tested("auth");
    let (vendor, server) =
        (Remote::start(&[]), Remote::start(&["--require-header", "authorization: Bearer brief"]));
    vendor.intercept(|_| Some(http::Response::new(json!({"token": "brief"}).to_string())));
    let settings = json!({"tokenUrl": vendor.url("/token"), "apiKey": "long-lived"});
    let auth = json!({"plugin": "acme-auth", "settings": settings});
    let launch =
        Host::builder().servers(json!({"notes": {"url": server.url("/mcp"), "auth": auth}}));
    let host = project.drop_into(launch).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
    eventually("its log arrives", async || host.output().contains("a token was issued")).await;
}

#[tokio::test]
async fn a_new_filter_refuses_a_hosts_call() {
    let project = made_and_tested("filter");
    let filter = json!({"plugin": "acme-filter", "settings": {"words": ["drop table"]}});
    let notes = fixture::with(fixture::stdio(&[]), json!({"filters": [filter]}));
    let host = project.drop_into(Host::builder().servers(json!({"notes": notes}))).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
    let refused = client.call("echo", json!({"text": "DROP TABLE notes"})).await;
    assert_says(refused.to_string(), &["may not hold `drop table`"]);
}
