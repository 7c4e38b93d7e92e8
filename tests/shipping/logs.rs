//! `--log-format json`

use mcpbay_tests::process::{Background, Signal};
use mcpbay_tests::{Host, eventually, fixture};
use serde_json::{Value, json};

fn events(log: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let events = Vec::<Value>::from_iter(log.lines().map(parse));
    for event in &events {
        assert!(
            ["timestamp", "level", "message"].iter().all(|it| event[it].is_string()),
            "{event}"
        );
    }
    events
}

#[tokio::test]
async fn all_that_a_host_prints_is_json_and_holds_no_key() {
    let broken = fixture::stdio(&["--exit-at-start", "a \"quote\"\nand a line"]);
    let launch = Host::builder().servers(json!({"broken": broken}));
    let mut host = Background::spawn(
        launch.command().args(["serve", "--log-format=json"]).arg(launch.config_file()),
    );
    eventually("the failure is logged", async || host.stderr().contains("and a line")).await;
    eventually("the address is logged", async || host.stderr().contains("listening")).await;
    host.signal(Signal::TERM);
    let output = host.finish().await;

    let events = events(&output.stderr);
    let listening = events.iter().find(|event| event["message"] == "listening").unwrap();
    assert!(listening["url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    let key = std::fs::read_to_string(launch.data_dir().join("client.key")).unwrap();
    assert!(!output.stderr.contains(key.trim()));
    assert_eq!(output.success(), "");
}

#[tokio::test]
async fn a_refusal_to_start_is_json_too() {
    let launch = Host::builder().env("MCPBAY_LOG_FORMAT", "json").args(["missing.json"]);
    let last = events(&launch.run_to_end().await.failure()).pop().unwrap();
    assert_eq!(last["level"], "ERROR");
    assert!(last["message"].as_str().unwrap().contains("missing.json"), "{last}");
}
