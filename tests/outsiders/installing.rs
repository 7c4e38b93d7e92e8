//! `mcpbay plugin install`, and the commands that need no host.

use std::fs;
use std::sync::Arc;

use mcpbay_tests::process::run;
use mcpbay_tests::{Host, authority::Authority};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

/// Serves `file` over HTTPS, and at `/plain` redirects to plain HTTP. Returns the origin.
async fn publish(file: Vec<u8>, authority: &Authority) -> String {
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate.into()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await else {
                continue;
            };
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let status = if head.starts_with("GET /plain") { "302 Found" } else { "200 OK" };
            let head = format!(
                "HTTP/1.1 {status}\r\nlocation: http://{address}/\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                file.len()
            );
            // A client that is redirected does not read on.
            stream.write_all(&[head.as_bytes(), &file].concat()).await.ok();
            stream.shutdown().await.ok();
        }
    });
    format!("https://{address}")
}

#[tokio::test]
async fn a_url_needs_https_and_the_right_digest() {
    let (authority, file) = (Authority::default(), faulty('A'));
    let digest = format!("{:x}", Sha256::digest(&file));
    let origin = publish(file, &authority).await;
    let launch = Host::builder().servers(json!({"notes": behind(FAULTY)}));
    let trusted = launch.dir().join("authority.pem");
    fs::write(&trusted, authority.pem()).unwrap();
    let host = launch.env("SSL_CERT_FILE", trusted).env("NO_PROXY", "127.0.0.1").start().await;
    let install = async |url: &str, digest: &str| {
        host.cli(&["plugin", "install", url, "--sha256", digest]).await
    };

    assert_says(host.cli(&["plugin", "install", &origin]).await.failure(), &["--sha256"]);
    assert_says(install(&origin.replace("https", "http"), &digest).await.failure(), &["https://"]);
    assert_says(install(&format!("{origin}/plain"), &digest).await.failure(), &["scheme"]);
    assert_says(
        install(&origin, &"0".repeat(64)).await.failure(),
        &[&digest, "nothing is installed"],
    );
    assert_eq!(fs::read_dir(host.data_dir().join("plugins")).unwrap().count(), 0);

    let printed = install(&origin, &digest.to_uppercase()).await.success();
    assert_says(
        printed,
        &["granted   nothing", "mcpbay plugin grant faulty-transport --host HOST"],
    );
    host.wait_for_status("notes", "running").await;
}

#[tokio::test]
async fn plugins_are_managed_before_a_host_runs() {
    let launch = Host::builder().servers(json!({"notes": behind(FAULTY)}));
    let manage = |words: &str| run(launch.command().arg("plugin").args(words.split(' ')));
    fs::write(launch.dir().join("download.wasm"), faulty('A')).unwrap();
    fs::write(launch.dir().join("newer.wasm"), faulty('B')).unwrap();
    fs::write(launch.dir().join("half.wasm"), &faulty('A')[..5000]).unwrap();
    let misspelt = json!({"name": "a", "version": "1", "kind": "transport", "host": ["a.example"]});
    fs::write(launch.dir().join("misspelt.wasm"), with_manifest(faulty('A'), misspelt)).unwrap();

    manage("install download.wasm").success();
    manage("grant faulty-transport --storage").success();
    for (words, refusal) in [
        ("install half.wasm", "cut off"),
        ("install misspelt.wasm", "unknown field `host`"),
        ("install absent.wasm", "check the path"),
        ("install newer.wasm", "--replace"),
        ("grant faulty-transport", "say what"),
        ("grant faulty-transport --host https://a.example", "no scheme"),
        ("grant faulty-transport --host *", "name each host"),
        ("grant nobody --storage", "no plugin `nobody`"),
        ("set faulty-transport [1]", "JSON object"),
        ("approve faulty-transport", "no update"),
        ("apply faulty-transport", "no filter"),
        ("remove sse", "mcpbay plugin disable sse"),
    ] {
        assert_says(manage(words).failure(), &[refusal]);
    }
    manage("install newer.wasm --replace").success();

    let host = launch.start().await;
    let client = connect(&host, "notes").await;
    assert_eq!([version(&client).await, order(&client, "set a b").await], ["version-B", "stored"]);
}
