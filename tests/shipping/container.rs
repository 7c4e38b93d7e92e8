//! `deploy/Dockerfile` and the Compose files, on real engines.
//!
//! Every line of the Dockerfile runs, on stand-ins for its three images. The stand-in for `cargo`
//! compiles nothing, and hands over the binary under test.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use mcpbay_tests::client::{MODERN, meta_key, request};
use mcpbay_tests::process::{Background, run, unique_word};
use mcpbay_tests::{Client, Wire, eventually, fixture, paths, tools};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::bed::{Daemon, Engine, images};
use crate::common::{assert_finding, read};
use crate::doctor::examine;

const CARGO: &str = r#"#!/bin/sh
set -ex
[ "$*" = "install --locked --path host --root /out" ]
ls Cargo.lock README.md host/Cargo.toml host/wit/host.wit host/bundled/sse.wasm
[ ! -e target ]
mkdir -p /out/bin && mv /mcpbay /out/bin/
"#;

/// The image's name in the shared engine.
static IMAGE: LazyLock<String> = LazyLock::new(|| {
    let (engine, folder) = (images::with_node(), tempfile::tempdir().unwrap());
    let place = |name| folder.path().join(name);
    run(Command::new("strip").arg(paths::mcpbay()).arg("-o").arg(place("mcpbay"))).success();
    fs::write(place("cargo"), CARGO).unwrap();
    fs::set_permissions(place("cargo"), fs::Permissions::from_mode(0o755)).unwrap();
    let recipe = format!("FROM {}\nCOPY mcpbay /\nCOPY cargo /usr/local/bin/", images::DEBIAN);
    fs::write(place("Dockerfile"), recipe).unwrap();
    let [rust, uv, name] = ["rust", "uv", "mcpbay"].map(|it| format!("{it}-{}", unique_word()));
    run(engine.command().args(["build", "--tag", &rust]).arg(folder.path())).success();
    let mut tar = Command::new("tar");
    tar.args(["-c", "uv", "uvx"]).current_dir(tools::uv().parent().unwrap());
    pipe(&mut tar, engine.command().args(["import", "-", &uv]));

    let bases = [("RUST", rust.as_str()), ("UV", &uv), ("BASE", images::NODE)];
    let mut build = engine.command();
    build.args(["build", "--file", "deploy/Dockerfile", "--tag", &name, "."]);
    build.args(bases.map(|(which, image)| format!("--build-arg={which}_IMAGE={image}")));
    run(build.current_dir(paths::workspace())).success();
    name
});

fn pipe(from: &mut Command, to: &mut Command) {
    let mut source = from.stdout(Stdio::piped()).spawn().unwrap();
    run(to.stdin(source.stdout.take().unwrap())).success();
    assert!(source.wait().unwrap().success());
}

/// A Compose project of `deploy/compose.yaml`, which is taken down when dropped.
struct Project {
    engine: Engine,
    name: String,
    files: Vec<PathBuf>,
    folder: TempDir,
}

impl Project {
    /// `service` is an operator's own changes.
    fn new(engine: Engine, mut service: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let own = folder.path().join("own.yaml");
        service["image"] = IMAGE.as_str().into();
        // Only so that the test need not wait for the next check.
        service["healthcheck"] = json!({"interval": "2s"});
        fs::write(&own, json!({"services": {"mcpbay": service}}).to_string()).unwrap();
        let files = vec![paths::workspace().join("deploy/compose.yaml"), own];
        Self { engine, name: unique_word(), files, folder }
    }

    fn compose(&self, arguments: &[&str]) -> Command {
        static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
            tools::conda("compose", &["docker-compose=2.40.1"]).join("bin/docker-compose")
        });
        let socket = self.engine.address.trim_start_matches("unix://");
        let mut command = Command::new(&*PROGRAM);
        command.env("DOCKER_HOST", &self.engine.address).env("DOCKER_CONFIG", self.folder.path());
        command.env("DOCKER_SOCKET", socket).env_remove("MCPBAY_PUBLIC_URL");
        command.envs(fs::metadata(socket).map(|found| ("DOCKER_GID", found.gid().to_string())));
        command.args(self.files.iter().flat_map(|file| [Path::new("--file"), file]));
        command.args(["--project-name", &self.name]).args(arguments);
        command
    }

    /// Waits until the image's own health check passes.
    async fn up(&self) {
        run(&mut self.compose(&["up", "--detach", "--no-build"])).success();
        let is_healthy = async || self.state()["Health"]["Status"] == "healthy";
        eventually("the container is healthy", is_healthy).await;
    }

    fn state(&self) -> Value {
        self.engine.inspect(&format!("{}-mcpbay-1", self.name))["State"].take()
    }

    fn exec(&self, words: &[&str]) -> Command {
        self.compose(&[&["exec", "--no-TTY", "mcpbay"], words].concat())
    }

    fn client_key(&self) -> String {
        run(&mut self.exec(&["cat", "/var/lib/mcpbay/client.key"])).success().trim().into()
    }

    fn log(&self) -> String {
        let output = run(&mut self.compose(&["logs", "--no-log-prefix"]));
        output.stdout + &output.stderr
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        run(&mut self.compose(&["down", "--volumes"]));
    }
}

/// A call to the published port, from the engine's machine.
fn call(daemon: &Daemon, key: &str, server: &str, tool: &str, arguments: Value) -> Command {
    let meta = json!({
        meta_key("protocolVersion"): MODERN,
        meta_key("clientCapabilities"): {},
        "progressToken": 1,
    });
    let body =
        request(1, "tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
    let mut curl = daemon.beside("curl");
    curl.args(["--silent", "--show-error", "--no-buffer", "--noproxy", "*"]);
    curl.args(["--data", &body.to_string(), &format!("http://localhost:7420/mcp/{server}/mcp")]);
    for header in [
        "content-type: application/json".into(),
        "accept: application/json, text/event-stream".into(),
        "mcp-method: tools/call".into(),
        format!("mcp-name: {tool}"),
        format!("mcp-protocol-version: {MODERN}"),
        format!("authorization: Bearer {key}"),
    ] {
        curl.arg("--header").arg(header);
    }
    curl
}

#[track_caller]
fn assert_prints(mut command: Command, words: &str) {
    let text = run(&mut command).success();
    assert!(text.contains(words), "no {words:?} in {text}");
}

#[tokio::test]
async fn a_package_installs_inside_the_container_and_its_data_outlives_it() {
    // The shared engine has no bridge, and this machine's registry may need its own authority.
    let mut service =
        json!({"network_mode": "host", "environment": {"MCPBAY_LISTEN": "127.0.0.1:0"}});
    for name in ["HTTPS_PROXY", "https_proxy", "NPM_CONFIG_REGISTRY"] {
        service["environment"][name] = Value::Null;
    }
    if let Ok(file) = std::env::var("NODE_EXTRA_CA_CERTS") {
        service["volumes"] = json!([format!("{file}:/etc/authorities.pem:ro")]);
        service["environment"]["NODE_EXTRA_CA_CERTS"] = "/etc/authorities.pem".into();
    }
    let project = Project::new(Engine::shared(), service);
    let connect = async || {
        let log = project.log();
        let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let url = events.rev().find_map(|event| Some(event["url"].as_str()?.to_owned())).unwrap();
        let key = project.client_key();
        assert!(!log.contains(&key));
        Client::to(&format!("{url}/mcp/memory/mcp")).key(&key).connect(Wire::Http).await
    };

    project.up().await;
    let config = read("examples/claude_desktop_config.json");
    let mut import = project.exec(&["mcpbay", "import", "-"]);
    Background::spawn_with_input(&mut import, config.as_bytes()).finish().await.success();
    let entities = json!([{"name": "heron", "entityType": "bird", "observations": []}]);
    connect().await.text("create_entities", json!({"entities": entities})).await;

    run(&mut project.compose(&["down"])).success();
    project.up().await;
    assert!(connect().await.text("read_graph", json!({})).await.contains("heron"));
}

#[tokio::test]
async fn the_compose_files_publish_confine_drain_and_reach_the_engine() {
    tools::debian("curl", &["curl"]);
    let daemon = Daemon::apart();
    let ip = tools::debian("ip", &["iproute2"]);
    run(daemon.beside(ip.to_str().unwrap()).args(["link", "set", "lo", "up"])).success();
    let engine = daemon.engine();
    pipe(Engine::shared().command().args(["save", &IMAGE]), engine.command().arg("load"));
    let notes = tempfile::tempdir().unwrap();
    fs::set_permissions(&notes, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(notes.path().join("note"), "a given note").unwrap();
    let notes = notes.path().to_str().unwrap();
    let volumes =
        [format!("{}:/opt/fixture:ro", fixture::program().display()), format!("{notes}:{notes}")];
    let mut project = Project::new(engine.clone(), json!({"volumes": volumes}));
    let mounts =
        format!("mounts={}", json!([{"source": notes, "target": notes, "readOnly": true}]));
    let add = ["mcpbay", "server", "add", "--set", &mounts];

    project.up().await;
    assert_prints(project.exec(&["id", "-u"]), "7420");
    let findings = examine(&mut project.exec(&["mcpbay"]), &[]).await;
    assert_finding(&findings, "sandbox", "warning", &["landlock"]);
    for check in ["host", "data-folder", "npx", "uvx", "public-url"] {
        assert_finding(&findings, check, "ok", &[]);
    }
    run(project.exec(&add).args(["local", "--", "/opt/fixture"])).success();
    let key = project.client_key();
    let read = |server, path: &str| call(&daemon, &key, server, "read_file", json!({"path": path}));
    assert_prints(read("local", &format!("{notes}/note")), "a given note");
    assert_prints(read("local", "/var/lib/mcpbay/admin.key"), "Permission denied");
    assert_prints(call(&daemon, "wrong", "local", "echo", json!({})), "the key is not valid");
    let mut foreign = read("local", "");
    foreign.args(["--header", "host: elsewhere.example"]);
    assert_prints(foreign, "not one of this host's names");

    let steps = json!({"steps": 3, "stepMs": 1000});
    let mut slow = Background::spawn(&mut call(&daemon, &key, "local", "slow", steps));
    eventually("the call is under way", async || slow.stdout().contains("progress")).await;
    run(&mut project.compose(&["stop"])).success();
    let answer = slow.finish().await.success();
    assert!(answer.contains(r#""result""#), "{answer}");
    assert_eq!(project.state()["ExitCode"], 0);

    project.files.push(paths::workspace().join("deploy/compose.engine.yaml"));
    project.up().await;
    let image = images::fixture(&engine, &[]);
    run(project.exec(&add).args(["boxed", "--image", &image])).success();
    assert_prints(read("boxed", &format!("{notes}/note")), "a given note");
    let siblings = || engine.docker(&["ps", "--quiet", "--filter=label=mcpbay.owner"]);
    assert_ne!(siblings(), "");
    assert_prints(read("local", &format!("{notes}/note")), "a given note");
    run(&mut project.compose(&["stop"])).success();
    eventually("the server's container is gone", async || siblings().is_empty()).await;
}
