//! Locked installs, upgrades and rollbacks, with real npm.

use mcpbay_tests::host::Launch;
use mcpbay_tests::{Client, Host, tools};
use serde_json::json;

use crate::common::*;
use crate::registry::Registry;

fn launch(registry: &Registry) -> Launch {
    let launch = Host::builder().env("PATH", tools::path()).env("NO_PROXY", "127.0.0.1");
    launch.env("npm_config_registry", registry.url()).env("NPM_CONFIG_REGISTRY", registry.url())
}

async fn versions(client: &Client) -> String {
    client.text("versions", json!({})).await
}

fn installs_on_disk(host: &Host) -> usize {
    files_below(&host.data_dir().join("installs"), "node_modules/pen/package.json").len()
}

#[tokio::test]
async fn an_install_does_not_drift_and_needs_no_registry_again() {
    let registry = Registry::start();
    let mut host = launch(&registry).start().await;
    cli(&host, "server add pen -- npx -y pen@latest").await.success();
    assert_eq!(
        host.server("pen").await["install"]["versions"],
        json!([["pen", "1.0.0"], ["ink", "1.0.0"]])
    );
    registry.publish_server("2.0.0", false);
    registry.publish_dependency("1.1.0");
    let requests = registry.requests();

    for step in ["restart pen", "edit pen --env A=1", "uninstall pen", "install pen"] {
        cli(&host, &format!("server {step}")).await.success();
    }
    assert_eq!(versions(&connect(&host, "pen").await).await, "1.0.0 1.0.0");

    host.restart().await;
    let client = connect(&host, "pen").await;
    assert_eq!(client.tool_names().await, ["versions", "write", "read"]);
    assert_eq!(host.server("pen").await["status"], "sleeping");
    assert_eq!(versions(&client).await, "1.0.0 1.0.0");
    assert_eq!(registry.requests(), requests);

    cli(&host, "server edit pen -- npx -y pen@2").await.success();
    assert_eq!((versions(&client).await, installs_on_disk(&host)), ("2.0.0 1.1.0".into(), 1));
}

#[tokio::test]
async fn an_upgrade_switches_only_to_a_release_that_works_and_can_be_rolled_back() {
    let registry = Registry::start();
    let servers = json!({"pen": {"command": "npx", "args": ["-y", "pen"]}});
    let mut host = launch(&registry).servers(servers).start().await;
    let client = connect(&host, "pen").await;
    assert_says(cli(&host, "server rollback pen").await.failure(), &["no earlier install"]);

    registry.publish_server("2.0.0", true);
    assert_says(cli(&host, "server upgrade pen").await.failure(), &["stays as it was"]);
    assert_says(host.server_logs("pen").await, &["this release is broken"]);
    assert_eq!((versions(&client).await, installs_on_disk(&host)), ("1.0.0 1.0.0".into(), 1));

    registry.publish_server("2.0.1", false);
    for _ in 0..2 {
        assert_says(cli(&host, "server upgrade pen").await.success(), &["pen 2.0.1"]);
        assert_eq!((versions(&client).await, installs_on_disk(&host)), ("2.0.1 1.0.0".into(), 2));
    }

    host.restart().await;
    let (client, requests) = (connect(&host, "pen").await, registry.requests());
    assert_says(cli(&host, "server rollback pen").await.success(), &["pen 1.0.0"]);
    assert_eq!((versions(&client).await, registry.requests()), ("1.0.0 1.0.0".into(), requests));
}

#[tokio::test]
async fn purging_deletes_the_code_and_only_when_asked_the_data() {
    let registry = Registry::start();
    let host = launch(&registry).start().await;
    let add_and_read = async |name: &str| {
        cli(&host, &format!("server add {name} -- npx -y pen")).await.success();
        connect(&host, "pen").await.text("read", json!({})).await
    };
    add_and_read("pen").await;
    connect(&host, "pen").await.text("write", json!({})).await;
    cli(&host, "server purge pen").await.success();
    assert_eq!(installs_on_disk(&host), 0);

    assert_eq!(add_and_read("pen!").await, "nothing", "another name inherits no data");
    cli(&host, "server purge pen! --data").await.success();
    assert_eq!(add_and_read("pen").await, "a note");
    cli(&host, "server purge pen").await.success();
    cli(&host, "server purge pen --data").await.success();
    assert!(files_below(&host.data_dir().join("volumes"), "note").is_empty());
}

#[tokio::test]
async fn undoing_a_broken_edit_of_a_stopped_server_finds_its_old_code() {
    let registry = Registry::start();
    let host = launch(&registry).start().await;
    cli(&host, "server add pen -- npx -y pen").await.success();
    registry.publish_server("2.0.0", true);
    cli(&host, "server disable pen").await.success();
    cli(&host, "server edit pen -- npx -y pen@2").await.success();
    assert_says(cli(&host, "server enable pen").await.failure(), &["status 1"]);

    cli(&host, "server edit pen -- npx -y pen").await.success();
    assert_eq!(versions(&connect(&host, "pen").await).await, "1.0.0 1.0.0");
    assert_eq!(installs_on_disk(&host), 1);
}
