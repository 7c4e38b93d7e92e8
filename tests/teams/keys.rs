//! Making, narrowing and ending keys.

use mcpbay_tests::client::error;
use mcpbay_tests::{Wire, eventually, http};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

#[tokio::test]
async fn keys_are_shown_once_and_keep_their_state_over_a_crash() {
    let mut host = notes(json!({})).start().await;
    let ann = Key::create(&host, "red", &["--name", "Ann", "--expires", "30d"]).await;
    let bob = Key::create(&host, "red", &["--name", "Bob"]).await;
    let eve = Key::create(&host, "blue", &["--name", "Eve"]).await;
    host.cli(&["key", "revoke", &bob.id]).await.success();
    host.cli(&["key", "expire", &eve.id]).await.success();
    host.kill().await;
    host.restart().await;

    assert_works(&ann.to(&host).connect(Wire::Http).await).await;
    for ended in [&bob, &eve] {
        assert_eq!(ended.to(&host).initialize().await.status, 401);
    }
    let keys = host.cli(&["key", "list", "--json"]).await.json();
    assert_eq!(
        columns(&keys, &["name", "team", "state"]),
        json!([["Ann", "red", "active"], ["Bob", "red", "revoked"], ["Eve", "blue", "expired"]])
    );
    let teams = host.cli(&["team", "list", "--json"]).await.json();
    assert_eq!(
        columns(&teams, &["name", "activeKeys"]),
        json!([["blue", 0], ["default", 0], ["red", 1]])
    );
    assert_mentions(
        &host.cli(&["key", "expire", &eve.id, "never"]).await.failure(),
        &["key create"],
    );

    let mistake = host.cli(&["key", "revoke", &ann.secret]).await.failure();
    let shown = [mistake, keys.to_string(), host.output(), host.api_text("/audit").await].concat();
    assert!(!shown.contains(&ann.secret));
}

#[tokio::test]
async fn the_end_of_a_key_ends_its_streams_and_calls_and_no_others() {
    let host = notes(json!({})).start().await;
    let other = Key::create(&host, "red", &[]).await.to(&host).connect(Wire::Sse).await;
    for (team, ending) in [("red", "revoke"), ("red", "expire"), ("gone", "remove")] {
        let key = Key::create(&host, team, &[]).await;
        let (_session, streams) = open_streams(&key.to(&host)).await;
        let modern = key.to(&host).connect(Wire::Modern).await;
        let call = modern.begin_call("hang", json!({"label": ending}));
        eventually("the call waits", async || {
            modern.json("journal", json!({})).await["waiting"].to_string().contains(ending)
        })
        .await;

        let command = match ending {
            "revoke" => vec!["key", "revoke", &key.id],
            "expire" => vec!["key", "expire", &key.id, "1s"],
            _ => vec!["team", "remove", team],
        };
        host.cli(&command).await.success();
        for stream in streams {
            stream.end().await;
        }
        assert!(!call.outcome().await.is_ok_and(|response| response.get("result").is_some()));
        assert_eq!(key.to(&host).initialize().await.status, 401);
        assert_works(&other).await;
    }
}

#[tokio::test]
async fn a_key_is_narrowed_to_servers_tools_and_a_rate() {
    let host = notes(json!({})).start().await;
    for flags in [["--server", "git*"], ["--allow-tool", "github/search"]] {
        let elsewhere = Key::create(&host, "red", &flags).await;
        assert_eq!(elsewhere.to(&host).initialize().await.status, 404);
    }

    let flags =
        ["--allow-tool", "notes/e*", "--deny-tool", "el*", "--rename-tool", "notes/env=vars"];
    let narrow = Key::create(&host, "red", &flags).await.to(&host).connect(Wire::Http).await;
    assert_eq!(narrow.tool_names().await, ["echo", "vars"]);
    error(&narrow.call("count", json!({})).await, -31005);

    let slow = Key::create(&host, "red", &["--rate-limit", "3/day"]).await.to(&host);
    for wire in Wire::ALL {
        assert_works(&slow.connect(wire).await).await;
    }
    for wire in Wire::ALL {
        let client = slow.connect(wire).await;
        assert!(!client.tool_names().await.is_empty());
        assert_mentions(error(&echo(&client, "more").await, -31004), &["3/day", "try again"]);
    }
    assert_works(&narrow).await;
}

#[tokio::test]
async fn only_the_admin_key_manages() {
    let host = notes(json!({})).args(["--allow-anonymous"]).start().await;
    let key = Key::create(&host, "default", &[]).await;
    let scraper = std::fs::read_to_string(host.data_dir().join("metrics.key")).unwrap();
    for secret in [&key.secret, &host.client_key(), scraper.trim()] {
        for (method, path) in
            [(Method::POST, "keys"), (Method::GET, "teams"), (Method::GET, "audit")]
        {
            let request = http().request(method, format!("{}/api/v1/{path}", host.url));
            assert_eq!(request.bearer_auth(secret).send().await.unwrap().status(), 401);
        }
    }
    let scrape = http().get(format!("{}/metrics", host.url)).bearer_auth(&key.secret);
    assert_eq!(scrape.send().await.unwrap().status(), 401);

    host.cli(&["key", "revoke", &key.id]).await.success();
    assert_eq!(key.to(&host).initialize().await.status, 401, "it must not turn anonymous");
}

#[tokio::test]
async fn bad_input_makes_nothing_and_names_the_next_step() {
    let host = notes(json!({})).start().await;
    host.cli(&["team", "create", "red"]).await.success();
    for (command, advice) in [
        ("key create --team ../red", "letters, digits"),
        ("key create --team Red", "there is a team `red`"),
        ("key create --team new --expires soon", "such as 30d"),
        ("key create --team new --expires 2001-01-01", "has passed"),
        ("key create --team new --expires 99999999999y", "such as 30d"),
        ("key create --team new --expires 2099-01-01T00:00:00.5+02:00", "in UTC"),
        ("key create --team new --rate-limit 0/s", "60/min"),
        ("key create --team new --rename-tool notes/echo", "OLD=NEW"),
        ("key create --team new --deny-tool io.example/notes/echo", "by its prefix"),
        ("team remove default", "revoke its keys"),
        ("team remove blue", "team list"),
    ] {
        assert_mentions(&host.cli(&Vec::from_iter(command.split(' '))).await.failure(), &[advice]);
    }
    assert_eq!(host.api_json("/keys").await, json!([]));
    assert_eq!(columns(&host.api_json("/teams").await, &["name"]), json!([["default"], ["red"]]));
}
