//! Who shares a process or a remote session with whom.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use mcpbay_tests::client::text;
use mcpbay_tests::process::unique_word;
use mcpbay_tests::{Wire, eventually};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

/// Connects five clients of one team, and checks which share with which: equal numbers share.
async fn check(sharing: &str, expected: [usize; 5]) {
    let zoo = Zoo::with(json!({"sharing": sharing}), &[]).await;
    let (own, colleague) = (zoo.host.client_key(), zoo.host.admin_key());
    for server in LEGACY_SERVERS {
        let (mut clients, mut sessions) = (Vec::new(), Vec::new());
        for (key, wire) in [
            (&own, Wire::Http),
            (&own, Wire::Sse),
            (&own, Wire::Modern),
            (&own, Wire::Modern),
            (&colleague, Wire::Http),
        ] {
            let client = zoo.host.client(server).key(key).connect(wire).await;
            sessions.push(whoami(&client).await["session"].take());
            clients.push(client);
        }
        let groups: Vec<_> = sessions
            .iter()
            .map(|session| sessions.iter().position(|each| each == session).unwrap())
            .collect();
        assert_eq!(groups, expected, "{server}");
    }
}

#[tokio::test]
async fn auto_shares_within_a_team() {
    check("auto", [0, 0, 0, 0, 0]).await;
}

#[tokio::test]
async fn team_shares_within_a_team() {
    check("team", [0, 0, 0, 0, 0]).await;
}

#[tokio::test]
async fn key_shares_within_a_caller() {
    check("key", [0, 0, 0, 0, 4]).await;
}

#[tokio::test]
async fn session_shares_only_among_one_callers_modern_requests() {
    check("session", [0, 1, 2, 2, 4]).await;
}

#[tokio::test]
async fn nothing_is_shared_between_teams() {
    let zoo = Zoo::with(json!({"teams": ["*"]}), &[]).await;
    let key = zoo.host.create_key("outside").await;
    for (server, wire) in pairs(&LEGACY_SERVERS, &[Wire::Http, Wire::Modern]) {
        let outsider = zoo.host.client(server).key(&key).connect(wire).await;
        assert_ne!(
            whoami(&outsider).await["session"],
            whoami(&zoo.connect(server, wire).await).await["session"]
        );
    }
}

#[tokio::test]
async fn a_server_is_closed_to_other_teams_by_default() {
    let host = notes(&[], json!({})).await;
    let reply = host.client("notes").key(&host.create_key("outside").await).initialize().await;
    assert!(matches!(reply.status, 403 | 404), "{reply:?}");
}

#[tokio::test]
async fn a_sessions_own_process_ends_with_the_session() {
    let tag = unique_word();
    let host = notes(&["--tag", &tag], json!({"sharing": "session"})).await;
    let (http, sse) = (
        host.client("notes").connect(Wire::Http).await,
        host.client("notes").connect(Wire::Sse).await,
    );
    assert_ne!(instance(&http).await, instance(&sse).await);

    http.http(Method::DELETE).send().await.unwrap();
    eventually("one process is left", async || processes(&tag) == 1).await;
    drop(sse);
    eventually("none is left", async || processes(&tag) == 0).await;
}

#[tokio::test]
async fn parallel_first_calls_start_one_process() {
    let tag = unique_word();
    let host = notes(&["--start-delay-ms", "500", "--tag", &tag], json!({})).await;
    let connector = host.client("notes");
    let instances = join_all((0..24).map(async |index| {
        instance(&connector.connect(Wire::ALL[index % 3]).await).await.to_string()
    }));
    assert_eq!(BTreeSet::from_iter(instances.await).len(), 1);
    assert_eq!(processes(&tag), 1);
    assert_eq!(host.server_logs("notes").await.matches("fixture started").count(), 1);
}

#[tokio::test]
async fn max_concurrency_queues_calls_and_fails_none() {
    for limit in [1, 3] {
        let zoo = Zoo::with(json!({"maxConcurrency": limit}), &[]).await;
        join_all(SERVERS.map(async |server| {
            let clients = join_all(Wire::ALL.map(|wire| zoo.connect(server, wire))).await;
            let calls = (0..12).map(|index| {
                clients[index % 3].begin_call("echo", json!({"text": "in turn", "delayMs": 100}))
            });
            for call in calls.collect::<Vec<_>>() {
                assert_eq!(text(&call.response().await), "in turn");
            }
            let most =
                clients[0].json("journal", json!({})).await["mostCallsInFlight"].as_u64().unwrap();
            assert!(most <= limit, "{server} had {most} calls at once");
        }))
        .await;
    }
}

#[tokio::test]
async fn a_call_cancelled_while_it_queues_never_runs() {
    let host = notes(&[], json!({"maxConcurrency": 1})).await;
    let client = host.client("notes").connect(Wire::Sse).await;
    let first = held(&client, "hang", json!({"label": "first"})).await;
    // Over HTTP+SSE the 202 shows that the host has the call.
    let queued = mcpbay_tests::client::request(
        "queued",
        "tools/call",
        json!({"name": "count", "arguments": {}}),
    );
    assert_eq!(client.post(queued).send().await.unwrap().status(), 202);
    client.notify("notifications/cancelled", json!({"requestId": "queued"})).await;
    first.cancel().await;
    assert_eq!(client.text("count", json!({})).await, "1");
}
