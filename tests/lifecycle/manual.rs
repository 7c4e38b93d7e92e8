//! The examples, and every command that the manual's pages on operating show.

use std::fs;
use std::process::Command;

use mcpbay_tests::fixture::Remote;
use mcpbay_tests::host::Launch;
use mcpbay_tests::process::{self, Background};
use mcpbay_tests::{Host, paths, tools};
use serde_json::json;

use crate::common::*;

const EXAMPLES: [&str; 3] = ["claude_desktop_config.json", "confined.jsonc", "remote.jsonc"];

fn serving(example: &str) -> Launch {
    Host::builder()
        .args([paths::workspace().join("examples").join(example)])
        .env("PATH", tools::path())
}

#[test]
fn every_example_config_has_a_test_here() {
    let entries = fs::read_dir(paths::workspace().join("examples")).unwrap().flatten();
    for file in entries.filter(|entry| entry.path().is_file()) {
        assert!(EXAMPLES.iter().any(|name| file.file_name() == *name), "{file:?}");
    }
}

#[tokio::test]
async fn the_first_example_remembers_across_a_restart() {
    let mut host = serving(EXAMPLES[0]).start().await;
    let entities = json!([{"name": "heron", "entityType": "bird", "observations": []}]);
    connect(&host, "memory").await.text("create_entities", json!({"entities": entities})).await;
    host.restart().await;
    assert_says(connect(&host, "memory").await.text("read_graph", json!({})).await, &["heron"]);
}

#[tokio::test]
async fn the_confined_example_reads_its_folder_and_tells_the_time() {
    let notes = tempfile::tempdir().unwrap();
    let path = notes.path().join("note.txt");
    fs::write(&path, "a note").unwrap();
    let host = serving(EXAMPLES[1]).env("NOTES", notes.path()).start().await;
    let read = connect(&host, "notes").await.text("read_text_file", json!({"path": path})).await;
    assert_eq!(read, "a note");
    let time =
        connect(&host, "time").await.json("get_current_time", json!({"timezone": "UTC"})).await;
    assert_eq!(time["timezone"], "UTC");
}

#[tokio::test]
async fn the_remote_example_sends_its_token() {
    let remote = Remote::start(&["--require-header", "authorization: Bearer hunter22"]);
    let host = serving(EXAMPLES[2]).start().await;
    cli_with_input(&host, "secret set TRACKER_URL", &remote.url("/mcp")).await.success();
    cli_with_input(&host, "secret set TRACKER_TOKEN", "hunter22").await.success();
    instance(&connect(&host, "tracker").await).await;
}

/// Runs the page's `sh` blocks in order, in a shell. A `serve` goes on in the background.
async fn run_page(page: &str) {
    let (launch, remote) = (Host::builder(), Remote::start(&[]));
    std::os::unix::fs::symlink(paths::workspace().join("examples"), launch.dir().join("examples"))
        .unwrap();
    let mut path = paths::mcpbay().parent().unwrap().as_os_str().to_owned();
    path.extend([":".into(), tools::path()]);
    let page = fs::read_to_string(paths::workspace().join("docs").join(page)).unwrap();
    let page = page.replace("https://mcp.example.com", &remote.url("")).replace("\\\n", "");
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = Vec::from_iter(blocks.flat_map(str::lines));
    assert!(!lines.is_empty());

    let (mut hosts, mut url) = (Vec::new(), String::new());
    for line in lines {
        let (template, mut shell) = (launch.command(), Command::new("bash"));
        for (name, value) in template.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        shell
            .current_dir(launch.dir())
            .env("PATH", &path)
            .env("NO_PROXY", "127.0.0.1")
            .env("TOKEN", "hunter22");
        if line.split(' ').take(2).eq(["mcpbay", "serve"]) {
            let mut host = Background::spawn(shell.args(["-c", &format!("exec {line}")]));
            url = host.first_line().await.replace("listening on ", "");
            hosts.push(host);
        } else {
            let line = line.replace("http://127.0.0.1:7420", &url);
            process::run(shell.args(["-o", "pipefail", "-c", &line])).success();
        }
    }
}

#[tokio::test]
async fn the_commands_of_the_operating_page_work() {
    tools::debian("curl", &["curl"]);
    run_page("operating.md").await;
}

#[tokio::test]
async fn the_commands_of_the_backup_page_work() {
    run_page("backup.md").await;
}

#[tokio::test]
async fn the_commands_of_the_configuration_page_work() {
    run_page("configuration.md").await;
}

#[tokio::test]
async fn the_commands_of_the_deploying_page_work() {
    run_page("deploying.md").await;
}

#[tokio::test]
async fn the_commands_of_the_migrating_page_work() {
    run_page("migrating.md").await;
}

#[test]
fn the_configuration_page_names_every_key_and_flag() {
    let page = fs::read_to_string(paths::workspace().join("docs/configuration.md")).unwrap();
    let mcpbay = |words: &[&str]| process::run(Host::builder().command().args(words));
    let schema = mcpbay(&["schema"]).json();
    let keys = schema["properties"].as_object().unwrap().keys().map(|key| format!("`{key}`"));
    let help = mcpbay(&["serve", "--help"]).success();
    let flags = help
        .lines()
        .filter_map(|line| line.split_whitespace().next().filter(|word| word.starts_with("--")));
    let missing = Vec::from_iter(
        keys.chain(flags.map(|flag| format!("`{flag}"))).filter(|name| !page.contains(name)),
    );
    assert_eq!(missing, [""; 0]);
}
