//! What a person and an operator do in these tests. The server is always called `notes`.

use std::fs;
use std::path::Path;

use mcpbay_tests::{Client, Host, Wire, eventually, fixture, http};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use crate::provider::{Params, Provider};

pub const NEEDS_LOGIN: i64 = -31003;
pub const UNAVAILABLE: i64 = -31000;
pub const LOGIN_PATH: &str = "/servers/notes/authorization";

pub async fn host_for(provider: &Provider, settings: Value) -> Host {
    Host::serving(json!({"notes": fixture::with(json!({"url": provider.mcp_url()}), settings)}))
        .await
}

/// A host that has logged in, and a client of it.
pub async fn logged_in(provider: &Provider, settings: Value) -> (Host, Client) {
    let host = host_for(provider, settings).await;
    log_in(&host).await;
    let client = host.client("notes").connect(Wire::Http).await;
    (host, client)
}

/// The status and the JSON of an admin request.
pub async fn api(host: &Host, method: Method, path: &str, body: Value) -> (u16, Value) {
    let response = host.api(method, path).json(&body).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

/// The API's form of a remote server.
pub fn definition(name: &str, url: &str, settings: Value) -> Value {
    let remote =
        json!({"name": name, "kind": "remote", "url": url, "transport": "streamable-http"});
    json!({"definition": fixture::with(remote, settings)})
}

/// Starts a login, and returns its URL.
pub async fn begin(host: &Host) -> String {
    let (_, reply) = api(host, Method::POST, LOGIN_PATH, json!({})).await;
    reply["url"].as_str().unwrap_or_else(|| panic!("no login began: {reply}")).into()
}

/// Why a login cannot start.
pub async fn refusal(host: &Host) -> String {
    host.cli(&["server", "authorize", "notes", "--no-wait"]).await.failure()
}

/// Agrees to a login, and returns where the provider sends the browser.
pub async fn consent(url: &str) -> String {
    let response = http().get(url).send().await.unwrap();
    let location = response.headers().get("location");
    location
        .unwrap_or_else(|| panic!("the provider answered {response:?}"))
        .to_str()
        .unwrap()
        .into()
}

/// The status and the text of a page.
pub async fn visit(url: &str) -> (u16, String) {
    let response = http().get(url).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// Goes through a login that must succeed.
pub async fn complete(url: &str) {
    let (status, page) = visit(&consent(url).await).await;
    assert!(status == 200 && page.contains("Logged in"), "{page}");
}

/// Returns the parameters of the authorization URL.
pub async fn log_in(host: &Host) -> Params {
    let url = begin(host).await;
    complete(&url).await;
    params(&url)
}

pub fn params(url: &str) -> Params {
    Url::parse(url).unwrap().query_pairs().into_owned().collect()
}

pub async fn login(host: &Host) -> Value {
    host.api_json(LOGIN_PATH).await
}

pub async fn wait_for_state(host: &Host, state: &str) {
    eventually(&format!("the login is {state}"), async || login(host).await["state"] == state)
        .await;
}

pub async fn echo(client: &Client) -> Value {
    client.call("echo", json!({"text": "hello"})).await
}

pub async fn assert_works(client: &Client) {
    assert_eq!(client.text("echo", json!({"text": "hello"})).await, "hello");
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in {text}");
}

/// All that is in the files under `folder`.
pub fn contents(folder: &Path) -> String {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into();
    entries.map(|path| if path.is_dir() { contents(&path) } else { read(&path) }).collect()
}

#[track_caller]
pub fn assert_no_token(provider: &Provider, text: &str) {
    let issued = provider.state().issued.clone();
    assert!(!issued.is_empty() && !text.is_empty());
    assert!(!issued.iter().any(|token| text.contains(token)), "a token is in the clear");
}
