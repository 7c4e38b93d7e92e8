//! Official SDK clients and official SDK servers, over every transport and in both eras.
//! The modern era has no HTTP+SSE, so those cells do not exist.

use std::path::PathBuf;
use std::process::Command;

use mcpbay_tests::process::Background;
use mcpbay_tests::{Host, Wire, paths, tools};
use serde_json::{Value, json};

use crate::common::{SERVERS, all_pairs, pairs};

#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    TypeScript,
    Python,
}

impl Sdk {
    /// Runs this SDK's client with a plan, and returns its report. The scripts describe both.
    async fn run(self, wire: Wire, mut plan: Value) -> Value {
        let (program, script) = match self {
            Self::TypeScript => (tools::node(), script("client")),
            Self::Python => {
                let version =
                    if wire == Wire::Modern { tools::PYTHON_SDK_2 } else { tools::PYTHON_SDK_1 };
                (
                    tools::python_sdk(version),
                    paths::workspace().join("tests/fixtures/sdk/client.py"),
                )
            }
        };
        plan["wire"] = json!(format!("{wire:?}"));
        let mut command = Command::new(program);
        command.arg(script).arg(plan.to_string()).env("no_proxy", "127.0.0.1");
        Background::spawn(&mut command).finish().await.json()
    }

    pub async fn run_through(
        self,
        host: &Host,
        prefix: &str,
        wire: Wire,
        calls: Option<&Value>,
    ) -> Value {
        let url = if wire == Wire::Sse { host.sse_url(prefix) } else { host.mcp_url(prefix) };
        self.run(wire, json!({"url": url, "key": host.client_key(), "calls": calls})).await
    }
}

fn script(name: &str) -> PathBuf {
    tools::script_in(&tools::typescript_sdks(), format!("tests/fixtures/sdk/{name}.mjs"))
}

fn stdio(name: &str) -> Value {
    json!({"command": tools::node(), "args": [script(name), "stdio"]})
}

async fn listening(name: &str) -> (Background, String) {
    let mut server = Background::spawn(Command::new(tools::node()).arg(script(name)).arg("http"));
    let origin = server.first_line().await;
    (server, origin)
}

fn every_feature_working() -> Value {
    json!({
        "progress": [1, 2, 3],
        "cancelled": true,
        "updated": ["test://watched"],
        "elicited": "the user on colour",
        "sampled": "the model on weather",
    })
}

#[tokio::test]
async fn every_feature_works_from_every_client_to_every_server() {
    let ((_legacy, legacy), (_modern, modern)) =
        (listening("legacy-server").await, listening("modern-server").await);
    let host = Host::serving(json!({
        "legacy-stdio": stdio("legacy-server"),
        "legacy-http": {"url": format!("{legacy}/mcp")},
        "legacy-sse": {"url": format!("{legacy}/sse")},
        "modern-stdio": stdio("modern-server"),
        "modern-http": {"url": format!("{modern}/mcp")},
    }))
    .await;
    for (server, wire) in all_pairs() {
        assert_eq!(
            Sdk::TypeScript.run_through(&host, server, wire, None).await,
            every_feature_working()
        );
    }
    // Over stdio, through `mcpbay connect`. The wire now tells only the era.
    for (server, wire) in pairs(&SERVERS, &[Wire::Http, Wire::Modern]) {
        let header = format!("Authorization: Bearer {}", host.client_key());
        let connect = json!({
            "command": paths::mcpbay(),
            "args": ["connect", host.mcp_url(server), "--header", header],
            "env": {"MCPBAY_DATA_DIR": host.dir().join("connect"), "MCPBAY_CACHE_DIR": tools::plugin_cache()},
        });
        assert_eq!(
            Sdk::TypeScript.run(wire, json!({"stdio": connect})).await,
            every_feature_working()
        );
    }
}

/// The control for the test above.
#[tokio::test]
async fn every_feature_works_with_no_host_between() {
    let ((_legacy, legacy), (_modern, modern)) =
        (listening("legacy-server").await, listening("modern-server").await);
    for (wire, url) in [
        (Wire::Http, legacy.clone() + "/mcp"),
        (Wire::Sse, legacy + "/sse"),
        (Wire::Modern, modern + "/mcp"),
    ] {
        let mut plan = json!({"url": url, "key": "unused"});
        assert_eq!(
            Sdk::TypeScript.run(wire, plan.clone()).await,
            every_feature_working(),
            "{wire:?}"
        );
        plan["calls"] = json!([["cancelled", {"text": "nothing"}]]);
        assert_eq!(Sdk::Python.run(wire, plan).await["texts"], json!(["false"]), "{wire:?}");
    }
    for (wire, name) in [(Wire::Http, "legacy-server"), (Wire::Modern, "modern-server")] {
        assert_eq!(
            Sdk::TypeScript.run(wire, json!({"stdio": stdio(name)})).await,
            every_feature_working(),
            "{name}"
        );
    }
}
