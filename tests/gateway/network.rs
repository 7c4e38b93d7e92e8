//! The way to a remote server: TLS, HTTP/2, pooled connections and proxies, all on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use mcpbay_tests::client::{error, text};
use mcpbay_tests::fixture::Remote;
use mcpbay_tests::host::Launch;
use mcpbay_tests::{Host, Wire};
use reqwest::Version;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::common::*;

/// A host for this server, which trusts `authority` and has none of the machine's proxy settings.
fn launch(remote: &Remote, authority: &Remote) -> Launch {
    launch_at(&remote.url("/mcp"), authority)
}

fn launch_at(url: &str, authority: &Remote) -> Launch {
    let mut launch = Host::builder().servers(json!({"notes": {"url": url}}));
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        launch = launch.env_remove(name).env_remove(&name.to_lowercase());
    }
    let Some(certificate) = &authority.authority else { return launch };
    let file = launch.dir().join("authority.pem");
    fs::write(&file, certificate).unwrap();
    launch.env("SSL_CERT_FILE", file)
}

/// An HTTP proxy that leads to one server whatever it is asked. Returns its address and the heads that it was sent.
async fn proxy(server: SocketAddr) -> (SocketAddr, Arc<Mutex<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, heads) = (listener.local_addr().unwrap(), Arc::<Mutex<String>>::default());
    let log = heads.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server, log.clone()));
        }
    });
    (address, heads)
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    heads: Arc<Mutex<String>>,
) -> std::io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    heads.lock().unwrap().push_str(&head);
    let mut server = TcpStream::connect(server).await?;
    if head.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// A name for the server that the host does not take for loopback.
fn by_name(remote: &Remote) -> String {
    format!("notes.localhost:{}", remote.address.port())
}

fn connections_with_calls(remote: &Remote) -> usize {
    BTreeSet::from_iter(
        remote.seen().iter().filter(|seen| seen.rpc_method == "tools/call").map(|seen| seen.peer),
    )
    .len()
}

#[tokio::test]
async fn a_private_authority_is_trusted_through_ssl_cert_file_and_calls_share_one_http2_connection()
{
    let remote = Remote::start_tls(&["--era", "both"]);
    let host = launch(&remote, &remote).start().await;
    let client = host.client("notes").connect(Wire::Modern).await;
    let calls = join_all((0..8).map(|_| held(&client, "hang", json!({"label": "all"})))).await;
    let cancelled = held(&client, "hang", json!({"label": "one"})).await;
    cancelled.cancel().await;
    wait_until_cancelled(&client, "one").await;
    release(&client, "all").await;
    for call in calls {
        assert_eq!(text(&call.response().await), "done");
    }
    assert_eq!(connections_with_calls(&remote), 1);

    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert!(remote.seen().iter().all(|seen| seen.version == Version::HTTP_2));
}

#[tokio::test]
async fn a_certificate_from_an_unknown_authority_is_refused() {
    let remote = Remote::start_tls(&[]);
    let host = launch(&remote, &Remote::start_tls(&[])).start().await;
    let response = first_error(&host.client("notes")).await;
    assert_explains(error(&response, UNAVAILABLE), &["notes", "certificate"]);
    assert_omits(&response.to_string(), &[&remote.address.to_string()]);
    assert!(remote.seen().is_empty());
}

#[tokio::test]
async fn http1_connections_are_used_again() {
    for flags in [&["--json"][..], &[]] {
        let remote = Remote::start(flags);
        let host = launch(&remote, &remote).start().await;
        let client = host.client("notes").connect(Wire::Http).await;
        for _ in 0..40 {
            assert_echoes(&client).await;
        }
        assert!(
            connections_with_calls(&remote) <= 10,
            "{flags:?}: {} connections",
            connections_with_calls(&remote)
        );
    }
}

#[tokio::test]
async fn the_proxy_variables_are_honoured() {
    for (variable, tls) in
        [("HTTPS_PROXY", true), ("https_proxy", true), ("http_proxy", false), ("ALL_PROXY", false)]
    {
        let remote = if tls { Remote::start_tls(&[]) } else { Remote::start(&[]) };
        let (address, heads) = proxy(remote.address).await;
        // Plain HTTP to a spelled-out loopback address takes no proxy.
        let place = if tls { remote.address.to_string() } else { by_name(&remote) };
        let url = remote.url("/mcp").replace(&remote.address.to_string(), &place);
        let mut host = launch_at(&url, &remote)
            .env(variable, format!("http://user:pass@{address}"))
            .start()
            .await;
        assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
        host.stop().await;

        println!("{variable}");
        let heads = heads.lock().unwrap();
        assert_mentions(&heads, &[&place, "Basic dXNlcjpwYXNz"]);
        if tls {
            assert!(heads.starts_with("CONNECT "), "{heads}");
            assert!(remote.seen().iter().all(|seen| seen.header("proxy-authorization").is_none()));
        }
    }
}

#[tokio::test]
async fn no_proxy_is_honoured() {
    let remote = Remote::start_tls(&[]);
    let (address, heads) = proxy(remote.address).await;
    let host = launch(&remote, &remote)
        .env("https_proxy", format!("http://{address}"))
        .env("no_proxy", "127.0.0.1")
        .start()
        .await;
    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(*heads.lock().unwrap(), "");
}

#[tokio::test]
async fn no_proxy_sees_plain_http_to_loopback() {
    let remote = Remote::start(&[]);
    let (address, heads) = proxy(remote.address).await;
    let host =
        launch(&remote, &remote).env("http_proxy", format!("http://{address}")).start().await;
    assert_echoes(&host.client("notes").connect(Wire::Http).await).await;
    assert_eq!(*heads.lock().unwrap(), "");
}
