//! HTTPS from certificate files.

use std::fs;
use std::path::Path;

use mcpbay_tests::authority::Authority;
use mcpbay_tests::client::{Events, Reply};
use mcpbay_tests::host::Launch;
use mcpbay_tests::{Host, Wire, eventually, fixture, http};
use reqwest::Version;
use serde_json::{Value, json};

use crate::common::*;
use crate::raw::Raw;

fn write_pair(folder: &Path, authority: &Authority, names: &[&str]) {
    let (certificate, key) = authority.issue(names);
    fs::write(folder.join("chain.pem"), certificate.pem() + &authority.pem()).unwrap();
    fs::write(folder.join("key.pem"), key.serialize_pem()).unwrap();
}

fn launch(authority: &Authority, names: &[&str]) -> Launch {
    let launch = Host::builder().servers(json!({"notes": fixture::stdio(&[])}));
    write_pair(launch.dir(), authority, names);
    launch.args(["--tls-cert", "chain.pem", "--tls-key", "key.pem"])
}

async fn is_trusted_by(authority: &Authority, host: &Host) -> bool {
    authority.client().build().unwrap().get(format!("{}/healthz", host.url)).send().await.is_ok()
}

#[tokio::test]
async fn every_wire_works_over_both_versions_of_http() {
    let authority = Authority::default();
    let host = launch(&authority, &["127.0.0.1"]).listen().await;
    let http1 = authority.client().http1_only();
    for (builder, version) in [(authority.client(), Version::HTTP_2), (http1, Version::HTTP_11)] {
        let connector = host.client("notes").over(builder.build().unwrap());
        assert_eq!(connector.get_sse().send().await.unwrap().version(), version);
        for wire in Wire::ALL {
            let (client, text) = (connector.connect(wire).await, "é".repeat(MIB));
            assert!(client.text("echo", json!({"text": text})).await == text);
        }
        let status = async |origin| connector.clone().header("origin", origin).initialize().await;
        assert_eq!(status(&host.url).await.status, 200);
        assert_eq!(status(&host.url.replace("https", "http")).await.status, 403);
    }
    eventually("all is printed", async || host.output().contains("web panel")).await;
    assert!(host.url.starts_with("https://") && !host.output().contains("http://"));
}

#[tokio::test]
async fn a_foreign_authority_is_refused_over_http2() {
    let authority = Authority::default();
    let host = launch(&authority, &["127.0.0.1", "own.test"]).listen().await;
    let address = host.url.trim_start_matches("https://").parse().unwrap();
    for (name, status) in [("own.test", 200), ("other.test", 403)] {
        let builder = authority.client().tls_danger_accept_invalid_certs(true);
        let http = builder.resolve(name, address).build().unwrap();
        let url = host.url.replace("127.0.0.1", name) + "/healthz";
        let response = http.get(url).send().await.unwrap();
        assert_eq!((response.version(), response.status().as_u16()), (Version::HTTP_2, status));
    }
}

#[tokio::test]
async fn urls_follow_the_certificate_and_commands_still_reach_their_host() {
    let authority = Authority::default();
    let host = launch(&authority, &["*.example.com", "localhost"]).listen().await;
    let public = host.url.replace("127.0.0.1", "localhost");
    let servers = host.cli(&["server", "list", "--json"]).await.json();
    assert_eq!(servers[0]["url"], format!("{public}/mcp/notes/mcp"));
    let mut by_folder = host.command();
    by_folder.env_remove("MCPBAY_URL").args(["client-config", "cursor"]);
    assert_mentions(&mcpbay_tests::process::run(&mut by_folder).success(), &[&public]);

    let sign_in = authority.client().build().unwrap().post(format!("{public}/panel-session"));
    let sign_in = sign_in.header("origin", &public).json(&json!({"key": host.admin_key()}));
    assert_mentions(Reply::to(sign_in).await.header("set-cookie").unwrap(), &["; Secure"]);

    // The command trusts one certificate, and does not simply skip the check.
    let (another, _) = authority.issue(&["localhost"]);
    fs::write(host.data_dir().join("certificate.pem"), another.pem()).unwrap();
    assert_mentions(&host.cli(&["server", "list"]).await.failure(), &["certificate"]);
}

#[tokio::test]
async fn a_renewal_needs_no_restart_and_a_broken_one_changes_nothing() {
    let [old, new] = [(); 2].map(|()| Authority::default());
    let host = launch(&old, &["127.0.0.1"]).listen().await;
    let client = host.client("notes").over(old.client().build().unwrap()).connect(Wire::Sse).await;

    fs::write(host.dir().join("chain.pem"), new.issue(&["127.0.0.1"]).0.pem()).unwrap();
    eventually("it warns", async || host.output().contains("does not belong")).await;
    assert!(is_trusted_by(&old, &host).await);

    write_pair(host.dir(), &new, &["127.0.0.1"]);
    eventually("it has renewed", async || is_trusted_by(&new, &host).await).await;
    assert!(!is_trusted_by(&old, &host).await);
    assert_echoes(&client).await;
    host.cli(&["server", "list"]).await.success();
}

#[tokio::test]
async fn plain_http_is_told_and_a_stalled_handshake_is_ended() {
    let authority = Authority::default();
    let host = launch(&authority, &["127.0.0.1"]).args(["--client-timeout=5"]).listen().await;
    let plain = Reply::to(http().get(host.url.replace("https", "http"))).await;
    assert_eq!(plain.status, 400);
    assert_mentions(&plain.body, &["https://"]);

    let (mut silent, mut stalled) = (Raw::open(&host).await, Raw::open(&host).await);
    stalled.send("\x16\x03\x01\x02").await;
    assert!(is_trusted_by(&authority, &host).await);
    assert_eq!([silent.rest().await, stalled.rest().await], ["", ""]);
}

#[tokio::test]
async fn a_stop_ends_streams_over_http2() {
    let authority = Authority::default();
    let mut host = launch(&authority, &["127.0.0.1"]).listen().await;
    let connector = host.client("notes").over(authority.client().build().unwrap());
    let stream = Events::open(connector.get_sse()).await;
    host.stop().await.success();
    stream.end().await;
}

#[tokio::test]
async fn files_are_taken_as_people_save_them_and_hidden_from_servers() {
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let text = format!("\u{feff}{}Bag Attributes\n{}", key.serialize_pem(), certificate.pem());
    let (file, link) = (folder.path().join("both.pem"), folder.path().join("live.pem"));
    fs::write(&file, text.replace('\n', "\r\n")).unwrap();
    fs::write(folder.path().join("note"), "plain to see").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let entry = fixture::stdio(&["--tag", folder.path().to_str().unwrap()]);
    let launch = Host::builder().servers(json!({"notes": entry}));
    let host = launch.env("MCPBAY_TLS_CERT", &link).env("MCPBAY_TLS_KEY", &link).listen().await;

    let connector = host.client("notes").over(authority.client().build().unwrap());
    let client = connector.connect(Wire::Http).await;
    let read =
        async |path: &Path| -> Value { client.call("read_file", json!({"path": path})).await };
    assert_mentions(&read(&folder.path().join("note")).await.to_string(), &["plain to see"]);
    for path in [&file, &link] {
        assert!(!read(path).await.to_string().contains("PRIVATE KEY"));
    }
}

#[tokio::test]
async fn wrong_files_are_refused_by_name() {
    let authority = Authority::default();
    let (other_certificate, other_key) = authority.issue(&["127.0.0.1"]);
    let (other_certificate, other_key) = (other_certificate.pem(), other_key.serialize_pem());
    let encrypted = other_key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
    for (file, content, words) in [
        ("chain.pem", None, "cannot read"),
        ("key.pem", None, "--tls-key"),
        ("chain.pem", Some(""), "no whole PEM certificate"),
        ("chain.pem", Some(&other_certificate[..300]), "no whole PEM certificate"),
        ("chain.pem", Some(&other_key), "no whole PEM certificate"),
        ("key.pem", Some(&other_certificate), "no PEM private key"),
        ("key.pem", Some(&encrypted), "passphrase"),
        ("key.pem", Some(&other_key), "does not belong"),
    ] {
        let launch = launch(&authority, &["127.0.0.1"]);
        let path = launch.dir().join(file);
        content.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        let refusal = launch.run_to_end().await.failure();
        assert_mentions(&refusal, &[file, words]);
        assert!(!refusal.contains(other_key.lines().nth(1).unwrap()));
    }
    let alone = Host::builder().args(["--tls-cert", "chain.pem"]).run_to_end().await;
    assert_mentions(&alone.failure(), &["--tls-key"]);
}
