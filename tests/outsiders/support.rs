//! Plugin files of every sort, made from the few that are built.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use mcpbay_tests::host::Launch;
use mcpbay_tests::{Client, Host, Wire, eventually, fixture, paths};
use serde_json::{Value, json};

pub const FAULTY: &str = "faulty-transport";
pub const FAULTY_FILE: &str = "faulty-transport.wasm";

/// The scriptable transport, which writes `version-LETTER` for `@version@` in a reply.
pub fn faulty(letter: char) -> Vec<u8> {
    let file = fs::read(paths::test_plugin(FAULTY)).unwrap();
    replaced(file, "version-A", &format!("version-{letter}"))
}

pub fn bundled(name: &str) -> Vec<u8> {
    fs::read(paths::workspace().join(format!("host/bundled/{name}.wasm"))).unwrap()
}

pub fn replaced(mut file: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    let places =
        Vec::from_iter((0..file.len()).filter(|at| file[*at..].starts_with(old.as_bytes())));
    assert!(!places.is_empty(), "the file does not hold {old}");
    places.into_iter().for_each(|at| file[at..at + old.len()].copy_from_slice(new.as_bytes()));
    file
}

/// Puts a manifest ahead of the file's own, which then no longer counts.
pub fn with_manifest(file: Vec<u8>, manifest: Value) -> Vec<u8> {
    let section = format!("\x0fmcpbay-manifest{manifest}");
    let head = [0, section.len() as u8 | 0x80, (section.len() >> 7) as u8];
    [&file[..8], &head, section.as_bytes(), &file[8..]].concat()
}

/// Another plugin with the same code, which asks for storage alone.
pub fn twin() -> Vec<u8> {
    let manifest =
        json!({"name": "twin", "version": "1.0.0", "kind": "transport", "storage": true});
    with_manifest(faulty('A'), manifest)
}

pub fn behind(plugin: &str) -> Value {
    fixture::with(fixture::stdio(&[]), json!({"transportPlugin": plugin}))
}

/// Writes into the plugin folder in place, as `cp` does.
pub fn drop_in(data_dir: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let file = data_dir.join("plugins").join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

/// `notes` is behind the scriptable transport, and `other` behind the default one.
pub fn with_faulty_transport() -> Launch {
    let servers = json!({"notes": behind(FAULTY), "other": fixture::stdio(&[])});
    let launch = Host::builder().servers(servers);
    drop_in(&launch.data_dir(), FAULTY_FILE, &faulty('A'));
    launch
}

pub async fn connect(host: &Host, server: &str) -> Client {
    host.client(server).connect(Wire::Http).await
}

/// Has the scriptable transport do something, and returns what came of it.
pub async fn order(client: &Client, order: &str) -> String {
    client.text("echo", json!({"text": format!("plugin:{order}")})).await
}

pub async fn version(client: &Client) -> String {
    client.text("echo", json!({"text": "@version@"})).await
}

pub async fn await_version(client: &Client, letter: char) {
    let wanted = format!("version-{letter}");
    eventually(&wanted, async || version(client).await == wanted).await;
}

pub async fn plugin(host: &Host, name: &str) -> Value {
    host.api_json(&format!("/plugins/{name}")).await
}

/// The errors of the files that are not used.
pub async fn broken(host: &Host) -> Vec<String> {
    let all = host.api_json("/plugins").await;
    let broken = all.as_array().unwrap().iter().filter(|plugin| plugin["status"] == "broken");
    broken.map(|plugin| format!("{}: {}", plugin["source"], plugin["error"])).collect()
}

pub async fn upload(host: &Host, bytes: &[u8]) -> Value {
    let request = json!({"wasm": BASE64_STANDARD.encode(bytes), "replace": true});
    let response = host.api(Method::POST, "/plugins").json(&request).send().await.unwrap();
    assert!(response.status().is_success(), "{}", response.text().await.unwrap());
    response.json().await.unwrap()
}

/// Runs `mcpbay plugin` with these words.
pub async fn manage(host: &Host, words: &str) -> String {
    host.cli(&Vec::from_iter(["plugin"].into_iter().chain(words.split(' ')))).await.success()
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "`{word}` is not in: {text}");
    }
}
