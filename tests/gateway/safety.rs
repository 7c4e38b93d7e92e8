//! The safe defaults: keys, origins, and what a server, a client and a log may see.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mcpbay_tests::client::{Reply, request};
use mcpbay_tests::fixture::{self, Remote};
use mcpbay_tests::{Client, Host, Wire, http};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

async fn admin_status(host: &Host, key: Option<&str>) -> u16 {
    let request = http().get(format!("{}/api/v1/servers", host.url));
    Reply::to(key.into_iter().fold(request, |request, key| request.bearer_auth(key))).await.status
}

#[tokio::test]
async fn every_mcp_request_needs_a_key() {
    let host = notes(&[], json!({})).await;
    let (key, session) =
        (host.client_key(), host.client("notes").connect(Wire::Http).await.session.unwrap());
    let sse = host.client("notes").connect(Wire::Sse).await;
    let urls = [
        host.mcp_url("notes"),
        host.sse_url("notes"),
        sse.post_url.clone(),
        host.mcp_url("nowhere"),
        format!("{}/mcp", host.url),
    ];
    let wrong = [
        None,
        Some("Bearer".into()),
        Some(format!("Bearer {key}x")),
        Some(format!("Bearer {}", &key[..key.len() - 1])),
    ];
    for url in &urls {
        for (method, authorization) in [Method::POST, Method::GET, Method::DELETE]
            .iter()
            .flat_map(|method| wrong.iter().map(move |each| (method, each)))
        {
            let mut attempt =
                http().request(method.clone(), url).header("mcp-session-id", &session);
            if let Some(authorization) = authorization {
                attempt = attempt.header("authorization", authorization);
            }
            let reply = Reply::to(attempt.json(&request(1, "ping", json!({})))).await;
            assert_eq!(reply.status, 401, "{method} {url} with {authorization:?}");
            assert!(
                reply
                    .header("www-authenticate")
                    .is_some_and(|challenge| challenge.starts_with("Bearer"))
            );
        }
    }
}

#[tokio::test]
async fn the_admin_key_opens_everything_and_the_client_key_only_mcp() {
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .env("MCPBAY_ADMIN_KEY", "a-key-that-the-operator-chose")
        .start()
        .await;
    assert_echoes(&host.client("notes").key(&host.admin_key()).connect(Wire::Http).await).await;
    assert_eq!(admin_status(&host, Some(&host.admin_key())).await, 200);
    assert_eq!(admin_status(&host, None).await, 401);
    assert!(matches!(admin_status(&host, Some(&host.client_key())).await, 401 | 403));
}

#[tokio::test]
async fn generated_keys_are_long_private_and_lasting() {
    let (mut host, other) = (Host::builder().start().await, Host::builder().start().await);
    let keys = [host.admin_key(), host.client_key()];
    assert!(
        keys.iter()
            .all(|key| key.len() >= 32 && ![other.admin_key(), other.client_key()].contains(key))
    );
    for file in ["admin.key", "client.key"] {
        assert_eq!(
            fs::metadata(host.data_dir().join(file)).unwrap().permissions().mode() & 0o077,
            0,
            "{file}"
        );
    }
    host.restart().await;
    assert_eq!([host.admin_key(), host.client_key()], keys);
}

#[tokio::test]
async fn anonymous_use_is_for_mcp_on_loopback_only() {
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--allow-anonymous"])
        .start()
        .await;
    let anonymous = Client::to(&host.mcp_url("notes"));
    assert_echoes(&anonymous.connect(Wire::Http).await).await;
    assert_eq!(anonymous.header("origin", "https://evil.example").initialize().await.status, 403);
    assert_eq!(admin_status(&host, None).await, 401);

    // The port is taken, so that even a faulty host never listens beyond loopback.
    let everywhere = host.url.replace("http://127.0.0.1", "0.0.0.0");
    let refusal = Host::builder()
        .args(["--allow-anonymous", "--listen", &everywhere])
        .run_to_end()
        .await
        .failure();
    assert_explains(&refusal, &["--allow-anonymous", "loopback"]);
}

#[tokio::test]
async fn the_default_address_is_loopback() {
    let help =
        mcpbay_tests::process::run(Host::builder().command().args(["serve", "--help"])).success();
    assert_mentions(&help, &["default: 127.0.0.1:7420"]);
}

#[tokio::test]
async fn a_foreign_origin_or_host_is_forbidden_even_with_a_key() {
    let host = notes(&[], json!({})).await;
    let port = host.url.rsplit(':').next().unwrap();
    for (header, value, status) in [
        ("origin", "https://evil.example".to_owned(), 403),
        ("origin", "null".to_owned(), 403),
        ("origin", format!("http://localhost.evil.example:{port}"), 403),
        ("origin", format!("http://127.0.0.1.evil.example:{port}"), 403),
        ("host", "evil.example".to_owned(), 403),
        ("host", format!("localhost.evil.example:{port}"), 403),
        ("origin", host.url.clone(), 200),
        ("host", format!("localhost:{port}"), 200),
    ] {
        let connector = host.client("notes").header(header, &value);
        let statuses = [
            connector.initialize().await.status,
            connector.get_sse().send().await.unwrap().status().as_u16(),
            connector
                .connect(Wire::Modern)
                .await
                .post(request(1, "tools/list", json!({})))
                .send()
                .await
                .unwrap()
                .status()
                .as_u16(),
            Reply::to(host.api(Method::GET, "/servers").header(header, &value)).await.status,
        ];
        assert_eq!(statuses, [status; 4], "{header}: {value}");
    }
}

#[tokio::test]
async fn a_server_gets_its_own_environment_and_none_of_the_hosts() {
    let entry = |env| fixture::with(fixture::stdio(&[]), json!({"env": env}));
    let host = Host::builder()
        .servers(json!({"notes": entry(json!({"GREETING": "two words, é"})), "other": entry(json!({"TOKEN": "of-another-server"}))}))
        .env("CLOUD_SECRET", "of-the-operator")
        .env("MCPBAY_ADMIN_KEY", "a-key-that-the-operator-chose")
        .start()
        .await;
    let environment = host.client("notes").connect(Wire::Http).await.json("env", json!({})).await;
    assert_eq!(environment["GREETING"], "two words, é");
    assert_omits(
        &environment.to_string(),
        &["of-the-operator", "of-another-server", "operator-chose", "MCPBAY_ADMIN", "CARGO_PKG"],
    );
}

#[tokio::test]
async fn a_server_cannot_read_the_keys() {
    let host = notes(&[], json!({})).await;
    let client = host.client("notes").connect(Wire::Http).await;
    let response =
        client.call("read_file", json!({"path": host.data_dir().join("admin.key")})).await;
    assert_eq!(response["result"]["isError"], true, "{response}");
}

#[tokio::test]
async fn client_credentials_never_go_upstream() {
    let remote = Remote::start(&["--era", "both"]);
    let host = Host::serving(json!({"http": {"url": remote.url("/mcp")}, "sse": {"url": remote.url("/sse"), "strategy": "sse-only"}})).await;
    let mut secrets = vec![host.client_key(), "browser-secret".into()];
    for (server, wire) in pairs(&["http", "sse"], &Wire::ALL) {
        let connector = host
            .client(server)
            .header("cookie", "id=browser-secret")
            .header("x-api-key", "browser-secret");
        let client =
            connector.header("proxy-authorization", "Basic browser-secret").connect(wire).await;
        assert_echoes(&client).await;
        secrets.extend(client.session);
    }
    assert!(remote.seen().iter().all(|seen| seen.header("authorization").is_none()));
    let upstream = format!("{:?} {}", remote.seen(), remote.journal());
    assert_omits(&upstream, &secrets.iter().map(String::as_str).collect::<Vec<_>>());
}

#[tokio::test]
async fn secrets_and_payloads_stay_out_of_logs_and_the_admin_api() {
    let remote = Remote::start(&[]);
    let url = remote.url("/mcp?token=secret-query").replace("//", "//user:secret-password@");
    let host = Host::builder()
        .servers(json!({
            "local": fixture::with(fixture::stdio(&[]), json!({"env": {"TOKEN": "secret-variable"}})),
            "far": {"url": url, "headers": {"X-Token": "secret-header"}},
        }))
        .args(["--log-level", "trace"])
        .start()
        .await;
    let mut shown = String::new();
    let (local, far) = (
        host.client("local").connect(Wire::Http).await,
        host.client("far").connect(Wire::Http).await,
    );
    for client in [&local, &far] {
        client.text("echo", json!({"text": "secret-payload"})).await;
    }
    // Servers do print their own tokens as they fail.
    shown += &local.call("crash", json!({"text": "bad token secret-variable"})).await.to_string();
    remote.intercept(|seen| {
        Some(http::Response::builder().status(500).body(format!("{seen:?}")).unwrap())
    });
    shown += &far.call("echo", json!({})).await.to_string();

    shown += &[
        host.api_text("/servers").await,
        host.server_logs("local").await,
        host.server_logs("far").await,
    ]
    .concat();
    shown += &host.output();
    assert_omits(
        &shown,
        &["secret-query", "secret-password", "secret-variable", "secret-header", "secret-payload"],
    );
    assert_omits(&host.process.stderr(), &[&host.client_key(), &host.admin_key()]);
}
