//! The admin API as a program sees it.

use mcpbay_tests::{Host, http};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;

#[tokio::test]
async fn every_described_operation_exists_and_needs_the_admin_key() {
    let host = Host::builder().start().await;
    let description = host.api_json("/openapi.json").await;
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.len() >= 15, "{:?}", Vec::from_iter(paths.keys()));
    for (path, operations) in paths {
        let url = host.url.clone() + &path.replace("{id}", "absent").replace("{name}", "ABSENT");
        for method in operations.as_object().unwrap().keys() {
            let request = || http().request(method.to_uppercase().parse().unwrap(), &url);
            let as_client = request().bearer_auth(host.client_key()).send().await.unwrap();
            assert!([401, 403].contains(&as_client.status().as_u16()), "{method} {path}");
            let reply = request().bearer_auth(host.admin_key()).send().await.unwrap();
            assert!(reply.status() != 405 && reply.status().as_u16() < 500, "{method} {path}");
            assert_omits(reply.text().await.unwrap(), "no such path");
        }
    }
    for reference in description.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer} leads nowhere");
    }
}

#[tokio::test]
async fn a_server_has_the_fields_that_are_described() {
    let host = stored_notes(&[], json!({})).await;
    let described = &host.api_json("/openapi.json").await["components"]["schemas"]["ServerView"];
    let server = host.api_json("/servers/notes").await;
    for field in server.as_object().unwrap().keys() {
        assert!(described["properties"].get(field).is_some(), "{field} is not described");
    }
    for field in described["required"].as_array().unwrap() {
        assert!(server.get(field.as_str().unwrap()).is_some(), "{field} is missing");
    }
    assert_eq!(server["url"], host.mcp_url("notes"));
    assert_eq!(server["tools"], connect(&host, "notes").await.tool_names().await.len());
}

#[tokio::test]
async fn bad_requests_are_explained_and_store_nothing() {
    let host = Host::builder().start().await;
    let with = |more: Value| json!({"definition": definition("a", &[], more)});
    for (body, expected) in [
        (json!({}), "definition"),
        (with(json!({"team": ["x"]})), "unknown field `team`"),
        (with(json!({"sharing": "all"})), "`session`"),
        (with(json!({"prefix": "a/b"})), "`prefix`"),
        (with(json!({"name": " "})), "name is empty"),
        (with(json!({"command": []})), "`command` is empty"),
        (with(json!({"env": {"KEY": MASK}})), "`env.KEY`"),
        (with(json!({"env": "KEY=hunter22"})), "expected a map"),
        (json!({"definition": definition("a", &[], json!({})), "id": ".."}), "an id must be"),
    ] {
        let (status, reply) = ask(&host, Method::POST, "/servers", body).await;
        assert_eq!(status, 400, "{reply}");
        assert_says(&reply["error"], &[expected]);
        assert_omits(&reply, "hunter22");
    }
    assert_eq!(ask(&host, Method::POST, "/servers/a/restart", json!({})).await.0, 404);
    assert_eq!(ask(&host, Method::PATCH, "/servers", json!({})).await.0, 405);
    assert_eq!(names(&host).await, [""; 0]);
}

#[tokio::test]
async fn an_import_is_idempotent_and_overwrites_nothing() {
    let host = Host::builder().start().await;
    let import = async |servers: &[Value], partial: bool| {
        let body = json!({"servers": servers, "partial": partial});
        let report = ask(&host, Method::POST, "/import", body).await.1;
        Vec::from_iter(report.as_array().unwrap().iter().map(|row| row["outcome"].clone()))
    };
    let notes = [definition("Café Notes", &[], json!({}))];
    assert_eq!(import(&notes, false).await, ["added"]);
    let client = connect(&host, "cafe-notes").await;
    let first = instance(&client).await;
    assert_eq!(import(&notes, false).await, ["unchanged"]);

    let mixed = [
        definition("Café Notes", &["--era", "both"], json!({})),
        definition("cafe-notes", &[], json!({})),
        definition("cafe notes", &[], json!({"prefix": "other"})),
    ];
    assert_eq!(import(&mixed, false).await, ["clash", "clash", "skipped"]);
    assert_eq!(names(&host).await, ["Café Notes"]);
    assert_eq!(import(&mixed, true).await, ["clash", "clash", "added"]);
    assert_ne!(instance(&connect(&host, "other").await).await, first);
    assert_eq!(instance(&client).await, first);
}

#[tokio::test]
async fn work_that_is_not_waited_for_shows_in_the_status() {
    let host = Host::builder().start().await;
    let body = json!({"definition": definition("mute", &["--mute"], json!({})), "wait": false});
    let (_, server) = ask(&host, Method::POST, "/servers", body).await;
    assert_eq!(server["operation"], "install");
    host.wait_for_status("mute", "starting").await;

    // It does not queue behind the handshake, which would end as `failed`.
    let (_, server) = ask(&host, Method::POST, "/servers/mute/disable", json!({})).await;
    assert_eq!((&server["status"], server.get("operation")), (&json!("disabled"), None));
    assert_omits(host.output(), "handshake");
}

#[tokio::test]
async fn a_log_is_followed_until_its_server_is_purged() {
    let host = stored_notes(&[], json!({})).await;
    let mut log =
        host.api(Method::GET, "/servers/notes/logs?follow=true&tail=0").send().await.unwrap();
    connect(&host, "notes").await.text("stderr", json!({"text": "a new line"})).await;
    let chunk = mcpbay_tests::in_time("a line comes", log.chunk()).await.unwrap().unwrap();
    assert_eq!(chunk, "a new line\n");
    assert_eq!(host.api_text("/servers/notes/logs?tail=1").await, "a new line\n");

    cli(&host, "server purge notes").await.success();
    mcpbay_tests::in_time("the log ends", log.text()).await.unwrap();
}
