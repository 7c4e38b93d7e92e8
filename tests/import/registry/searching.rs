use mcpbay_tests::Host;
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::process::{Output, run};
use serde_json::json;

use super::mock::{self, entry, official};
use crate::support::assert_mentions;

fn search(registry: &str, arguments: &[&str]) -> Output {
    run(Host::builder().command().args(["search", "--registry", registry]).args(arguments))
}

#[test]
fn a_search_follows_pages_and_leaves_out_old_and_deleted_entries() {
    let mut entries =
        Vec::from_iter((0..7).map(|n| entry(&format!("com.example/notes-{n}"), json!({}))));
    official(&mut entries[1])["status"] = json!("deleted");
    official(&mut entries[2])["isLatest"] = json!(false);
    official(&mut entries[3])["status"] = json!("deprecated");
    entries[6]["server"]["description"] = json!("Keeps Markdown\u{1b}[2J");
    entries.push(entry("com.example/tides", json!({})));
    let registry = mock::serving(entries);
    let found = |arguments: &[&str]| {
        let found = search(&registry.url("/"), &[arguments, &["--json"]].concat()).json();
        let names = found.as_array().unwrap().iter().map(|server| server["name"].as_str().unwrap());
        String::from_iter(names.map(|name| name.chars().last().unwrap()))
    };
    assert_eq!(found(&["Notes"]), "03456");
    assert_eq!(found(&["markdown", "notes"]), "6");
    assert_eq!(found(&["notes", "--limit", "2"]), "03");
    assert_eq!(found(&["nothing"]), "");

    let table = search(&registry.url("/v0.1"), &["notes"]).success();
    assert_mentions(&table, &["com.example/notes-3  1.0.0", "(deprecated)"]);
    assert!(!table.contains('\u{1b}'));
}

#[test]
fn a_failing_registry_is_named_with_the_next_step() {
    let registry = Remote::start(&[]);
    let endless = json!({"servers": [], "metadata": {"nextCursor": "again"}}).to_string();
    for (status, body, words) in [
        (500, r#"{"error": "out of disk"}"#.to_owned(), ["out of disk", "try again later"]),
        (422, r#"{"detail": "bad limit"}"#.to_owned(), ["422", "bad limit"]),
        (404, String::new(), ["does not answer as", "--registry"]),
        (200, "<html>".to_owned(), ["does not answer as", "--registry"]),
        (200, "{}".to_owned(), ["does not answer as", "--registry"]),
        (200, endless, ["repeats a page", "try again later"]),
        (200, " ".repeat(11 << 20), ["10 MiB", "--registry"]),
    ] {
        registry.intercept(move |_| Some(mock::reply(status, body.clone())));
        assert_mentions(&search(&registry.url(""), &["notes"]).failure(), &words);
    }
    let url = registry.url("").replace("://", "://me:hush@");
    drop(registry);
    let message = search(&url, &["notes"]).failure();
    assert!(message.contains("cannot read from") && !message.contains("hush"), "{message}");
}
