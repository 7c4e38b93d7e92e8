//! The official suite's client scenarios, with the host as the client.
//!
//! Wherever a scenario allows, the client behind the host is a plain legacy one, so that all that is asked
//! of a modern client is the host's own work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use mcpbay_tests::client::{LEGACY, MODERN, meta_key};
use mcpbay_tests::process::Background;
use mcpbay_tests::{Client, Host, Wire, eventually, paths, tools};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::common::*;

const MAX_LOGINS: usize = 5;
const CLIENT_CREDENTIALS: [&str; 2] =
    ["auth/client-credentials-basic", "auth/client-credentials-jwt"];

/// These fail on any `initialize`, which the host tries first on behalf of a legacy client.
const NEED_A_MODERN_CLIENT: [&str; 2] = ["request-metadata", "http-standard-headers"];

/// The scenarios that a client must give up on, and what the host says then.
const REFUSALS: &[(&str, &str)] = &[
    ("auth/scope-retry-limit", "was not granted"),
    ("auth/resource-mismatch", "another resource"),
    ("auth/metadata-issuer-mismatch", "oauth.issuer"),
    ("auth/iss-supported-missing", "lacks the `iss`"),
    ("auth/iss-wrong-issuer", "another issuer"),
    ("auth/iss-unexpected", "another issuer"),
    ("auth/iss-normalized", "another issuer"),
];

#[derive(Deserialize)]
struct Scenario {
    name: String,
    url: String,
    context: Value,
}

/// What went wrong, by scenario.
type Faults = BTreeMap<String, Vec<String>>;

#[tokio::test]
async fn all_18_legacy_scenarios_pass() {
    let mut wanted = scored(LEGACY, 18);
    wanted.extend(CLIENT_CREDENTIALS.map(String::from));
    let mut faults = run(&["--requirements", LEGACY], &wanted).await;
    // This one allows a timer to be 200 ms late, which a busy machine does not always manage.
    for _ in 0..5 {
        if faults.remove("sse-retry").is_some() {
            faults.extend(run(&["--scenario", "sse-retry"], &["sse-retry".into()].into()).await);
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[tokio::test]
async fn all_32_modern_scenarios_pass() {
    let mut wanted = scored(MODERN, 32);
    wanted.extend(CLIENT_CREDENTIALS.map(String::from));
    let faults = run(&["--requirements", MODERN], &wanted).await;
    assert!(faults.is_empty(), "{faults:#?}");
}

#[tokio::test]
async fn servers_of_revision_2025_03_26_pass() {
    let names = ["metadata-backcompat", "endpoint-fallback"];
    let wanted = names.map(|name| format!("auth/2025-03-26-oauth-{name}"));
    let faults = run(&["--suite", "backcompat"], &wanted.into()).await;
    assert!(faults.is_empty(), "{faults:#?}");
}

fn suite() -> PathBuf {
    tools::typescript_sdks().join("node_modules/@modelcontextprotocol/conformance")
}

fn scored(revision: &str, count: usize) -> BTreeSet<String> {
    let text = fs::read_to_string(suite().join(format!("requirements/{revision}.yaml"))).unwrap();
    let list = text.lines().skip_while(|line| *line != "client:").skip(1);
    let list = list.take_while(|line| !line.starts_with(char::is_alphabetic));
    let names =
        BTreeSet::from_iter(list.filter_map(|line| line.strip_prefix("  - ")).map(String::from));
    assert_eq!(names.len(), count);
    names
}

async fn run(selection: &[&str], wanted: &BTreeSet<String>) -> Faults {
    let (host, results) = (Host::builder().start().await, tempfile::tempdir().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // The suite splits this at spaces and gives it to a shell.
    let driver = format!("\"$NODE\" \"$DRIVER\" {}", listener.local_addr().unwrap().port());
    let mut command = Command::new(tools::node());
    command.arg(suite().join("dist/index.js")).args(["client", "--timeout", "600000"]);
    command.args(["--command", &driver]).args(selection).arg("--output-dir").arg(results.path());
    command.env("NODE", tools::node());
    command.env("DRIVER", paths::workspace().join("tests/oauth/fixtures/hand-over.mjs"));
    let mut suite = Background::spawn(&mut command);

    let mut faults = Faults::new();
    loop {
        let mut socket = tokio::select! {
            accepted = listener.accept() => BufReader::new(accepted.unwrap().0),
            () = eventually("the suite goes on", async || !suite.is_running()) => break,
        };
        let mut line = String::new();
        socket.read_line(&mut line).await.unwrap();
        let scenario: Scenario = serde_json::from_str(&line).unwrap();
        if wanted.contains(&scenario.name) {
            let refusal = REFUSALS.iter().find(|(name, _)| *name == scenario.name);
            match (play(&host, &scenario).await, refusal) {
                (Ok(()), None) => {}
                (Err(said), Some((_, expected))) if said.contains(expected) => {}
                (outcome, _) => {
                    faults.entry(scenario.name).or_default().push(format!("{outcome:?}"))
                }
            }
        }
    }

    for name in wanted {
        let (folder, stem) = name.rsplit_once('/').unwrap_or(("", name));
        let is_own = |path: &PathBuf| {
            let rest = path.file_name().unwrap().to_str().unwrap().strip_prefix(stem);
            rest.is_some_and(|time| {
                time.len() == "-2026-01-01T00-00-00-000Z".len() && time.starts_with("-2")
            })
        };
        let mut folders =
            fs::read_dir(results.path().join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let folder = folders.find(is_own).unwrap_or_else(|| panic!("{name} did not run"));
        let checks: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.join("checks.json")).unwrap()).unwrap();
        let failed = checks
            .iter()
            .filter(|check| check["status"] == "FAILURE" || check["status"] == "WARNING");
        for check in failed {
            faults
                .entry(name.clone())
                .or_default()
                .push(format!("{}: {}", check["id"], check["errorMessage"]));
        }
        if !checks.iter().any(|check| check["status"] == "SUCCESS") {
            faults.entry(name.clone()).or_default().push("no check succeeded".into());
        }
    }
    faults
}

/// Installs the scenario's server, uses it and removes it.
async fn play(host: &Host, scenario: &Scenario) -> Result<(), String> {
    let notes = definition("notes", &scenario.url, settings(scenario));
    let (status, server) = api(host, Method::POST, "/servers", notes).await;
    assert_eq!(status, 200, "{server}");
    let mut user = User { host, logins: 0 };
    let outcome = user.use_server(scenario, &server).await;
    assert_eq!(api(host, Method::DELETE, "/servers/notes", json!({})).await.0, 200);
    outcome
}

fn settings(Scenario { name, context, .. }: &Scenario) -> Value {
    let mut settings = json!({"oauth": {"client_id": context["client_id"], "client_secret": context["client_secret"]}});
    if name == "auth/basic-cimd" {
        settings["oauth"]["client_metadata_url"] =
            json!("https://conformance-test.local/client-metadata.json");
    }
    if CLIENT_CREDENTIALS.contains(&name.as_str()) {
        settings["oauth"]["grant_type"] = json!("client_credentials");
    }
    if let Some(pem) = context.get("private_key_pem") {
        settings["signingKey"] = json!({"pem": pem});
    }
    settings["oauth"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    if settings["oauth"] == json!({}) { json!({}) } else { settings }
}

/// Logs in whenever the host asks for that, and fills in forms with their defaults.
struct User<'a> {
    host: &'a Host,
    logins: usize,
}

impl User<'_> {
    async fn use_server(&mut self, scenario: &Scenario, server: &Value) -> Result<(), String> {
        if server["status"] == "needs-authorization" {
            self.log_in().await?;
        }
        let server = self.host.server("notes").await;
        if server["status"] == "failed" {
            return Err(server["error"].to_string());
        }
        let is_modern = NEED_A_MODERN_CLIENT.contains(&scenario.name.as_str());
        let wire = if is_modern { Wire::Modern } else { Wire::Http };
        let client = self.host.client("notes").interactive().connect(wire).await;
        let tools = self.ask(&client, "tools/list", json!({})).await?["tools"].take();
        let calls = match scenario.context["toolCalls"].as_array() {
            Some(calls) => calls.clone(),
 None if scenario.name == "json-schema-ref-no-deref" => Vec::new(),
            None => (tools.as_array().into_iter().flatten())
                .map(|tool| json!({"name": tool["name"], "arguments": {"a": 2, "b": 3, "region": "west"}}))
                .collect(),
        };
        for call in calls {
            self.ask(&client, "tools/call", call).await?;
        }
        if scenario.name == "http-standard-headers" {
            for (kind, get, key) in [("resources", "read", "uri"), ("prompts", "get", "name")] {
                let list = self.ask(&client, &format!("{kind}/list"), json!({})).await?;
                self.ask(&client, &format!("{kind}/{get}"), json!({key: list[kind][0][key]}))
                    .await?;
            }
        }
        Ok(())
    }

    async fn ask(
        &mut self,
        client: &Client,
        method: &str,
        mut params: Value,
    ) -> Result<Value, String> {
        if client.wire == Wire::Modern {
            params["_meta"][meta_key("clientInfo")] = json!({"name": "tests", "version": "1"});
        }
        loop {
            let mut response = tokio::select! {
                response = client.request(method, params.clone()) => response,
                () = fill_in_forms(client) => unreachable!(),
            };
            match response.get("error") {
                None => return Ok(response["result"].take()),
                Some(error) if error["code"] == NEEDS_LOGIN => self.log_in().await?,
                Some(error) => return Err(error.to_string()),
            }
        }
    }

    async fn log_in(&mut self) -> Result<(), String> {
        self.logins += 1;
        assert!(self.logins <= MAX_LOGINS, "the host asks for logins without end");
        let (_, reply) = api(self.host, Method::POST, LOGIN_PATH, json!({})).await;
        match visit(&consent(reply["url"].as_str().ok_or(reply.to_string())?).await).await {
            (200, _) => Ok(()),
            (_, page) => Err(page),
        }
    }
}

async fn fill_in_forms(client: &Client) {
    loop {
        let request = client.next("elicitation/create").await;
        let fields = request["params"]["requestedSchema"]["properties"].as_object().unwrap();
        let filled = fields
            .iter()
            .map(|(name, field)| (name, field.get("default").unwrap_or(&Value::Bool(true))));
        client
            .answer(&request, json!({"action": "accept", "content": BTreeMap::from_iter(filled)}))
            .await;
    }
}
