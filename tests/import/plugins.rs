use std::fs;

use mcpbay_tests::host::Launch;
use mcpbay_tests::process::run;
use mcpbay_tests::{Host, Wire, fixture, paths};
use serde_json::json;

use crate::support::{assert_mentions, config, dry_run_in, input_of};

const CHOOSE: &[&str] = &["--importer", "scripted-importer"];
const ITS_FORMAT: &str = "notes -> https://example.com/sse";

fn with_dropped_in_importer() -> Launch {
    let launch = Host::builder();
    let folder = launch.data_dir().join("plugins");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(paths::test_plugin("scripted-importer"), folder.join("scripted.wasm")).unwrap();
    launch
}

fn let_it_recognize(launch: &Launch) {
    run(launch.command().args(["plugin", "grant", "scripted-importer", "--recognize"])).success();
}

#[test]
fn a_dropped_in_importer_sees_no_text_until_it_is_named() {
    let launch = with_dropped_in_importer();
    let output = dry_run_in(&launch, input_of("codex-stdio"), &[]);
    assert_eq!(output.stderr, "");
    let message = dry_run_in(&launch, ITS_FORMAT, &[]).failure();
    assert_mentions(&message, &["plugin grant scripted-importer --recognize"]);
    assert!(!message.contains("saw the text"), "{message}");

    for flags in [CHOOSE, &[]] {
        if flags.is_empty() {
            let_it_recognize(&launch);
        }
        let output = dry_run_in(&launch, ITS_FORMAT, flags);
        assert_mentions(&output.stderr, &["saw the text"]);
        assert_eq!(output.json()["servers"][0]["transport"], "sse");
    }

    run(launch.command().args(["plugin", "disable", "scripted-importer"])).success();
    let message = dry_run_in(&launch, ITS_FORMAT, &[]).failure();
    assert_mentions(&message, &["mcpbay plugin enable scripted-importer"]);
    assert!(!message.contains("saw the text"), "{message}");
}

#[test]
fn the_host_checks_what_any_importer_returns() {
    let text = "a -> ftp://example.com\nb -> https://example.com/1\nb -> https://example.com/2";
    let message = dry_run_in(&with_dropped_in_importer(), text, CHOOSE).failure();
    assert_mentions(&message, &["scheme `ftp`", "server `b`: an earlier entry"]);
}

#[test]
fn a_faulty_importer_costs_only_its_own_attempt() {
    let launch = with_dropped_in_importer();
    let_it_recognize(&launch);
    for (fault, cause) in [
        ("trap-in-recognize", "trapped"),
        ("trap-in-read", "trapped"),
        ("hoard-in-read", "memory limit"),
        ("loop-in-recognize", "deadline"),
    ] {
        let output = dry_run_in(&launch, config(json!({fault: {"command": "x"}})), &[]);
        assert_mentions(&output.stderr, &["plugin `scripted-importer`", cause]);
        assert_eq!(output.json()["servers"][0]["name"], fault);
    }
    let message = dry_run_in(&launch, "trap-in-read", CHOOSE).failure();
    assert_mentions(&message, &["plugin `scripted-importer` trapped"]);
}

#[test]
fn the_host_reads_no_format_by_itself() {
    let flags = ["--disable-plugin", "import-toml"];
    let message = dry_run_in(&Host::builder(), input_of("codex-stdio"), &flags).failure();
    assert_mentions(&message, &["--disable-plugin import-toml"]);
}

#[test]
fn an_unknown_importer_is_named() {
    let message = dry_run_in(&Host::builder(), "{}", &["--importer", "nope"]).failure();
    assert_mentions(&message, &["`nope`", "plugin install"]);
}

#[test]
fn a_json_config_compiles_one_plugin() {
    let launch = Host::builder();
    let text = input_of("claude-desktop-basic");
    dry_run_in(&launch, text, &["--cache-dir", "cache"]).success();
    let compilers = fs::read_dir(launch.dir().join("cache/compiled/modules")).unwrap();
    let files = compilers.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    // Beside each compiled file lie its statistics, whose names have a dot.
    assert_eq!(files.filter(|file| file.as_ref().unwrap().path().extension().is_none()).count(), 1);
}

#[tokio::test]
async fn serve_reads_a_file_through_a_trusted_importer() {
    let (launch, remote) = (with_dropped_in_importer(), fixture::Remote::start(&[]));
    fs::write(launch.dir().join("servers"), format!("notes -> {}", remote.url("/mcp"))).unwrap();
    let_it_recognize(&launch);
    let host = launch.args(["servers"]).start().await;
    let client = host.client("notes").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
}
