//! Browsers and reverse proxies: CORS, and a public URL with a path.

use std::fs;
use std::process::Command;

use mcpbay_tests::client::{Events, Reply, endpoint};
use mcpbay_tests::process::{Background, free_port};
use mcpbay_tests::{Client, Host, Wire, eventually, fixture, http, tools};
use reqwest::Method;
use serde_json::json;

use crate::common::*;

const APP: &str = "https://app.example";

#[tokio::test]
async fn only_a_configured_origin_gets_cors_headers() {
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--allow-origin", APP])
        .start()
        .await;
    let headers = [
        "authorization",
        "content-type",
        "last-event-id",
        "mcp-protocol-version",
        "mcp-session-id",
        "mcp-method",
        "mcp-name",
        "mcp-param-region",
    ];
    // A preflight carries no key.
    let preflight = async |origin: &str| {
        let request =
            http().request(Method::OPTIONS, host.mcp_url("notes")).header("origin", origin);
        Reply::to(
            request
                .header("access-control-request-method", "DELETE")
                .header("access-control-request-headers", headers.join(",")),
        )
        .await
    };

    let allowed = preflight(APP).await;
    assert!(matches!(allowed.status, 200 | 204), "{allowed:?}");
    assert_eq!(allowed.header("access-control-allow-origin"), Some(APP));
    assert_mentions(
        &allowed.header("access-control-allow-headers").unwrap().to_lowercase(),
        &headers,
    );
    assert_mentions(allowed.header("access-control-allow-methods").unwrap(), &["DELETE"]);

    let browser = host.client("notes").header("origin", APP);
    let reply = browser.initialize().await;
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, Some(APP)));
    assert_mentions(
        &reply.header("access-control-expose-headers").unwrap().to_lowercase(),
        &["mcp-session-id"],
    );
    assert_eq!(Events::open(browser.get_sse()).await.headers()["access-control-allow-origin"], APP);

    // The page must be able to read why it was refused.
    let refusal = browser.key("wrong").initialize().await;
    assert_eq!((refusal.status, refusal.header("access-control-allow-origin")), (401, Some(APP)));

    for origin in
        ["https://app.example.evil.example", "http://app.example", "https://app.example:8443"]
    {
        let refused = preflight(origin).await;
        assert_eq!(
            (refused.status, refused.header("access-control-allow-origin")),
            (403, None),
            "{origin}"
        );
    }
}

#[tokio::test]
async fn the_public_url_names_the_endpoint_and_forwarding_headers_do_not() {
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--public-url", "https://gateway.example/tools/"])
        .start()
        .await;
    let connector = host
        .client("notes")
        .header("host", "gateway.example")
        .header("origin", "https://gateway.example");
    let misleading =
        connector.header("x-forwarded-host", "evil.example").header("x-forwarded-prefix", "/evil");
    let endpoint = endpoint(&mut Events::open(misleading.get_sse()).await).await;
    assert!(
        endpoint
            .trim_start_matches("https://gateway.example")
            .starts_with("/tools/mcp/notes/sse?sessionId="),
        "{endpoint}"
    );
    eventually("the endpoint is printed", async || {
        host.process.stdout().contains("https://gateway.example/tools/mcp/notes/mcp")
    })
    .await;
}

#[tokio::test]
async fn every_transport_works_behind_nginx_with_a_path_prefix() {
    let nginx = tools::debian("nginx", &["nginx-light"]);
    let address = format!("127.0.0.1:{}", free_port());
    let public = format!("http://{address}/tools");
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--public-url", &public])
        .start()
        .await;

    // Buffering is left on, as people leave it.
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path tmp;"))
        .join(" ");
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary}
            server {{ listen {address}; location /tools/ {{ proxy_pass {}/; proxy_set_header Host $http_host; }} }}
        }}",
        host.url
    );
    fs::write(host.dir().join("nginx.conf"), config).unwrap();
    let _nginx = Background::spawn(
        Command::new(nginx).args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(host.dir()),
    );
    eventually("nginx listens", async || {
        http().get(format!("{public}/healthz")).send().await.is_ok()
    })
    .await;

    let connector =
        Client::to(&format!("{public}/mcp/notes/mcp")).sse_url(&format!("{public}/mcp/notes/sse"));
    for wire in Wire::ALL {
        let client = connector.clone().key(&host.client_key()).connect(wire).await;
        assert!(client.post_url.starts_with(&public), "{}", client.post_url);
        // Progress gets through while its call is still open.
        let _call = held(&client, "hang", json!({"label": "open"})).await;
        assert_echoes(&client).await;
    }
}
