use std::fs;

use mcpbay_tests::process::{Output, run};
use mcpbay_tests::{Wire, paths};
use serde_json::{Value, json};

use crate::common::*;
use crate::docker::{Engine, images};

const NAME: &str = "import-compose";

fn dry_run(text: &str) -> Output {
    let launch = with_plugins(&[NAME]);
    fs::write(launch.dir().join("compose.yaml"), text).unwrap();
    run(launch.command().args([
        "import",
        "compose.yaml",
        "--dry-run",
        "--json",
        "--importer",
        NAME,
    ]))
}

/// Reads a file whose one service has this YAML beside its image.
fn service(keys: &str) -> Output {
    dry_run(&format!("services:\n  a: {{ image: mcp/a, {keys} }}"))
}

#[test]
fn the_sample_gives_its_servers_and_says_what_it_left_out() {
    let sample = paths::workspace().join("examples/plugins/import-compose/samples/compose.yaml");
    let output = dry_run(&fs::read_to_string(sample).unwrap());
    assert_mentions(
        &output.stderr,
        &["`depends_on` is dropped", "`database`: it is skipped", "COMPOSE_DIR"],
    );
    let expected = json!([
        {
            "name": "github", "kind": "image",
            "image": "ghcr.io/github/github-mcp-server:${GITHUB_MCP_VERSION:-latest}",
            "command": ["stdio", "--toolsets", "repos,issues"],
            "env": {
                "GITHUB_HOST": "${COMPANY_GITHUB}",
                "GITHUB_PERSONAL_ACCESS_TOKEN": "${GITHUB_PERSONAL_ACCESS_TOKEN}",
            },
        },
        {
            "name": "handbook", "kind": "image", "image": "example/handbook",
            "entrypoint": "python", "command": ["-m", "handbook", "--title", "Café"],
            "env": {"LOG_LEVEL": "warn"}, "limits": {"memory": 256 << 20}, "port": 8080, "path": "/sse",
            "mounts": [
                {"source": "${COMPOSE_DIR}/pages", "target": "/pages", "read_only": true},
                {"source": "/srv/index", "target": "/index", "read_only": false},
            ],
        },
    ]);
    assert_eq!(output.json()["servers"], expected);
}

#[test]
fn values_mean_what_they_do_to_compose() {
    let check = |keys, member: &str, expected: Value| {
        assert_eq!(service(keys).json()["servers"][0][member], expected, "{keys}");
    };
    check(
        r#"command: [NO, 007, 5, true, "5$$ $${A} $$B $", "${A:?set it}", "${A-${B:-$C}}"]"#,
        "command",
        json!(["NO", "007", "5", "true", "5$ $${A} $B $", "${A}", "${A:-${B:-${C}}}"]),
    );
    check("ports: ['${PORT:-1}:80/tcp', { target: 80 }], expose: [80]", "port", json!(80));
    check("ports: [80, 81], x-mcp: { port: 81 }", "port", json!(81));
    check("volumes: ['/var/run/docker.sock:/var/run/docker.sock']", "mounts", Value::Null);
    check("network_mode: none", "network", json!("none"));
    check("profiles: [debug]", "enabled", json!(false));
}

#[test]
fn what_cannot_be_carried_over_is_refused_with_its_cause() {
    for (keys, cause) in [
        ("ports: [80, 81]", "which port"),
        ("command: '${A:+b}'", "a form that mcpbay lacks"),
        ("command: '${A'", "not closed"),
        ("network_mode: 'service:vpn'", "`network_mode`"),
        ("command: serve\u{a0}--stdio", "line 2 has a no-break space"),
        ("x-mcp: false", "no service looks like an MCP server"),
    ] {
        assert_mentions(service(keys).failure(), &[cause]);
    }
    assert_mentions(dry_run("services:\n  mcp:\n    build: .").failure(), &["no `image`"]);
    let broken =
        dry_run("services:\n  mcp:\n    environment: [KEY=hunter2\n    image: a").failure();
    assert!(broken.contains("line 4") && !broken.contains("hunter2"), "{broken}");
}

#[tokio::test]
async fn a_served_compose_file_runs_in_a_container() {
    let engine = Engine::shared();
    let launch = engine.serve(with_plugins(&[NAME])).env("VISITOR", "you");
    let image = images::fixture(&engine, &[]);
    let text = format!(
        "services:\n  notes-mcp:\n    image: {image}\n    network_mode: none\n    environment:\n      GREETING: hello $VISITOR"
    );
    fs::write(launch.dir().join("compose.yaml"), text).unwrap();
    run(launch.command().args(["plugin", "grant", NAME, "--recognize"])).success();
    let host = launch.args(["compose.yaml"]).start().await;
    let client = host.client("notes-mcp").connect(Wire::Http).await;
    assert_eq!(client.json("env", json!({})).await["GREETING"], "hello you");
}
