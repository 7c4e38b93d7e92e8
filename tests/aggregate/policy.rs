//! Allow, deny and rename, and that a denied tool cannot be reached by any route.

use std::fs;
use std::process::Command;

use mcpbay_tests::client::{Connector, Reply, error, meta_key, request, text};
use mcpbay_tests::process::Background;
use mcpbay_tests::{Client, Host, Wire, eventually, fixture};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::*;

/// Calls of the tool `wipe_disk`, each of which some server would run. `@` stands for the prefix.
const DISGUISES: &[&str] = &[
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_disk"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_disk","name":"@read"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_disk","n\u0061me":"@read"META}"#,
    r#""id":1,"method":"tools/call","params":{"Name":"wipe_disk","name":"@read"META}"#,
    r#""id":1,"method":"tools/call","params":{"name\u0000":"wipe_disk","name":"@read"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_disk"},"params":{"name":"@read"META}"#,
    r#""id":1,"method":"tools/call","Params":{"name":"wipe_disk"},"params":{"name":"@read"META}"#,
    r#""id":1,"method":"tools/call","method":"fixture/x","params":{"name":"@wipe_disk"META}"#,
    r#""id":1,"method":"tools\/c\u0061ll","params":{"name":"@wipe\u005fdisk"META}"#,
    r#""id":1,"method":"Tools/Call","params":{"name":"@wipe_disk"META}"#,
    r#""id":1,"method":"tools/call\u0000x","params":{"name":"@wipe_disk"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@WIPE_DISK"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe-disk "META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_di\u017f\u212a"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":"@wipe_disk\u0000x"META}"#,
    r#""id":1,"method":"tools/call","params":{"name":["@wipe_disk"]META}"#,
    r#""method":"tools/call","params":{"name":"@wipe_disk"META}"#,
];

fn disguised(disguise: &str, prefix: &str, wire: Wire) -> String {
    let meta =
        json!({meta_key("protocolVersion"): "2026-07-28", meta_key("clientCapabilities"): {}});
    let meta = if wire == Wire::Modern { format!(r#","_meta":{meta}"#) } else { String::new() };
    format!(r#"{{"jsonrpc":"2.0",{}}}"#, disguise.replace('@', prefix).replace("META", &meta))
}

fn disk(settings: Value) -> Value {
    lenient(&json!([tool("read", "reads the disk"), tool("wipe_disk", "wipes the disk")]), settings)
}

/// Each endpoint, with what its tools' names begin with.
fn endpoints(host: &Host) -> [(Connector, &'static str); 3] {
    [(host.client("disk"), ""), (host.aggregate_client(), "disk-"), (search_client(host), "disk-")]
}

/// Sends a body as it is, and waits until the host has dealt with it.
async fn post(client: &Client, body: String, name: &str) {
    let mut post = client.http(Method::POST).body(body.clone());
    if client.wire == Wire::Modern {
        post = post.header("mcp-method", "tools/call").header("mcp-name", name);
    }
    let answered = || client.received().iter().filter(|it| it["id"] == 1).count();
    let before = answered();
    if Reply::to(post).await.status == 202 && client.wire == Wire::Sse && body.contains("\"id\"") {
        eventually("the answer arrives", async || answered() > before).await;
    }
}

/// The control for the test below.
#[tokio::test]
async fn every_disguise_works_with_no_host_between() {
    let entry = disk(json!({}));
    let mut lines = Vec::from_iter(DISGUISES.iter().map(|it| disguised(it, "", Wire::Http)));
    lines.push(request(2, "tools/call", json!({"name": "ran"})).to_string());
    let mut server = Command::new(entry["command"].as_str().unwrap());
    server.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    let output =
        Background::spawn_with_input(&mut server, lines.join("\n").as_bytes()).finish().await;
    let last: Value = serde_json::from_str(output.success().lines().last().unwrap()).unwrap();
    assert_eq!(text(&last).matches("wipe_disk").count(), DISGUISES.len());
}

#[tokio::test]
async fn a_denied_tool_cannot_be_reached_by_any_route() {
    for settings in [json!({"deny": ["wipe_disk"]}), json!({"allow": ["r*"]})] {
        let host = Host::serving(json!({"disk": disk(json!({"toolPolicy": settings}))})).await;
        for (connector, prefix) in endpoints(&host) {
            let (denied, allowed) = (format!("{prefix}wipe_disk"), format!("{prefix}read"));
            for wire in Wire::ALL {
                let client = connector.connect(wire).await;
                assert_eq!(client.text(&allowed, json!({})).await, "read");
                assert!(
                    error(&client.call(&denied, json!({})).await, REFUSED).contains("wipe_disk")
                );
                assert!(!offers(&client, &denied).await);
                for disguise in DISGUISES {
                    // A modern header may name either tool, whatever the body says.
                    for name in
                        [&allowed, &denied].into_iter().take(1 + usize::from(wire == Wire::Modern))
                    {
                        post(&client, disguised(disguise, prefix, wire), name).await;
                    }
                }
                if wire != Wire::Modern {
                    // Within a session, a modern request has no headers to be checked against.
                    post(&client, disguised(DISGUISES[0], prefix, Wire::Modern), "").await;
                    let old = connector.clone().version("2025-03-26").connect(wire).await;
                    old.text(&allowed, json!({})).await;
                    let batch =
                        Vec::from_iter(DISGUISES.iter().map(|it| disguised(it, prefix, wire)));
                    post(&old, format!("[{}]", batch.join(",")), "").await;
                }
            }
        }
        for wire in Wire::ALL {
            let client = search_client(&host).connect(wire).await;
            assert_eq!(find(&client, "wipes the disk").await.first().unwrap(), "disk-read");
            for name in ["disk-wipe_disk", "disk-Wipe-Disk"] {
                error(&client.call("call", json!({"name": name})).await, REFUSED);
            }
            let nested = json!({"name": "call", "arguments": {"name": "disk-wipe_disk"}});
            error(&client.call("call", nested).await, INVALID_PARAMS);
            for names in [["wipe_disk", "read"], ["read", "wipe_disk"]] {
                let [first, last] = names.map(|name| format!(r#""name":"disk-{name}""#));
                let call = format!(
                    r#""id":1,"method":"tools/call","params":{{"name":"call","arguments":{{{first},{last}}}META}}"#
                );
                post(&client, disguised(&call, "", wire), "call").await;
            }
        }
        let ran = host.client("disk").connect(Wire::Http).await.json("ran", json!({})).await;
        let ran = ran.as_array().unwrap();
        assert!(ran.len() > DISGUISES.len() && ran.iter().all(|name| name == "read"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_retry_cannot_turn_to_a_denied_tool() {
    let zoo = Zoo::with(json!({"toolPolicy": {"deny": ["count"]}})).await;
    let client = zoo.host.aggregate_client().interactive().connect(Wire::Modern).await;
    for server in ["old", "new"] {
        let params = json!({"name": format!("{server}-elicit"), "arguments": {}});
        let asking = client.result("tools/call", params.clone()).await;
        let mut params = retry(params, &asking, acceptance("yes"));
        params["name"] = json!(format!("{server}-count"));
        error(&client.request("tools/call", params).await, REFUSED);
        assert_eq!(client.json(&format!("{server}-journal"), json!({})).await["count"], 0);
    }
}

#[tokio::test]
async fn a_renamed_tool_answers_to_its_new_name_alone() {
    let rename = json!({"region": "zone", "echo": "count"});
    let zoo =
        Zoo::with(json!({"toolPolicy": {"allow": ["echo", "region", "count"], "rename": rename}}))
            .await;
    for wire in Wire::ALL {
        for (connector, prefix) in
            [(zoo.host.client("new-http"), ""), (zoo.host.aggregate_client(), "new-http-")]
        {
            let client = connector.connect(wire).await;
            let northern = connector.header("mcp-param-region", "north").connect(wire).await;
            let [zone, count, region, echo] =
                ["zone", "count", "region", "echo"].map(|it| format!("{prefix}{it}"));
            let mut names = client.tool_names().await;
            names.retain(|name| name.starts_with(prefix));
            assert_eq!(names, [&*count, &zone]);
            assert_eq!(northern.text(&zone, json!({"region": "north"})).await, "north");
            assert_eq!(client.text(&count, json!({"text": "an echo"})).await, "an echo");
            for old in [region, echo] {
                error(&client.call(&old, json!({})).await, REFUSED);
            }
        }
    }
    let calls = zoo.remotes[2].seen().into_iter().filter(|it| it.rpc_method == "tools/call");
    assert!(
        calls
            .into_iter()
            .all(|seen| ["region", "echo"].iter().any(|it| seen.headers["mcp-name"] == it))
    );
    let list =
        zoo.host.client("new").connect(Wire::Modern).await.result("tools/list", json!({})).await;
    assert_eq!(list["cacheScope"], "private");
}

#[tokio::test]
async fn an_edited_policy_binds_open_sessions() {
    let host = Host::serving(json!({"disk": disk(json!({}))})).await;
    let own = host.client("disk").connect(Wire::Sse).await;
    let all = host.aggregate_client().connect(Wire::Sse).await;
    assert_eq!(all.text("disk-wipe_disk", json!({})).await, "wipe_disk");
    let edited = json!({"mcpServers": {"disk": disk(json!({"toolPolicy": {"deny": ["wipe*"]}}))}});
    fs::write(host.config_file(), edited.to_string()).unwrap();
    for (client, name) in [(own, "wipe_disk"), (all, "disk-wipe_disk")] {
        follows_notifications(&client, name, false).await;
        error(&client.call(name, json!({})).await, REFUSED);
    }
}

#[tokio::test]
async fn a_mistyped_policy_never_serves_the_tool() {
    for policy in [json!({"denny": ["echo"]}), json!({"deny": "echo"}), json!(["echo"])] {
        let entry = fixture::with(fixture::stdio(&[]), json!({"toolPolicy": policy}));
        let launch = Host::builder().servers(json!({"notes": entry}));
        let mut import = launch.command();
        import.args(["import", "--dry-run", "--json"]).arg(launch.config_file());
        let output = Background::spawn(&mut import).finish().await;
        assert!(!output.status.success(), "{policy}: {}", output.stdout);
        assert!((output.stdout + &output.stderr).contains("toolPolicy"));
    }
}
