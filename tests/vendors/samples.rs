//! `plugin test` on the default plugins and on faulty ones.

use std::fs;
use std::path::{Path, PathBuf};

use mcpbay_tests::process::Output;
use mcpbay_tests::{Host, paths};
use serde_json::{Value, json};

use crate::project::{assert_ends, plugin};

pub fn default_plugin(name: &str) -> PathBuf {
    paths::workspace().join(format!("host/bundled/{name}.wasm"))
}

fn test(file: &Path, sample: impl ToString) -> Output {
    let launch = Host::builder();
    fs::write(launch.dir().join("sample"), sample.to_string()).unwrap();
    plugin(&launch, &["test", file.to_str().unwrap(), "sample"])
}

#[test]
fn an_output_is_compared_with_the_expected_one_which_update_writes() {
    let (launch, file) = (Host::builder(), default_plugin("import-json"));
    let write = |name, text: &str| fs::write(launch.dir().join(name), text).unwrap();
    let test = |flags: &[&str]| {
        plugin(&launch, &[&["test", file.to_str().unwrap(), "a.json"], flags].concat())
    };
    write("a.json", r#"{"mcpServers": {"notes": {"command": "notes"}}}"#);
    assert_ends(test(&["--expect", "nowhere.json"]), 1, &["nowhere.json"]);
    assert_ends(test(&["--update"]), 0, &["wrote a.expected.json"]);
    assert_eq!(test(&[]).success(), "");
    assert_eq!(test(&["a.expected.json"]).success(), "");

    write("a.json", r#"{"mcpServers": {"memos": {"command": "notes"}}}"#);
    assert_ends(test(&[]), 3, &[r#"output.servers[0].name: expected "notes", got "memos""#]);

    let expected = fs::read_to_string(launch.dir().join("a.expected.json")).unwrap();
    let loose =
        format!("\u{feff}{}", expected.replacen("\"notes\"", "\"*\"", 1).replace('\n', "\r\n"));
    write("a.expected.json", &loose);
    test(&[]).success();
    test(&["--update"]).success();
    assert_eq!(fs::read_to_string(launch.dir().join("a.expected.json")).unwrap(), loose);

    write("a.json", "{\"mcpServers\": ");
    test(&["--update"]).success();
    test(&[]).success();
    fs::remove_file(launch.dir().join("a.expected.json")).unwrap();
    assert_ends(test(&[]), 3, &["FAILED a.json", "line 1"]);
}

#[test]
fn an_importers_servers_are_checked_as_the_host_would() {
    let output = test(&paths::test_plugin("scripted-importer"), "notes -> ftp://example.com");
    assert_ends(output, 3, &["scheme `ftp`"]);
}

#[test]
fn an_http_transport_is_played_its_responses() {
    let ping = |id| json!({"send": {"jsonrpc": "2.0", "id": id, "method": "ping"}});
    let pong = json!({"jsonrpc": "2.0", "id": 7, "result": {}});
    let (url, file) = ("https://example.com/mcp", default_plugin("streamable-http"));
    let sent = test(&file, json!({"url": url, "events": [ping(7)]})).json();
    let request = &sent["events"][0][0]["request"];
    assert_eq!((&request["call"], &request["body"]), (&json!(7), &ping(7)["send"]));

    let channel = &request["channel"];
    let headers = json!({"Content-Type": "text/event-stream"});
    let head = json!({"response": {"channel": channel, "status": 200, "headers": headers}});
    let data = json!({"data": {"channel": channel, "text": format!("data: {pong}\n\n")}});
    let end = json!({"end": {"channel": channel}});
    let play = |events: Value| test(&file, json!({"url": url, "events": events})).json();
    let answered = play(json!([ping(7), head, data, end, "close"]));
    assert_eq!(answered["events"][2], json!([{"receive": pong}]));
    assert!(!answered.to_string().contains("\"fail\""), "{answered}");
    assert_eq!(play(json!([ping(7), head, end]))["events"][2][0]["fail"]["call"], 7);

    let headers = json!({"content-type": "application/json"});
    let head = json!({"response": {"channel": channel, "status": 200, "headers": headers}});
    let data = json!({"data": {"channel": channel, "text": pong.to_string()}});
    assert_eq!(play(json!([ping(7), head, data, end]))["events"][3], json!([{"receive": pong}]));
}

#[test]
fn an_auth_plugins_requests_signatures_and_hooks_are_shown() {
    let exchange = "https://example.com/session";
    let sample = json!({
        "url": "https://example.com/mcp",
        "settings": {"exchange": exchange, "account": "sales"},
        "calls": [
            {"discover": {}},
            {"discover": {"status": 401}},
            {"adjust-token-request": {"body": "grant_type=refresh_token"}},
            {"adjust-token-response": {"body": {"data": {"access_token": "t"}}}},
        ],
        "host": {"http": [
            {"url": exchange, "body": {"session": "first"}},
            {"url": exchange, "body": {"session": "second"}},
        ]},
    });
    let output = test(&paths::test_plugin("vendor-auth"), sample).json();
    let calls = &output["calls"];
    assert_eq!(
        [&calls[0]["headers"]["x-session"], &calls[1]["headers"]["x-session"]],
        ["first", "second"]
    );
    assert_eq!(calls[2]["headers"]["x-vendor-version"], "2");
    assert_eq!(calls[3]["body"], json!({"access_token": "t"}));
    assert_eq!(output["signed"][0], json!({"sub": "sales"}));
    assert_eq!(output["requests"][0]["body"], json!({"jwt": "fake.signed.jwt"}));
}

#[test]
fn a_request_with_no_reply_fails_the_sample() {
    let settings = json!({"exchange": "https://example.com/session"});
    let sample =
        json!({"url": "https://example.com", "settings": settings, "calls": [{"discover": {}}]});
    assert_ends(
        test(&paths::test_plugin("vendor-auth"), sample),
        3,
        &["has no reply", "`host.http`"],
    );
}

#[test]
fn a_fault_has_an_exit_code_of_its_own_in_every_kind() {
    let send = |method| json!({"events": [{"send": {"method": method}}]}).to_string();
    let login = json!({"url": "https://example.com", "settings": {"trap": true}, "calls": [{"discover": {}}]});
    for (name, sample, cause) in [
        ("scripted-importer", "hoard-in-read".into(), "memory limit"),
        ("faulty-transport", send("plugin:trap"), "as told"),
        ("faulty-transport", send("plugin:overreach"), "outside its event"),
        ("vendor-auth", login.to_string(), "trapped"),
    ] {
        assert_ends(test(&paths::test_plugin(name), sample), 4, &[name, cause]);
    }
}

#[test]
fn a_bad_sample_is_placed() {
    let file = default_plugin("stdio-bridge");
    assert_ends(
        test(&file, "{\n\"events\": [{\"sned\": {}}]}"),
        1,
        &["\"sample\"", "`sned`", "line 2"],
    );
    assert_ends(
        plugin(&Host::builder(), &["test", file.to_str().unwrap()]),
        1,
        &["holds no samples"],
    );
}
