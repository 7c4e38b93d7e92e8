//! What several topics share.

use mcpbay_tests::client::{Connector, Pending, result};
use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Client, Host, Wire, eventually, process};
pub use mcpbay_tests::{assert_echoes, assert_mentions};
use serde_json::{Value, json};

pub const UNAVAILABLE: i64 = -31000;
pub const TIMEOUT: i64 = -31001;
pub const OVER_LIMIT: i64 = -31004;

pub const LEGACY_SERVERS: [&str; 3] = ["legacy-stdio", "legacy-http", "legacy-sse"];
pub const MODERN_SERVERS: [&str; 2] = ["modern-stdio", "modern-http"];
pub const SERVERS: [&str; 5] =
    ["legacy-stdio", "legacy-http", "legacy-sse", "modern-stdio", "modern-http"];

/// A host with a fixture of every kind in [`SERVERS`].
pub struct Zoo {
    pub host: Host,
    _remotes: [Remote; 3],
}

impl Zoo {
    pub async fn start() -> Self {
        Self::with(json!({}), &[]).await
    }

    /// Gives every entry these settings, and the host these flags.
    pub async fn with(settings: Value, flags: &[&str]) -> Self {
        let remotes = [["--transport", "http"], ["--transport", "sse"], ["--era", "modern"]]
            .map(|flags| Remote::start(&flags));
        let entries = [
            fixture::stdio(&[]),
            json!({"url": remotes[0].url("/mcp")}),
            json!({"url": remotes[1].url("/sse")}),
            fixture::stdio(&["--era", "modern"]),
            json!({"url": remotes[2].url("/mcp")}),
        ];
        let servers = SERVERS
            .into_iter()
            .zip(entries.map(|entry| fixture::with(entry, settings.clone())))
            .collect();
        Self { host: Host::builder().servers(servers).args(flags).start().await, _remotes: remotes }
    }

    pub async fn connect(&self, server: &str, wire: Wire) -> Client {
        self.host.client(server).connect(wire).await
    }
}

/// Every server with every wire. It prints each pair, so that a failure shows which one it was.
pub fn pairs<'a>(
    servers: &'a [&'static str],
    wires: &'a [Wire],
) -> impl Iterator<Item = (&'static str, Wire)> + 'a {
    let pairs = servers.iter().flat_map(|&server| wires.iter().map(move |&wire| (server, wire)));
    pairs.inspect(|(server, wire)| println!("{wire:?} client, {server} server"))
}

pub fn all_pairs() -> impl Iterator<Item = (&'static str, Wire)> {
    pairs(&SERVERS, &Wire::ALL)
}

/// A host with one stdio fixture, named `notes`.
pub async fn notes(flags: &[&str], settings: Value) -> Host {
    Host::serving(json!({"notes": fixture::with(fixture::stdio(flags), settings)})).await
}

/// The `params` of a tool call that asks for progress.
pub fn with_progress(tool: &str, arguments: Value, token: impl Into<Value>) -> Value {
    json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": token.into()}})
}

/// Starts a call that the fixture holds, and waits until the fixture has it.
pub async fn held<'a>(client: &'a Client, tool: &str, arguments: Value) -> Pending<'a> {
    let call = client.begin("tools/call", with_progress(tool, arguments, "held"));
    client.next("notifications/progress").await;
    call
}

pub async fn release(client: &Client, label: &str) {
    client.text("release", json!({"label": label})).await;
}

pub async fn whoami(client: &Client) -> Value {
    client.json("whoami", json!({})).await
}

/// Which process serves this client.
pub async fn instance(client: &Client) -> Value {
    whoami(client).await["instance"].take()
}

/// One of the lists in the fixture's journal.
pub async fn journal(client: &Client, list: &str) -> Vec<Value> {
    client.json("journal", json!({})).await[list].as_array().unwrap().clone()
}

pub async fn wait_until_cancelled(client: &Client, label: &str) {
    eventually("the server sees the cancellation", async || {
        journal(client, "cancelled").await.contains(&json!(label))
    })
    .await;
}

pub async fn wait_for_log(host: &Host, server: &str, words: &str) {
    eventually(&format!("{words:?} is logged"), async || {
        host.server_logs(server).await.contains(words)
    })
    .await;
}

/// How many messages with this method the fixture has received.
pub async fn times_received(client: &Client, method: &str) -> usize {
    journal(client, "received").await.iter().filter(|message| message["method"] == method).count()
}

/// How many fixture processes were started with `--tag` and this word, not counting what confines them.
pub fn processes(tag: &str) -> usize {
    process::with_argument(tag)
        .iter()
        .filter(|arguments| arguments[0].ends_with("mcp-fixture"))
        .count()
}

/// The error that a new legacy client gets from a server that cannot serve, at its handshake or its first call.
pub async fn first_error(connector: &Connector) -> Value {
    let response = connector.initialize().await.message();
    if response.get("error").is_some() {
        return response;
    }
    connector.connect(Wire::Http).await.call("echo", json!({})).await
}

/// Calls a tool that asks one question, and answers in the client's era. Returns the question and the response.
pub async fn converse(client: &Client, tool: &str, method: &str, answer: &Value) -> (Value, Value) {
    let mut params = json!({"name": tool, "arguments": {"text": "which one?"}});
    let call = client.begin("tools/call", params.clone());
    if client.wire != Wire::Modern {
        let question = tokio::select! {
            question = client.next(method) => question,
            response = call.response() => panic!("the client was not asked: {response}"),
        };
        client.answer(&question, answer.clone()).await;
        return (question, call.response().await);
    }
    let question = add_answer(&mut params, &call.response().await, answer);
    assert_eq!(question["method"], method);
    (question, client.request("tools/call", params).await)
}

/// Turns `params` into the retry that an `input_required` response asks for, and returns its one question.
#[track_caller]
pub fn add_answer(params: &mut Value, response: &Value, answer: &Value) -> Value {
    let asking = result(response);
    assert_eq!(asking["resultType"], "input_required", "{response}");
    let questions = asking["inputRequests"].as_object().unwrap();
    assert_eq!(questions.len(), 1, "{response}");
    let (key, question) = questions.iter().next().unwrap();
    params["inputResponses"] = json!({key: answer});
    if let Some(state) = asking.get("requestState") {
        params["requestState"] = state.clone();
    }
    question.clone()
}

pub fn acceptance() -> Value {
    json!({"action": "accept", "content": {"answer": "the blue one"}})
}

#[track_caller]
pub fn assert_omits(text: &str, words: &[&str]) {
    for word in words {
        assert!(!text.contains(word), "found {word:?} in {text:.3000}");
    }
}

/// Our errors give the cause, a semicolon and the next step.
#[track_caller]
pub fn assert_explains(message: &str, words: &[&str]) {
    assert_mentions(message, words);
    assert_mentions(message, &["; "]);
    assert_omits(message, &["panicked"]);
}
