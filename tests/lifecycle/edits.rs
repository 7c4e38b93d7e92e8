//! Edits, which never put a broken server in place of one that works.

use std::fs;

use mcpbay_tests::client::text;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Host, fixture};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn an_edit_keeps_sessions_and_lets_calls_in_flight_finish() {
    let tag = unique_word();
    let host = stored_notes(&["--tag", &tag], json!({"env": {"A": "1", "B": "1", "C": "1"}})).await;
    let client = connect(&host, "notes").await;
    let call = slow_call(&client).await;
    cli(&host, "server edit notes --env A=2 --unset env.C --set idleTimeout=90").await.success();

    assert_eq!(text(&call.response().await), "done");
    let env = client.json("env", json!({})).await;
    assert_eq!((&env["A"], &env["B"], env.get("C")), (&json!("2"), &json!("1"), None));
    assert_eq!(host.server("notes").await["definition"]["idleTimeout"], 90.0);
    assert_eq!(processes(&tag), 1);
}

#[tokio::test]
async fn a_broken_edit_changes_nothing() {
    let mut host = stored_notes(&[], json!({})).await;
    let (client, tag) = (connect(&host, "notes").await, unique_word());
    let (before, definition) =
        (instance(&client).await, host.server("notes").await["definition"].take());
    for (change, cause) in [
        ("-- FIXTURE --exit-at-start no-licence", "no-licence"),
        (&*format!("--set startTimeout=1 -- FIXTURE --mute --tag {tag}"), "startTimeout"),
        ("-- no-such-program", "no-such-program"),
        ("--env A=${ABSENT}", "mcpbay secret set ABSENT"),
        ("--set sharing=all", "sharing"),
        ("--set shraing=team", "shraing"),
        ("--unset env.NOPE", "env.NOPE"),
        ("--", "say what to change"),
    ] {
        assert_says(cli(&host, &format!("server edit notes {change}")).await.failure(), &[cause]);
        assert_eq!(instance(&client).await, before);
    }
    assert_eq!(processes(&tag), 0);
    host.restart().await;
    assert_eq!(host.server("notes").await["definition"], definition);
}

#[tokio::test]
async fn a_new_name_keeps_the_url_and_a_new_prefix_moves_it() {
    let host = stored_notes(&[], json!({})).await;
    add(&host, definition("diary", &[], json!({}))).await;
    cli(&host, "server edit notes --name Memos").await.success();
    assert_eq!(host.server("Memos").await["url"], host.mcp_url("notes"));

    assert_says(
        cli(&host, "server edit notes --prefix diary").await.failure(),
        &["server `diary`"],
    );
    cli(&host, "server edit notes --prefix memos").await.success();
    assert_eq!(host.client("notes").initialize().await.status, 404);
    instance(&connect(&host, "memos").await).await;
}

#[tokio::test]
async fn a_server_can_become_another_kind_from_a_file() {
    let host = stored_notes(&[], json!({})).await;
    let (client, remote) = (connect(&host, "notes").await, fixture::Remote::start(&[]));
    let config = json!({"mcpServers": {"notes": {"url": remote.url("/mcp")}}});
    fs::write(host.dir().join("new.json"), config.to_string()).unwrap();
    cli(&host, "server edit notes --file new.json").await.success();
    client.text("count", json!({})).await;
    assert_eq!(remote.journal()["count"], 1);
}

#[tokio::test]
async fn narrowing_the_teams_shuts_out_an_open_session() {
    let host = stored_notes(&[], json!({})).await;
    let client = connect(&host, "notes").await;
    cli(&host, r#"server edit notes --set teams=["research"]"#).await.success();
    let call = client.post(mcpbay_tests::client::request(1, "tools/call", json!({"name": "echo"})));
    assert!([403, 404].contains(&call.send().await.unwrap().status().as_u16()));
}

#[tokio::test]
async fn of_parallel_adds_under_one_name_one_wins() {
    let host = Host::builder().start().await;
    let adds = (0..8).map(|number| {
        let definition = definition("notes", &[], json!({"env": {"N": number.to_string()}}));
        ask(&host, Method::POST, "/servers", json!({"definition": definition}))
    });
    let mut statuses =
        Vec::from_iter(futures_util::future::join_all(adds).await.iter().map(|r| r.0));
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
}

#[tokio::test]
async fn an_edit_leaves_the_rest_of_an_entry_as_it_is() {
    let env = json!({"A": "$HOME", "B": "$${B}", "C": "${C:-c}", "D": ""});
    let flags = ["--tag", "$HOME {x} $${Y} 'a b'", "--extra-tool", "{env:Z}"];
    let host = stored_notes(&flags, json!({"env": env, "limits": "none"})).await;
    let client = connect(&host, "notes").await;
    let mut expected = host.server("notes").await["definition"].take();
    let env = client.json("env", json!({})).await;
    cli(&host, "server edit notes --set callTimeout=9").await.success();
    expected["callTimeout"] = json!(9.0);
    assert_eq!(host.server("notes").await["definition"], expected);
    assert_eq!(client.json("env", json!({})).await, env);
}
