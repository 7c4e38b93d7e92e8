//! An install is a step of its own, is confined, and never drifts.

use std::fs;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mcpbay_tests::process::{run, unique_word, with_argument};
use mcpbay_tests::{Host, eventually, fixture, tools};
use serde_json::{Value, json};

use crate::machine::{Machine, Probe, Site, assert_fails, assert_has};
use crate::registry::Registry;

/// A user whose `~/.npmrc` names the registry. No engine answers, so `auto` means a process.
fn site(registry: &Registry) -> Site {
    let site = Machine::Plain.site().env("PATH", tools::path()).env("MCPBAY_RUNTIME", "auto");
    let address = registry.url.trim_start_matches("http:");
    let npmrc = format!("registry={}\n{address}/:_authToken=registry-token\n", registry.url);
    site.write("home/.npmrc", &npmrc);
    site
}

fn npx(spec: &str) -> Value {
    json!({"command": "npx", "args": ["-y", spec]})
}

#[tokio::test]
async fn an_install_is_locked_until_it_is_upgraded() {
    let registry = Registry::start().await;
    registry.publish(json!({"name": "library", "version": "1.0.0"}));
    registry
        .publish(json!({"name": "server", "version": "1.0.0", "dependencies": {"library": "*"}}));
    let mut host = site(&registry).serve(json!({"a": npx("server@latest")})).await;
    let check = async |host: &Host, version: &str| {
        let versions = json!([["server", "1.0.0"], ["library", version]]);
        assert_eq!(host.server("a").await["install"]["versions"], versions);
        let line = "cat $(dirname $(realpath $(which library)))/package.json";
        assert_has(&Probe::of(host, "a").await.can(line).await, &[version]);
    };
    check(&host, "1.0.0").await;

    registry.publish(json!({"name": "library", "version": "2.0.0"}));
    let requests = registry.requests.load(SeqCst);
    host.restart().await;
    check(&host, "1.0.0").await;
    assert_eq!(registry.requests.load(SeqCst), requests);

    host.cli(&["server", "upgrade", "a"]).await.success();
    check(&host, "2.0.0").await;
    let requests = registry.requests.load(SeqCst);
    host.cli(&["server", "rollback", "a"]).await.success();
    check(&host, "1.0.0").await;
    assert_eq!(registry.requests.load(SeqCst), requests);
}

#[tokio::test]
async fn a_slow_download_is_no_part_of_the_handshake() {
    let registry = Registry::start().await;
    registry.publish(json!({"name": "server", "version": "1.0.0"}));
    let closed = registry.gate.write().await;
    let entry = fixture::with(npx("server"), json!({"startTimeout": 5}));
    let open_late = async {
        eventually("npm asks", async || registry.requests.load(SeqCst) > 0).await;
        tokio::time::sleep(Duration::from_secs(6)).await;
        drop(closed);
    };
    let (host, ()) = tokio::join!(site(&registry).serve(json!({"a": entry})), open_late);
    Probe::of(&host, "a").await.can("true").await;
}

#[tokio::test]
async fn install_scripts_are_confined_and_the_server_gets_none_of_their_settings() {
    let registry = Registry::start().await;
    let site = site(&registry).env("HOST_SECRET", "of-the-host").env("npm_config_shade", "teal");
    let (key, data) = (site.path("home/.ssh/key"), site.path("data/admin.key"));
    let script = format!("(env; cat {key:?} {data:?}) > seen 2>&1; true");
    registry
        .publish(json!({"name": "server", "version": "1.0.0", "scripts": {"postinstall": script}}));
    let host = site
        .serve(json!({"a": fixture::with(npx("server"), json!({"env": {"KEY": "of-a"}}))}))
        .await;

    let a = Probe::of(&host, "a").await;
    let code = a.can("dirname $(realpath $(which server))").await;
    let seen = a.can(&format!("cat {code}/seen")).await;
    assert_has(&seen, &["=teal", "key: No such file"]);
    for secret in ["of-the-host", "of-a", "the user's secret", &host.admin_key()] {
        assert!(!seen.contains(secret), "the script saw {secret}");
    }
    a.cannot(&format!("touch {code}/new")).await;
    a.cannot("cat ~/.npmrc").await;
    assert!(!a.can("env; cat /proc/[0-9]*/cmdline").await.contains("npm"));
}

#[tokio::test]
async fn a_package_does_not_see_the_project_whose_environment_the_host_runs_in() {
    let registry = Registry::start().await;
    registry.publish(json!({"name": "server", "version": "1.0.0"}));
    let site = site(&registry);
    let secret = site.write("home/work/.env", "the project's secret");
    site.write("home/work/pyproject.toml", "");
    let environment = site.path("home/work/.venv");
    run(Command::new("/usr/bin/python3").args(["-m", "venv", "--without-pip"]).arg(&environment))
        .success();
    let path = format!("{}/bin:{}", environment.display(), tools::path().display());
    let host = site.env("PATH", path).serve(json!({"a": npx("server")})).await;
    Probe::of(&host, "a").await.cannot(&format!("cat {secret:?}")).await;
}

#[tokio::test]
async fn a_git_address_is_locked_to_its_commit() {
    let registry = Registry::start().await;
    let (address, commit) = registry.commit(json!({"name": "server", "version": "1.0.0"}));
    let host = site(&registry).serve(json!({"a": npx(&address)})).await;
    Probe::of(&host, "a").await.can("true").await;
    let versions = json!([["server", format!("1.0.0#{commit}")]]);
    assert_eq!(host.server("a").await["install"]["versions"], versions);
}

#[tokio::test]
async fn a_failed_install_says_why_and_leaves_nothing() {
    let registry = Registry::start().await;
    let script = "cat ~/.npmrc; exit 4";
    registry.publish(json!({"name": "broken", "version": "1.0.0", "scripts": {"install": script}}));
    let host = site(&registry).serve(json!({"a": npx("missing"), "b": npx("broken")})).await;
    assert_fails(&host, "a", &["install failed", "404", "package's name"]).await;
    assert_fails(&host, "b", &["install failed", "status 4"]).await;
    let log = host.server_logs("b").await;
    assert!(log.contains("_authToken=[hidden]") && !log.contains("registry-token"), "{log}");
    eventually("the folders are gone", async || {
        let servers = fs::read_dir(host.data_dir().join("installs")).unwrap().flatten();
        servers.flat_map(|server| fs::read_dir(server.path()).unwrap()).count() == 0
    })
    .await;
}

#[tokio::test]
async fn an_install_ends_with_the_host_and_is_made_again() {
    let (registry, mark) = (Registry::start().await, unique_word());
    let script = format!("sh -c 'sleep 200; true' {mark}");
    registry.publish(json!({"name": "server", "version": "1.0.0", "scripts": {"install": script}}));
    let mut host = site(&registry).launch(json!({"a": npx("server")})).listen().await;
    eventually("its script runs", async || !with_argument(&mark).is_empty()).await;
    host.kill().await;
    eventually("its script is gone", async || with_argument(&mark).is_empty()).await;

    registry.publish(json!({"name": "server", "version": "1.0.1"}));
    host.restart().await;
    Probe::of(&host, "a").await.can("true").await;
    let installs = fs::read_dir(host.data_dir().join("installs/a")).unwrap().flatten();
    assert_eq!(installs.filter(|entry| entry.path().is_dir()).count(), 1);
}
