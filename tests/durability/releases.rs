//! The data folder and the backup that each release wrote, which every later one must open.
//!
//! `cargo xtask test -- --test durability -- --ignored` writes those of this release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::host::Launch;
use mcpbay_tests::process::run;
use mcpbay_tests::{Host, Wire, paths};
use reqwest::Method;
use serde_json::{Value, json};

use crate::backups::restore;
use crate::common::*;
use crate::oauth;
use crate::provider::{Provider, bearer};

/// A login is filed under its server's URL, so that stays the same.
const REMOTE: [&str; 2] = ["--listen", "127.0.0.1:27431"];
/// In the data folder: what the host made up, and the test must know.
const MADE_UP: &str = "keys-for-tests-only.json";
const NOTE: &str = "volumes/probe/red/home/note";
const PLUGIN: &str = "scripted-importer";

fn kept() -> PathBuf {
    paths::workspace().join("tests/durability/releases")
}

fn test_key(name: &str) -> String {
    format!("mcpbay_this-{name}-key-is-for-tests-only")
}

/// It finds the fixture by its name, so that no record holds a path.
fn launch() -> Launch {
    Host::builder().env("PATH", fixture::program().parent().unwrap())
}

async fn check(launch: Launch, remote: &Remote) {
    let (seen_before, host) = (remote.seen().len(), launch.start().await);
    let read = |path: &str| fs::read_to_string(host.data_dir().join(path)).unwrap();
    let made_up: Value = read(MADE_UP).parse().unwrap();
    let probe = |key: &str| host.client("probe").key(made_up[key].as_str().unwrap());
    assert_eq!((host.admin_key(), host.client_key()), (test_key("admin"), test_key("client")));
    assert_eq!(variable(&connect(&host, "probe").await, "A").await, "everyone's");
    let red = probe("working").connect(Wire::Http).await;
    assert_eq!(variable(&red, "A").await, "red's own");
    assert_eq!(red.text("read_file", json!({"path": "note"})).await, "a note");
    assert_eq!(probe("revoked").initialize().await.status, 401);
    assert_says(cli(&host, "team create gone").await.failure(), &["--data"]);
    assert_eq!(host.server("off").await["status"], "disabled");

    oauth::assert_works(&connect(&host, "notes").await).await;
    assert_eq!(
        remote.seen()[seen_before..].iter().find_map(bearer).as_deref(),
        made_up["token"].as_str()
    );
    let plugin = cli(&host, &format!("plugin show {PLUGIN} --json")).await.json();
    assert_eq!(
        (&plugin["status"], &plugin["grants"]["recognize"]),
        (&json!("enabled"), &json!(true))
    );
    assert_says(host.api_text("/audit?kind=admin").await, &["revokeKey"]);
}

#[tokio::test]
async fn what_each_release_wrote_still_opens() {
    let releases = Vec::from_iter(fs::read_dir(kept()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!releases.is_empty());
    let remote = Remote::start(&REMOTE);
    for release in releases {
        let (unpacked, restored) = (launch(), launch());
        tar(&["-xzf"], &release.join("folder.tar.gz"), unpacked.dir(), &["--no-same-owner"]);
        check(unpacked, &remote).await;
        restore(&restored, &release.join("backup.tar.zst")).success();
        check(restored, &remote).await;
    }
}

fn tar(verb: &[&str], archive: &Path, folder: &Path, rest: &[&str]) {
    run(Command::new("tar").args(verb).arg(archive).args(rest).current_dir(folder)).success();
}

#[tokio::test]
#[ignore = "it writes the files of a new release"]
async fn write_this_release() {
    let (launch, provider) = (launch(), Provider::protecting(Remote::start(&REMOTE)).await);
    // The provider will not be there to refresh the token.
    provider.state().lifetime = 60 * 365 * 86_400;
    fs::create_dir(launch.data_dir()).unwrap();
    for name in ["admin", "client", "metrics", "secret"] {
        fs::write(launch.data_dir().join(format!("{name}.key")), test_key(name)).unwrap();
    }
    let mut host = launch.start().await;
    let (working, revoked) = (host.create_key("red").await, host.create_key("gone").await);
    let id = host.api_json("/keys?team=gone").await[0]["id"].take();
    cli(&host, &format!("key revoke {}", id.as_str().unwrap())).await.success();
    cli(&host, "team remove gone").await.success();
    cli_with_input(&host, "secret set KEY", "everyone's").await.success();
    cli_with_input(&host, "secret set KEY --team red", "red's own").await.success();
    let settings = json!({"command": ["mcp-fixture"], "env": {"A": "${KEY}"}, "teams": ["*"]});
    add(&host, definition("probe", &[], settings)).await;
    add(&host, definition("off", &[], json!({"command": ["mcp-fixture"], "enabled": false}))).await;
    let notes = oauth::definition("notes", &provider.mcp_url(), json!({}));
    assert_eq!(ask(&host, Method::POST, "/servers", notes).await.0, 200);
    oauth::log_in(&host).await;
    fs::copy(paths::test_plugin(PLUGIN), host.dir().join("plugin.wasm")).unwrap();
    cli(&host, "plugin install plugin.wasm").await.success();
    cli(&host, &format!("plugin grant {PLUGIN} --recognize")).await.success();
    host.stop().await;

    let token = provider.state().issued[0].clone();
    let made_up = json!({"working": working, "revoked": revoked, "token": token});
    fs::write(host.data_dir().join(MADE_UP), made_up.to_string()).unwrap();
    fs::create_dir_all(host.data_dir().join(NOTE).parent().unwrap()).unwrap();
    fs::write(host.data_dir().join(NOTE), "a note").unwrap();
    let release = kept().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&release).unwrap();
    cli(&host, "backup backup.tar.zst").await.success();
    fs::copy(host.dir().join("backup.tar.zst"), release.join("backup.tar.zst")).unwrap();
    let options = ["--owner=0", "--group=0", "--numeric-owner", "-czf"];
    tar(&options, &release.join("folder.tar.gz"), host.dir(), &["data"]);
}
