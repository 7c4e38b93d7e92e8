//! All of a caller's servers as one.

use mcpbay_tests::{Host, Wire, fixture};
use serde_json::json;

#[tokio::test]
async fn one_dead_server_hides_no_tools_but_its_own() {
    let host = Host::serving(json!({
        "old": fixture::stdio(&[]),
        "dead": fixture::stdio(&["--exit-at-start", "broken"]),
        "new": fixture::stdio(&["--era", "modern"]),
    }))
    .await;
    for wire in Wire::ALL {
        let client = host.aggregate_client().connect(wire).await;
        let names = client.tool_names().await;
        for tool in ["old-echo", "new-echo"] {
            assert!(names.contains(&tool.to_owned()), "{names:?}");
            assert_eq!(client.text(tool, json!({"text": tool})).await, tool);
        }
    }
}

#[tokio::test]
async fn long_names_are_shortened_apart_and_the_same_way_after_a_restart() {
    let long = |end: &str| format!("long_{}_{end}", "x".repeat(53));
    let entry = fixture::stdio(&["--extra-tool", &long("one"), "--extra-tool", &long("two")]);
    let mut host = Host::serving(json!({"notes": entry})).await;
    let names = host.aggregate_client().connect(Wire::Http).await.tool_names().await;
    assert!(names.iter().all(|name| name.len() <= 64), "{names:?}");
    let shortened: Vec<_> = names.iter().filter(|name| name.contains("long_")).collect();
    assert!(shortened.len() == 2 && shortened[0] != shortened[1], "{names:?}");

    // A client that remembers a name need not list again.
    host.restart().await;
    let client = host.aggregate_client().connect(Wire::Modern).await;
    assert_eq!(client.text(shortened[1], json!({"text": "found"})).await, "found");
    assert_eq!(client.tool_names().await, names);
}
