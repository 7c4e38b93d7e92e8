//! The SDK's host calls, logging and manifest, in the real sandbox.

use std::fs;

use serde_json::json;

use crate::project::{Project, assert_ends, assert_says};

#[test]
fn a_plugin_gets_what_it_asks_for_and_a_sample_gives() {
    let project = Project::new("lookup", "importer");
    let write = |file, text: &str| fs::write(project.path(file), text).unwrap();
    write("src/lib.rs", include_str!("fixtures/lookup.rs"));
    project.plugin(&["build"]).success();
    let shown = project.plugin(&["inspect", "lookup.wasm"]).success();
    assert_says(shown, &["catalog.example.com", "CATALOG_KEY", "storage"]);

    let (granted, other) = ("https://catalog.example.com/list", "https://other.example.com/list");
    let body = json!({"notes": "https://notes.example.com/mcp"});
    let given = json!({
        "settings": {"prefix": "acme-"},
        "secrets": {"CATALOG_KEY": "sesame"},
        "http": [{"url": granted, "body": body}, {"url": other, "body": body}],
    });
    let test = |text| {
        write("samples/text", text);
        project.plugin(&["test", "lookup.wasm", "samples/text"])
    };
    assert_ends(test(granted), 3, &["missing field `prefix`"]);

    write("samples/host.json", &given.to_string());
    let tried = test(granted);
    assert_says(&tried.stderr, &["WARN", r#"stored ["url"]"#]);
    let output = tried.json();
    assert_eq!(output["servers"][0]["name"], "acme-notes");
    assert_eq!(output["requests"][0]["headers"]["x-key"], "sesame");

    assert_ends(test(other), 3, &["other.example.com"]);
    assert_ends(test("panic"), 4, &["told to panic", "src/lib.rs:", "trapped"]);
}

#[test]
fn a_project_that_makes_no_plugin_is_told_why() {
    let project = Project::new("unfinished", "importer");
    let build = |source: &str| {
        fs::write(project.path("src/lib.rs"), source).unwrap();
        project.plugin(&["build"])
    };
    assert_ends(build("fn broken() -> u8 { \"text\" }"), 1, &["mismatched types", "cargo failed"]);
    assert_ends(build(""), 1, &["export macros"]);
    let misspelt = include_str!("fixtures/lookup.rs").replace("\"hosts\"", "\"host\"");
    assert_ends(build(&misspelt), 1, &["manifest", "`host`"]);
    assert!(!project.wasm().exists());
}
