use std::fs;

use mcpbay_tests::{Host, Wire, fixture};
use serde_json::json;

use crate::support::{assert_mentions, config, import, names};

fn off(program: &str) -> serde_json::Value {
    json!({"command": program, "disabled": true})
}

#[tokio::test]
async fn an_imported_server_is_served_and_importing_it_again_changes_nothing() {
    let host = Host::builder().start().await;
    let entry = fixture::with(fixture::stdio(&[]), json!({"env": {"KEY": "hush"}}));
    let text = config(json!({"Café notes": entry}));
    let first = import(&host, &text, &["--json"]).await.json();
    assert_eq!([&first[0]["outcome"], &first[0]["prefix"]], ["added", "cafe-notes"]);
    let client = host.client("cafe-notes").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");

    let second = import(&host, &text, &["--json"]).await.json();
    assert_eq!((&second[0]["outcome"], &second[0]["id"]), (&json!("unchanged"), &first[0]["id"]));
    assert_eq!(names(&host).await, ["Café notes"]);
}

#[tokio::test]
async fn with_a_bad_entry_or_a_clash_nothing_is_stored_unless_asked() {
    let host = Host::builder().start().await;
    let text = config(json!({"a": off("one"), "hollow": {}}));
    assert_mentions(&import(&host, &text, &[]).await.failure(), &["`hollow`", "--partial"]);
    assert!(names(&host).await.is_empty());
    import(&host, &text, &["--partial"]).await.failure();
    assert_eq!(names(&host).await, ["a"]);

    let text = config(json!({"a": off("two"), "b": off("three")}));
    assert_mentions(&import(&host, &text, &[]).await.failure(), &["server `a`", "--partial"]);
    assert_eq!(names(&host).await, ["a"]);
    import(&host, &text, &["--partial"]).await.failure();
    assert_eq!(names(&host).await, ["a", "b"]);
    assert_eq!(host.server("a").await["definition"]["command"], json!(["one"]));
}

#[tokio::test]
async fn serve_reads_any_format() {
    let (launch, remote) = (Host::builder(), fixture::Remote::start(&[]));
    let files = [
        ("a.toml", format!("[mcp_servers.a]\ncommand = {:?}", fixture::program())),
        ("b.yaml", format!("extensions:\n  b:\n    uri: {}", remote.url("/mcp"))),
        ("c.txt", format!("claude mcp add c -- npx -y mcp-remote {}", remote.url("/sse"))),
    ];
    for (file, text) in &files {
        fs::write(launch.dir().join(file), text).unwrap();
    }
    let host = launch.args(files.map(|(file, _)| file)).start().await;
    for prefix in ["a", "b", "c"] {
        let client = host.client(prefix).connect(Wire::Http).await;
        assert_eq!(client.text("echo", json!({"text": prefix})).await, prefix);
    }
}

#[tokio::test]
async fn a_bare_url_reaches_a_server_that_speaks_the_other_transport() {
    let sse = fixture::Remote::start(&["--transport", "sse"]);
    let http = fixture::Remote::start(&["--transport", "http"]);
    let servers = json!({"a": {"url": sse.url("/mcp")}, "b": {"url": http.url("/sse")}});
    let host = Host::serving(servers).await;
    for prefix in ["a", "b"] {
        let client = host.client(prefix).connect(Wire::Http).await;
        assert_eq!(client.text("echo", json!({"text": prefix})).await, prefix);
    }
}

#[tokio::test]
async fn a_value_that_looks_like_a_number_keeps_its_digits() {
    let host = Host::builder().start().await;
    let mut add =
        vec!["server", "add", "Team chat", "--no-install", "--url", "http://127.0.0.1/mcp"];
    add.extend(["--set", "oauth.client_id=1234567890.1234567890120", "--set", "callTimeout=1.50"]);
    host.cli(&add).await.success();
    let definition = &host.server("Team chat").await["definition"];
    assert_eq!(definition["oauth"]["client_id"], "1234567890.1234567890120");
    assert_eq!(definition["callTimeout"], 1.5);
}

#[tokio::test]
async fn a_purge_by_name_advises_a_command_that_works() {
    let host = Host::builder().start().await;
    import(&host, &config(json!({"Team notes": off("one")})), &[]).await.success();
    let advice = host.cli(&["server", "purge", "Team notes"]).await.success();
    assert_mentions(&advice, &["`mcpbay server purge team-notes --data`"]);
    host.cli(&["server", "purge", "team-notes", "--data"]).await.success();
}
