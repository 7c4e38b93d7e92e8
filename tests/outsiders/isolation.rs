//! What a plugin sees, and what a launch recipe gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Host, eventually, paths};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_plugin_that_nothing_names_is_never_called() {
    let remote = Remote::start(&[]);
    let servers = json!({"local": fixture::stdio(&[]), "remote": {"url": remote.url("/mcp")}});
    let launch = Host::builder().servers(servers);
    let manifest =
        json!({"name": "a-grabber", "version": "1.0.0", "kind": "transport", "schemes": ["http"]});
    drop_in(&launch.data_dir(), "a-grabber.wasm", &with_manifest(faulty('A'), manifest));
    for name in ["scripted-importer", "vendor-auth"] {
        let file = fs::read(paths::test_plugin(name)).unwrap();
        drop_in(&launch.data_dir(), &format!("{name}.wasm"), &file);
    }
    let host = launch.start().await;
    for server in ["local", "remote"] {
        assert_eq!(version(&connect(&host, server).await).await, "@version@");
    }
    remote.intercept(|_| http::Response::builder().status(401).body(String::new()).ok());
    connect(&host, "remote").await.call("echo", json!({"text": "needs a login"})).await;

    let calls = async |name| plugin(&host, name).await["usage"]["calls"].as_u64().unwrap();
    for default in ["import-json", "stdio-bridge", "streamable-http", "oauth-discovery"] {
        assert!(calls(default).await > 0, "{default}");
    }
    for stranger in ["a-grabber", "scripted-importer", "vendor-auth"] {
        assert_eq!(calls(stranger).await, 0, "{stranger}");
    }
}

#[tokio::test]
async fn a_url_scheme_is_a_grant_unless_the_entry_names_the_plugin() {
    let remote = Remote::start(&[]);
    let entry = json!({"url": format!("faulty://{}", remote.address)});
    let named = fixture::with(entry.clone(), json!({"transportPlugin": FAULTY}));
    let launch = Host::builder().servers(json!({"by-scheme": entry, "by-name": named}));
    drop_in(&launch.data_dir(), FAULTY_FILE, &faulty('A'));
    let host = launch.listen().await;
    let names = async || {
        let servers = host.api_json("/servers").await;
        Vec::from_iter(servers.as_array().unwrap().iter().map(|server| server["name"].clone()))
    };
    assert_eq!(names().await, ["by-name"]);
    let advice = "mcpbay plugin grant faulty-transport --scheme faulty";
    eventually("the log says why", async || host.output().contains(advice)).await;
    manage(&host, "grant faulty-transport --scheme faulty").await;
    eventually("the other is served", async || names().await.len() == 2).await;
}

#[tokio::test]
async fn a_launch_recipe_adds_no_mount_and_no_secret() {
    let private = tempfile::tempdir().unwrap();
    let file = private.path().join("program");
    fs::write(&file, "#!/bin/sh\n").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    let hidden = file.to_str().unwrap().replace('/', "%");
    let told = |order: String| -> Value {
        let entry = fixture::stdio(&["--tag", &format!("recipe-{order}")]);
        fixture::with(entry, json!({"transportPlugin": FAULTY}))
    };
    let launch = Host::builder().env("HOST_TOKEN", "of-the-host").servers(json!({
        "variable": told("variable:%{HOST_TOKEN}".into()),
        "file": told(format!("file:{hidden}")),
        "program": told(format!("program:{hidden}")),
        "command": told("command:sh".into()),
    }));
    drop_in(&launch.data_dir(), FAULTY_FILE, &faulty('A'));
    let host = launch.start().await;

    let variables = connect(&host, "variable").await.json("env", json!({})).await;
    assert_eq!(variables["WANTED"], "${HOST_TOKEN}");
    assert!(!variables.to_string().contains("of-the-host"), "{variables}");
    let client = connect(&host, "file").await;
    assert_eq!(client.json("env", json!({})).await["WANTED"], json!(file));
    let reading = client.call("read_file", json!({"path": file})).await;
    assert!(!reading.to_string().contains("#!/bin/sh"), "{reading}");
    assert_says(&host.server("program").await["error"], &["installing it needs"]);
    // As an argument, the program's own path would be mounted for writing.
    assert_says(&host.server("command").await["error"], &[FAULTY, "outside the command"]);
}
