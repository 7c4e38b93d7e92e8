//! The official conformance suite, through a prefix and under default sharing, on the Python SDK's own test server.
//! `fixtures/conformance/modern-client-legacy-server.yml` lists the checks that cannot pass across eras, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use mcpbay_tests::client::{LEGACY, MODERN};
use mcpbay_tests::process::Background;
use mcpbay_tests::tools::{self, PYTHON_SDK_1, PYTHON_SDK_2};
use mcpbay_tests::{Client, Host, Wire, paths};
use serde_json::{Value, json};

fn suite() -> PathBuf {
    tools::typescript_sdks().join("node_modules/@modelcontextprotocol/conformance")
}

fn fixture(name: &str) -> PathBuf {
    paths::workspace().join("tests/fixtures/conformance").join(name)
}

/// The items of the `server:` list in one of the suite's YAML files.
fn server_list(file: PathBuf) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let list = text
        .lines()
        .skip_while(|line| *line != "server:")
        .skip(1)
        .take_while(|line| !line.starts_with(char::is_alphabetic));
    list.filter_map(|line| line.strip_prefix("  - ")).map(str::to_owned).collect()
}

/// The scored scenarios of a revision, and the unscored ones that matter to a proxy.
fn required(revision: &str) -> BTreeSet<String> {
    let mut scenarios = server_list(suite().join(format!("requirements/{revision}.yaml")));
    let (scored, unscored) = match revision {
        LEGACY => (30, &["server-session-lifecycle"][..]),
        _ => (37, &["http-header-validation", "http-custom-header-server-validation"][..]),
    };
    assert_eq!(scenarios.len(), scored);
    scenarios.extend(unscored.iter().map(|name| name.to_string()));
    scenarios
}

/// Runs a revision's scenarios. Returns each failed check of a required one, as `scenario:check`, with its message.
async fn failures(url: &str, revision: &str) -> BTreeMap<String, String> {
    let results = tempfile::tempdir().unwrap();
    let mut command = Command::new(tools::node());
    command.arg("--import").arg(fixture("patience.mjs"));
    command.arg(suite().join("dist/index.js")).args([
        "server",
        "--url",
        url,
        "--timeout=90000",
        "--requirements",
        revision,
    ]);
    let output = Background::spawn(command.arg("--output-dir").arg(results.path())).finish().await;

    let (mut missing, mut failures) = (required(revision), BTreeMap::new());
    for folder in fs::read_dir(results.path()).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let scenario = &name["server-".len()..name.len() - "-2026-01-01T00-00-00-000Z".len()];
        if missing.remove(scenario) {
            let checks: Vec<Value> =
                serde_json::from_slice(&fs::read(folder.path().join("checks.json")).unwrap())
                    .unwrap();
            assert!(!checks.is_empty(), "{scenario} checked nothing");
            for check in checks
                .iter()
                .filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING")
            {
                failures.insert(
                    format!("{scenario}:{}", check["id"].as_str().unwrap()),
                    check["errorMessage"].to_string(),
                );
            }
        }
    }
    assert!(missing.is_empty(), "{missing:?} did not run\n{}", output.stderr);
    failures
}

/// The test server on this SDK release, in one of the modes of `serve.py`: its config entry, and its process if remote.
async fn server(sdk: &str, mode: &str) -> (Value, Option<Background>) {
    let (python, scripts) =
        (tools::python_sdk(sdk), [fixture("serve.py"), tools::everything_server(sdk)]);
    if mode == "stdio" {
        return (json!({"command": python, "args": [scripts[0], scripts[1], mode]}), None);
    }
    let mut process = Background::spawn(Command::new(python).args(scripts).arg(mode));
    (json!({"url": process.first_line().await}), Some(process))
}

async fn check(revision: &str, sdk: &str, mode: &str, expected_failures: Option<&str>) {
    let (entry, _process) = server(sdk, mode).await;
    // The suite cannot send a key.
    let host = Host::builder()
        .servers(json!({"fixture": entry}))
        .args(["--allow-anonymous"])
        .start()
        .await;
    if revision == MODERN {
        // Some of this suite's checks wait only briefly, which must not be spent on starting Python. A legacy server
        // that has asked a question has two processes: one for clients that can be asked, and one for the rest.
        let connector = Client::to(&host.mcp_url("fixture"));
        let interactive = connector.clone().interactive().connect(Wire::Modern).await;
        interactive.call("test_streaming_elicitation", json!({})).await;
        interactive.text("test_simple_text", json!({})).await;
        connector.connect(Wire::Modern).await.text("test_simple_text", json!({})).await;
    }

    let mut failures = failures(&host.mcp_url("fixture"), revision).await;
    let mut expected = expected_failures.map(|name| server_list(fixture(name))).unwrap_or_default();
    expected.retain(|check| failures.remove(check).is_none());
    assert!(
        failures.is_empty() && expected.is_empty(),
        "failed: {failures:#?}\nlisted but passed: {expected:#?}"
    );
}

/// The control for the tests below.
#[tokio::test]
async fn the_test_server_passes_with_no_host_between() {
    let (entry, _process) = server(PYTHON_SDK_2, "http").await;
    for revision in [LEGACY, MODERN] {
        assert_eq!(failures(entry["url"].as_str().unwrap(), revision).await, BTreeMap::new());
    }
}

#[tokio::test]
async fn the_legacy_suite_passes_behind_http() {
    check(LEGACY, PYTHON_SDK_2, "http", None).await;
}

#[tokio::test]
async fn the_legacy_suite_passes_behind_stdio() {
    check(LEGACY, PYTHON_SDK_2, "stdio", None).await;
}

#[tokio::test]
async fn the_modern_suite_passes_behind_http() {
    check(MODERN, PYTHON_SDK_2, "http", None).await;
}

#[tokio::test]
async fn the_modern_suite_passes_behind_stdio() {
    check(MODERN, PYTHON_SDK_2, "stdio", None).await;
}

#[tokio::test]
async fn the_modern_suite_passes_what_it_can_on_a_legacy_http_server() {
    check(MODERN, PYTHON_SDK_1, "http", Some("modern-client-legacy-server.yml")).await;
}

#[tokio::test]
async fn the_modern_suite_passes_what_it_can_on_a_legacy_stdio_server() {
    check(MODERN, PYTHON_SDK_1, "stdio", Some("modern-client-legacy-server.yml")).await;
}

#[tokio::test]
async fn the_legacy_suite_passes_on_a_modern_server() {
    check(LEGACY, PYTHON_SDK_2, "modern-http", None).await;
}

/// The suite's own scenario for this is unscored, and judges only the side toward clients.
#[tokio::test]
async fn a_server_that_closes_a_calls_stream_on_purpose_is_resumed() {
    let (entry, _process) = server(PYTHON_SDK_1, "http").await;
    let host = Host::serving(json!({"fixture": entry})).await;
    for wire in Wire::ALL {
        let text =
            host.client("fixture").connect(wire).await.text("test_reconnection", json!({})).await;
        assert_eq!(text, "Reconnection test completed");
    }
}
