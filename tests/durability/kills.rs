//! SIGKILL at seeded moments: among changes of every kind, in a first start, and in a recovery.
//!
//! `KILL_ROUNDS` and `KILL_SEED` choose the run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use mcpbay_tests::process::{Background, Signal};
use mcpbay_tests::{Client, Host, Wire, fixture, http, in_time};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::common::{ask, definition};
use crate::oauth::{self, LOGIN_PATH};
use crate::provider::{Provider, bearer};

const SLOTS: usize = 3;

/// What each thing is; one that is missing here is absent.
type Facts = BTreeMap<String, String>;

#[derive(Default)]
struct Ledger {
    acknowledged: RefCell<Facts>,
    /// Asked for and not answered, so it may have happened or not.
    pending: RefCell<BTreeMap<String, Option<String>>>,
    /// The ids of the keys, by their secrets.
    keys: RefCell<BTreeMap<String, String>>,
    changes: Cell<usize>,
    cut_short: Cell<usize>,
}

/// Returns nothing if the host has died.
async fn answer(request: RequestBuilder) -> Option<String> {
    let response = request.send().await.ok()?;
    let (status, text) = (response.status(), response.text().await.ok()?);
    assert!(status.is_success(), "{status} {text}");
    Some(text)
}

impl Ledger {
    async fn change(
        &self,
        thing: &str,
        to: Option<String>,
        work: impl Future<Output = Option<String>>,
    ) -> Option<String> {
        self.pending.borrow_mut().insert(thing.into(), to.clone());
        let reply = work.await?;
        self.pending.borrow_mut().remove(thing);
        self.acknowledge(thing, to);
        Some(reply)
    }

    fn acknowledge(&self, thing: &str, value: Option<String>) {
        let mut facts = self.acknowledged.borrow_mut();
        facts.remove(thing);
        facts.extend(value.map(|value| (thing.to_owned(), value)));
        self.changes.set(self.changes.get() + 1);
    }

    fn has(&self, thing: &str) -> bool {
        self.acknowledged.borrow().contains_key(thing)
    }

    #[track_caller]
    fn settle(&self, found: Facts, round: u64) {
        let (acknowledged, pending) =
            (self.acknowledged.replace(found.clone()), self.pending.take());
        self.cut_short.set(self.cut_short.get() + pending.len());
        for thing in acknowledged.keys().chain(found.keys()) {
            let (was, is) = (acknowledged.get(thing), found.get(thing));
            let asked = pending.get(thing).map(Option::as_ref);
            assert!(
                is == was || Some(is) == asked,
                "round {round}: {thing} was {was:?} and is {is:?}"
            );
        }
    }
}

struct Run<'a> {
    host: &'a Host,
    ledger: &'a Ledger,
    provider: &'a Provider,
    /// Gets the secrets in its headers.
    mirror: &'a fixture::Remote,
}

impl Run<'_> {
    async fn change_a_server(&self, random: &mut StdRng) -> Option<String> {
        let name = format!("s{}", random.random_range(0..SLOTS));
        let (path, mark) = (format!("/servers/{name}"), random.random::<u32>().to_string());
        // Now and then large enough to have the snapshot written anew.
        let padding = "x ".repeat(if random.random_ratio(1, 6) { 50_000 } else { 1 });
        let body =
            json!({"definition": definition(&name, &[&mark, &padding], json!({"enabled": false}))});
        let (to, request) = match (self.ledger.has(&name), random.random()) {
            (false, _) => (Some(mark), self.host.api(Method::POST, "/servers").json(&body)),
            (true, true) => (Some(mark), self.host.api(Method::PUT, &path).json(&body)),
            (true, false) => (None, self.host.api(Method::DELETE, &(path + "?data=true"))),
        };
        self.ledger.change(&name, to, answer(request)).await
    }

    async fn change_a_secret(&self, random: &mut StdRng) -> Option<String> {
        let name = format!("S{}", random.random_range(0..SLOTS));
        let (path, value) = (format!("/secrets/{name}"), random.random::<u64>().to_string());
        if self.ledger.has(&name) && random.random() {
            return self
                .ledger
                .change(&name, None, answer(self.host.api(Method::DELETE, &path)))
                .await;
        }
        let request = self.host.api(Method::PUT, &path).json(&json!({"value": value}));
        self.ledger.change(&name, Some(value), answer(request)).await
    }

    async fn change_a_key(&self, random: &mut StdRng) -> Option<String> {
        let working = self.ledger.keys.borrow().values().find(|id| self.ledger.has(id)).cloned();
        if let Some(id) = working.filter(|_| random.random_ratio(3, 5)) {
            let request = self.host.api(Method::DELETE, &format!("/keys/{id}"));
            return self.ledger.change(&id, None, answer(request)).await;
        }
        let reply =
            answer(self.host.api(Method::POST, "/keys").json(&json!({"team": "default"}))).await?;
        let [id, key] = ["id", "key"].map(|name| text(&reply.parse::<Value>().unwrap()[name]));
        self.ledger.acknowledge(&id, Some("works".into()));
        self.ledger.keys.borrow_mut().insert(key, id);
        Some(reply)
    }

    /// A login is known by the position of its access token among all that were issued.
    async fn change_the_login(&self, random: &mut StdRng) -> Option<String> {
        let next = Some(self.provider.state().issued.len().to_string());
        match (self.ledger.has("login"), random.random_range(0..3)) {
            (true, 0) => {
                let request = self.host.api(Method::DELETE, LOGIN_PATH);
                self.ledger.change("login", None, answer(request)).await
            }
            (true, _) => {
                self.provider.end_access_tokens();
                self.ledger.change("login", next, self.call("notes")).await
            }
            (false, _) => {
                let begun = answer(self.host.api(Method::POST, LOGIN_PATH)).await?;
                let callback = oauth::consent(&text(&begun.parse::<Value>().unwrap()["url"])).await;
                self.ledger.change("login", next, answer(http().get(callback))).await
            }
        }
    }

    async fn call(&self, server: &str) -> Option<String> {
        let request = self.host.api(Method::POST, &format!("/servers/{server}/tools/call"));
        answer(request.json(&json!({"name": "echo", "arguments": {"text": "hello"}}))).await
    }

    async fn change_until_the_host_dies(&self, kind: u64, seed: u64) -> Option<()> {
        let random = &mut StdRng::seed_from_u64(seed + kind);
        loop {
            match kind {
                0 => self.change_a_server(random).await?,
                1 => self.change_a_secret(random).await?,
                2 => self.change_a_key(random).await?,
                _ => self.change_the_login(random).await?,
            };
        }
    }

    /// `seen_before` counts the requests that the protected server had before this host started.
    async fn observe(&self, seen_before: usize) -> Facts {
        let mut facts = Facts::new();
        for server in self.host.api_json("/servers").await.as_array().unwrap() {
            let mark = server["definition"]["command"][1].as_str();
            facts.extend(mark.map(|mark| (text(&server["name"]), mark.into())));
        }
        self.call("mirror").await.unwrap();
        let sent =
            self.mirror.seen().into_iter().rfind(|it| it.rpc_method == "tools/call").unwrap();
        for name in (0..SLOTS).map(|slot| format!("S{slot}")) {
            let value = sent.header(&name.to_lowercase()).filter(|value| *value != "none");
            facts.extend(value.map(|value| (name, value.into())));
        }
        let keys = self.ledger.keys.borrow().clone();
        let listed = self.host.api_json("/keys").await;
        for (key, id) in keys {
            let view = listed.as_array().unwrap().iter().find(|view| view["id"] == id).unwrap();
            let client = Client::to(&self.host.mcp_url("mirror")).key(&key);
            let works = client.post("{}").send().await.unwrap().status() != 401;
            assert_eq!(works, view["state"] == "active", "{view}");
            facts.extend(works.then(|| (id, "works".into())));
        }
        let first = self.provider.server.seen()[seen_before..].iter().find_map(bearer);
        let issued = self.provider.state().issued.clone();
        let position = first.and_then(|token| issued.iter().position(|it| *it == token));
        facts.extend(position.map(|position| ("login".into(), position.to_string())));
        facts
    }

    /// A refresh that was cut short may have been made anew, or have cost the login.
    async fn log_in_afresh(&self) {
        answer(self.host.api(Method::DELETE, LOGIN_PATH)).await.unwrap();
        let position = self.provider.state().issued.len();
        oauth::log_in(self.host).await;
        self.ledger.acknowledged.borrow_mut().insert("login".into(), position.to_string());
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Waits for `has_begun` without the harness's pauses, and then for up to `micros` more.
async fn soon_after(mut has_begun: impl FnMut() -> bool, micros: u64, random: &mut StdRng) {
    let begun = async {
        while !has_begun() {
            sleep(Duration::from_millis(1)).await;
        }
    };
    in_time("the moment for the kill", begun).await;
    sleep(Duration::from_micros(random.random_range(0..micros))).await;
}

async fn kill_a_start(
    mut command: Command,
    has_begun: impl Fn(&Background) -> bool,
    random: &mut StdRng,
) {
    let mut process = Background::spawn(command.arg("serve"));
    soon_after(|| has_begun(&process), 25_000, random).await;
    process.signal(Signal::KILL);
    assert!(process.finish().await.status.code().is_none(), "it ended by itself");
}

#[tokio::test]
async fn what_was_acknowledged_survives_and_what_was_removed_stays_away() {
    let random = &mut StdRng::seed_from_u64(setting("KILL_SEED", 1));
    let (provider, mirror) = (Provider::start().await, fixture::Remote::start(&[]));
    let (mut host, ledger) = (Host::builder().start().await, Ledger::default());
    let headers =
        Value::from_iter((0..SLOTS).map(|n| (format!("s{n}"), format!("${{S{n}:-none}}"))));
    for server in [
        oauth::definition("notes", &provider.mcp_url(), json!({})),
        oauth::definition("mirror", &mirror.url("/mcp"), json!({"headers": headers})),
    ] {
        assert_eq!(ask(&host, Method::POST, "/servers", server).await.0, 200);
    }
    let (pid, rounds) = (|host: &Host| host.process.pid() as i32, setting("KILL_ROUNDS", 12));
    for round in 0..rounds {
        let run = Run { host: &host, ledger: &ledger, provider: &provider, mirror: &mirror };
        let (seed, until) =
            (random.random::<u32>().into(), ledger.changes.get() + random.random_range(0..40));
        let kill = async {
            soon_after(|| ledger.changes.get() >= until, 5_000, random).await;
            let pid = rustix::process::Pid::from_raw(pid(&host)).unwrap();
            rustix::process::kill_process(pid, Signal::KILL).unwrap();
        };
        tokio::join!(kill, join_all((0..4).map(|kind| run.change_until_the_host_dies(kind, seed))));
        host.process.finish().await;

        let seen_before = provider.server.seen().len();
        if random.random_ratio(1, 3) {
            fs::write(host.data_dir().join("db/db"), "damaged").unwrap();
            kill_a_start(host.command(), |it| it.stderr().contains("is rebuilt"), random).await;
        }
        host.restart().await;
        let run = Run { host: &host, ledger: &ledger, provider: &provider, mirror: &mirror };
        let was_cut_short = ledger.pending.borrow().contains_key("login");
        ledger.settle(run.observe(seen_before).await, round);
        if was_cut_short {
            run.log_in_afresh().await;
        }
        // Trying every key ever made would take ever longer.
        if round % 4 == 3 {
            ledger.keys.borrow_mut().retain(|_, id| ledger.has(id));
        }
    }
    println!(
        "{rounds} kills, {} changes, {} cut short",
        ledger.changes.get(),
        ledger.cut_short.get()
    );
}

#[tokio::test]
async fn a_first_start_can_be_killed_at_any_moment() {
    let random = &mut StdRng::seed_from_u64(setting("KILL_SEED", 1));
    for _ in 0..setting("KILL_ROUNDS", 12).div_ceil(4) {
        let launch = Host::builder();
        for file in ["host.lock", "db", "secret.key"] {
            let path = launch.data_dir().join(file);
            kill_a_start(launch.command(), |_| path.exists(), random).await;
        }
        let host = launch.start().await;
        let key = host.create_key("default").await;
        host.aggregate_client().key(&key).connect(Wire::Http).await;
    }
}
