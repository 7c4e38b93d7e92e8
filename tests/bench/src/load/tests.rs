use tokio::net::TcpListener;

use super::*;
use crate::echo::{self, Server};
use crate::wire::http::Connection;
use crate::wire::text::Filler;

async fn listen(path: &str) -> (TcpListener, Endpoint) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, Endpoint { address, path: path.to_owned(), key: None, tool: "echo" })
}

async fn start_echo(server: Server) -> Endpoint {
    let (listener, endpoint) = listen(server.path()).await;
    tokio::spawn(echo::serve_http(listener, server));
    endpoint
}

/// Runs three calls through a relay that passes two replies on and hands the third to `spoil`,
/// together with the second.
async fn run_with_third_reply(spoil: fn(&str, &str) -> String) -> Result<Latencies> {
    let echo = start_echo(Server::HttpModern).await;
    let (listener, endpoint) = listen("/mcp").await;
    tokio::spawn(async move {
        let mut client = Connection::new(listener.accept().await?.0)?;
        let mut server = Connection::open(echo.address).await?;
        let mut previous = String::new();
        for call in 1..=3 {
            client.read_head().await?;
            server.send(&echo.head("POST", "/mcp"), &[&client.read_body().await?]).await?;
            server.read_head().await?;
            let reply = String::from_utf8(server.read_body().await?.to_vec())?;
            previous = if call == 3 { spoil(&reply, &previous) } else { reply };
            client.send("HTTP/1.1 200 OK\r\n", &[previous.as_bytes()]).await?;
        }
        anyhow::Ok(())
    });
    Load::connect(&endpoint, Dialect::Modern, 1, Filler::Plain.of(100))
        .await?
        .run(Until::Calls(3))
        .await
}

async fn check_rejected(spoil: fn(&str, &str) -> String, reason: &str) {
    let error = format!("{:#}", run_with_third_reply(spoil).await.err().expect(reason));
    assert!(error.starts_with("wrong reply to call 3") && error.contains(reason), "{error}");
}

#[tokio::test]
async fn a_wrong_reply_fails_the_run() {
    assert_eq!(run_with_third_reply(|reply, _| reply.to_owned()).await.unwrap().count(), 3);
    check_rejected(|reply, _| reply.replace(r#""id":3"#, r#""id":4"#), "another id").await;
    check_rejected(|_, second| second.replace(r#""id":2"#, r#""id":3"#), "another nonce").await;
    check_rejected(|reply, _| reply.replace("XYZ", "XZY"), "another payload").await;
    check_rejected(|reply, _| reply.replace("XYZ", "XY"), "another payload").await;
    check_rejected(|reply, _| reply.replace("echo:", "and echo:"), "other text").await;
    check_rejected(|reply, _| reply.replace("}],", r#"}],"isError":true,"#), "an error").await;
    check_rejected(|reply, _| reply.replace("complete", "task"), "not complete").await;
    check_rejected(|reply, _| reply.replace(r#""result""#, r#""error""#), "missing field").await;
    check_rejected(|reply, _| reply[..reply.len() - 1].to_owned(), "EOF").await;
}

#[tokio::test]
async fn right_replies_pass_in_every_dialect_and_size() {
    for (dialect, server) in [
        (Dialect::Http, Server::Http),
        (Dialect::Http, Server::HttpStreamed),
        (Dialect::Modern, Server::HttpModern),
        (Dialect::Sse, Server::Sse),
    ] {
        let endpoint = start_echo(server).await;
        for bytes in [100, 1_000_000] {
            for filler in [Filler::Plain, Filler::Escaped, Filler::Structured] {
                let mut load =
                    Load::connect(&endpoint, dialect, 2, filler.of(bytes)).await.unwrap();
                assert_eq!(load.run(Until::Calls(4)).await.unwrap().count(), 4);
                load.clients[0].fetch(&Filler::Plain.of(bytes)).await.unwrap();
            }
        }
    }
}

#[tokio::test]
async fn the_modern_server_refuses_an_untranslated_legacy_client() {
    let endpoint = start_echo(Server::HttpModern).await;
    let error = Client::connect(endpoint, Dialect::Http).await.err().unwrap();
    assert!(format!("{error:#}").contains("-32022"), "{error:#}");
}
