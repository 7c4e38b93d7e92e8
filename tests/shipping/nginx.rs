//! `deploy/nginx.conf`, in a real nginx.

use std::fs;
use std::process::Command;

use mcpbay_tests::authority::Authority;
use mcpbay_tests::process::{Background, free_port};
use mcpbay_tests::{Client, Host, Wire, eventually, fixture, tools};
use serde_json::json;

use crate::common::{adapted, assert_finding};
use crate::doctor::examine;

async fn check(path: &str) {
    let address = format!("127.0.0.1:{}", free_port());
    let public = format!("https://{address}{path}");
    let host = Host::builder()
        .servers(json!({"notes": fixture::stdio(&[])}))
        .args(["--public-url", &public])
        .start()
        .await;
    let folder = host.dir().to_str().unwrap();
    let authority = Authority::default();
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let site = adapted(
        "deploy/nginx.conf",
        &[
            ("127.0.0.1:7420", host.url.trim_start_matches("http://")),
            ("listen 443", &format!("listen {address}")),
            ("location / ", &format!("location {path}/ ")),
            ("/etc/ssl/mcpbay", folder),
            ("/var/log/nginx", folder),
        ],
    );
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path tmp;"))
        .concat();
    let main = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary}\n{site} }}"
    );
    for (name, content) in [
        ("nginx.conf", main),
        ("fullchain.pem", certificate.pem()),
        ("authority.pem", authority.pem()),
        ("privkey.pem", key.serialize_pem()),
    ] {
        fs::write(host.dir().join(name), content).unwrap();
    }
    let mut nginx = Command::new(tools::debian("nginx", &["nginx-light"]));
    let _nginx = Background::spawn(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p", folder]));

    let https = authority.client().build().unwrap();
    let get = async |path| https.get(format!("{public}{path}")).send().await;
    eventually("nginx listens", async || get("/healthz").await.is_ok()).await;
    assert!(get("/").await.unwrap().text().await.unwrap().contains("<script"));

    let connector = Client::to(&format!("{public}/mcp/notes/mcp"))
        .sse_url(&format!("{public}/mcp/notes/sse"))
        .key(&host.client_key())
        .over(https.clone());
    for wire in Wire::ALL {
        let client = connector.connect(wire).await;
        assert!(client.post_url.starts_with(&public), "{}", client.post_url);
        // Progress gets through while its call is still open.
        let call =
            json!({"name": "hang", "arguments": {"label": "open"}, "_meta": {"progressToken": 1}});
        let _open = client.begin("tools/call", call);
        client.next("notifications/progress").await;
        // nginx's own limit would be 1 MiB.
        let text = "x".repeat(2 << 20);
        assert!(client.text("echo", json!({"text": text})).await == text);
    }
    let log = fs::read_to_string(host.dir().join("mcpbay.log")).unwrap();
    assert!(log.contains("/mcp/notes/sse 202") && !log.contains("sessionId"), "{log}");

    let mut doctor = host.command();
    doctor.env("SSL_CERT_FILE", host.dir().join("authority.pem")).env("NO_PROXY", "127.0.0.1");
    assert_finding(&examine(&mut doctor, &[]).await, "public-url", "ok", &[&public]);
}

#[tokio::test]
async fn every_transport_streams_through_the_example() {
    check("").await;
}

#[tokio::test]
async fn every_transport_streams_through_the_example_under_a_path() {
    check("/tools").await;
}
