//! The clients. Each checks that a call ends in its own right answer, or in an error of the host's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use mcpbay_tests::client::{Connector, Reply, text};
use mcpbay_tests::process::{Background, Signal, unique_word};
use mcpbay_tests::{Client, Host, Wire, eventually, tools};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};

use super::world::SERVERS;

/// Unavailable, and timed out. No fault here is a reason for any other.
const EXPECTED_CODES: [i64; 2] = [-31000, -31001];

#[derive(Default)]
pub struct Ledger(RefCell<BTreeMap<&'static str, Tally>>);

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub right: usize,
    pub cancelled: usize,
    /// How often each came, by its first words.
    pub errors: BTreeMap<String, usize>,
}

impl Ledger {
    pub fn of(&self, server: &str) -> Tally {
        self.0.borrow().get(server).cloned().unwrap_or_default()
    }

    fn note(&self, server: &'static str, change: impl FnOnce(&mut Tally)) {
        change(self.0.borrow_mut().entry(server).or_default());
    }

    fn note_error(&self, server: &'static str, error: &Value) {
        assert_expected(error);
        let words = format!("{:.90}", error["message"].as_str().unwrap());
        self.note(server, |tally| *tally.errors.entry(words).or_default() += 1);
    }
}

#[track_caller]
fn assert_expected(error: &Value) {
    assert!(EXPECTED_CODES.iter().any(|code| error["code"] == *code), "{error}");
}

pub struct Caller<'a> {
    connector: Connector,
    ledger: &'a Ledger,
    /// Absent at the aggregate.
    server: Option<&'static str>,
    wire: Wire,
    random: StdRng,
}

impl<'a> Caller<'a> {
    pub fn new(
        host: &Host,
        ledger: &'a Ledger,
        server: Option<&'static str>,
        wire: Wire,
        seed: u64,
    ) -> Self {
        let connector = server.map_or_else(|| host.aggregate_client(), |name| host.client(name));
        Self { connector, ledger, server, wire, random: StdRng::seed_from_u64(seed) }
    }

    /// Connects, makes some calls, and leaves with or without a goodbye.
    pub async fn visit(&mut self, most_calls: usize, chance_of_goodbye: f64) {
        self.pause().await;
        let client = match self.connector.try_connect(self.wire).await {
            Ok(client) => client,
            Err(response) => {
                let server = self.server.expect("the aggregate takes every client");
                return self.ledger.note_error(server, &response["error"]);
            }
        };
        if self.random.random() {
            client.open_stream().await;
        }
        for _ in 0..self.random.random_range(1..=most_calls) {
            self.call(&client).await;
            self.pause().await;
        }
        if self.wire == Wire::Http && self.random.random_bool(chance_of_goodbye) {
            Reply::to(client.http(Method::DELETE)).await;
        }
    }

    async fn pause(&mut self) {
        tokio::time::sleep(Duration::from_millis(self.random.random_range(0..400))).await;
    }

    async fn call(&mut self, client: &Client) {
        let server = self.server.unwrap_or_else(|| SERVERS.choose(&mut self.random).unwrap());
        let (tool, arguments, expected) = question_for(server, &mut self.random);
        let tool = if self.server.is_some() { tool.into() } else { format!("{server}-{tool}") };
        let call = client.begin_call(&tool, arguments);
        if self.random.random_ratio(1, 20) {
            self.pause().await;
            call.cancel().await;
            return self.ledger.note(server, |tally| tally.cancelled += 1);
        }
        let response = call.response().await;
        if let Some(error) = response.get("error") {
            return self.ledger.note_error(server, error);
        }
        assert!(
            text(&response).contains(&expected),
            "`{server}` was to say {expected}: {response}"
        );
        self.ledger.note(server, |tally| tally.right += 1);
    }
}

/// A tool, its arguments, and what only this call's answer has in it.
fn question_for(server: &str, random: &mut StdRng) -> (&'static str, Value, String) {
    let word = unique_word();
    match server {
        "everything" => ("echo", json!({"message": word}), word),
        "time" => {
            let (hour, minute) = (random.random_range(0..15), random.random_range(0..60));
            let time = format!("{hour:02}:{minute:02}");
            let arguments =
                json!({"source_timezone": "UTC", "time": time, "target_timezone": "Asia/Tokyo"});
            ("convert_time", arguments, format!("T{:02}:{minute:02}:00+09:00", hour + 9))
        }
        // The delay keeps calls in flight for the faults to meet.
        _ => ("echo", json!({"text": word, "delayMs": random.random_range(0..400)}), word),
    }
}

/// An official SDK client at the aggregate, which stays connected throughout.
pub struct SdkClient(Background);

impl SdkClient {
    pub async fn start(host: &Host, wire: Wire) -> Self {
        let plan = json!({
            "url": format!("{}/{}", host.url, if wire == Wire::Sse { "sse" } else { "mcp" }),
            "key": host.client_key(),
            "wire": format!("{wire:?}"),
            "echoes": ["old-echo", "boxed-echo", "recent-echo", "guarded-echo"],
        });
        let script = tools::script_in(&tools::typescript_sdks(), "tests/fixtures/sdk/client.mjs");
        let mut command = Command::new(tools::node());
        let process = Background::spawn(command.arg(script).arg(plan.to_string()));
        eventually("the SDK client calls", async || process.stderr().contains("echoing")).await;
        Self(process)
    }

    pub async fn finish(mut self) {
        self.0.signal(Signal::TERM);
        let report = self.0.finish().await.json();
        let errors = report["errors"].as_array().unwrap();
        println!("SDK client: {} right, {} errors", report["right"], errors.len());
        assert!(report["right"] != 0 && report["wrong"] == json!([]), "{report}");
        errors.iter().for_each(assert_expected);
    }
}
