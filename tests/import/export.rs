use std::fs;

use mcpbay_tests::{Host, Wire, fixture};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{config, dry_run, import};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "npx", " ", "\"", "'", "\\", "=", "é", "天", "#", "$", "$A", "${A}", "${B:-c d}", "$${env:A}", "{", "}",
    "&&", "|", "%A%", "/srv/a b", "C:\\x", "-", "007", "true", "null", "```", "\n",
];

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: Value) -> Value {
        choices.as_array().unwrap().choose(&mut self.0).unwrap().clone()
    }

    fn word(&mut self) -> String {
        let count = self.0.random_range(0..4);
        String::from_iter((0..count).map(|_| *PIECES.choose(&mut self.0).unwrap()))
    }

    fn words(&mut self) -> Vec<String> {
        (0..self.0.random_range(0..4)).map(|_| self.word()).collect()
    }

    /// A definition in the admin API's own form, so that no importer has had a say in it.
    /// It is disabled, and its secrets are references.
    fn definition(&mut self, number: usize) -> Value {
        let name = format!("s{number} {}", self.word().replace('\n', ""));
        let env = self.pick(json!([{}, {"A": "${A}", "b c": ""}]));
        let mut definition = match self.0.random_range(0..3) {
            0 => {
                let command =
                    [vec![format!("{}x{}", self.word(), self.word())], self.words()].concat();
                json!({"kind": "command", "command": command, "env": env, "cwd": self.pick(json!([null, "/a b"]))})
            }
            1 => {
                json!({"kind": "image", "image": "h:5000/a:1", "command": self.words(), "env": env,
                        "entrypoint": self.pick(json!([null, "", "/bin/a b"]))})
            }
            _ => {
                json!({"kind": "remote", "url": self.pick(json!(["http://127.0.0.1:1/sse", "${BASE}/mcp?k=${K}"])),
                        "transport": self.pick(json!(["sse", "streamable-http"])),
                        "headers": self.pick(json!([{}, {"Authorization": "Bearer ${T}"}]))})
            }
        };
        let settings = json!({
            "sharing": ["auto", "session"], "teams": [[], ["*"], ["a", "b"]], "callTimeout": [0.5, 90.0],
            "toolPolicy": [{"allow": []}, {"deny": ["a*"], "rename": {"b": "c"}}],
            "maxConcurrency": [1], "strategy": ["sse-only"], "network": ["none"], "pythonVersion": ["3.10"],
            "limits": ["strict", {"memory": 1 << 30, "cpus": 0.5}], "allowHttp": [true, false],
            "mounts": [[], [{"source": "/a:b", "target": "/c", "read_only": true}]],
            "oauth": [{"client_id": "007", "client_secret": "${S}", "scope": "a b", "resource": false},
                      {"client_metadata": {"clientName": "a", "redirect_uris": ["b"]}}],
            "auth": [{"plugin": "mine", "settings": {"token": "${T}", "count": 2}}],
        });
        for (key, choices) in settings.as_object().unwrap() {
            if self.0.random_bool(0.25) {
                definition[key] = self.pick(choices.clone());
            }
        }
        definition.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        fixture::with(definition, json!({"name": name, "enabled": false}))
    }
}

fn by_name(mut servers: Vec<Value>) -> Vec<Value> {
    servers.sort_by_key(|server| server["name"].to_string());
    servers
}

#[tokio::test]
async fn export_then_import_is_the_identity() {
    let mut generator = Generator(StdRng::seed_from_u64(6));
    let servers = by_name((0..400).map(|number| generator.definition(number)).collect());
    let host = Host::builder().start().await;
    let reply =
        host.api(Method::POST, "/import").json(&json!({"servers": servers})).send().await.unwrap();
    assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());

    let exported = host.cli(&["export"]).await.success();
    let read_back = by_name(dry_run(&exported).json()["servers"].as_array().unwrap().clone());
    assert_eq!(read_back.len(), servers.len());
    for (read_back, server) in read_back.iter().zip(&servers) {
        assert_eq!(read_back, server);
    }
    let outcomes = import(&host, &exported, &["--json"]).await.json();
    assert!(outcomes.as_array().unwrap().iter().all(|server| server["outcome"] == "unchanged"));
}

#[tokio::test]
async fn secrets_become_references_that_serve_resolves() {
    let remote = fixture::Remote::start(&["--require-header", "x-key: hush-1"]);
    let host = Host::builder().start().await;
    let servers = json!({
        "a": {"url": remote.url("/mcp?token=hush-2"), "headers": {"X-Key": "hush-1", "X_Key": "hush-3"}},
        "b": {"command": "x", "args": ["--api-key", "hush-4"], "env": {"PIN": "hush-5"}, "disabled": true},
    });
    import(&host, &config(servers), &[]).await.success();
    let output = host.cli(&["export"]).await;
    let names = ["A_X_KEY", "A_QUERY_TOKEN", "A_X_KEY_2", "B_API_KEY", "B_PIN"];
    crate::support::assert_mentions(&output.stderr, &names);
    let exported = output.success();
    assert!(!exported.contains("hush"), "{exported}");

    let mut launch = Host::builder().args(["exported.json"]);
    fs::write(launch.dir().join("exported.json"), exported).unwrap();
    for (name, number) in names.iter().zip(1..) {
        launch = launch.env(name, format!("hush-{number}"));
    }
    let second = launch.start().await;
    let client = second.client("a").connect(Wire::Http).await;
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
    let last = remote.seen().pop().unwrap();
    assert_eq!((last.target.as_str(), last.header("x_key")), ("/mcp?token=hush-2", Some("hush-3")));
}
