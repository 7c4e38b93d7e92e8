//! The echo server over Streamable HTTP and HTTP+SSE.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::Server;
use super::responder::{Reply, Responder};
use crate::wire::http::Connection;

const JSON: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n";
const EVENTS: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n";
const ACCEPTED: &str = "HTTP/1.1 202 Accepted\r\n";
const NOT_ALLOWED: &str = "HTTP/1.1 405 Method Not Allowed\r\n";
const UNAUTHORIZED: &str = "HTTP/1.1 401 Unauthorized\r\n";
const POST_PATH: &str = "/messages?stream=";

/// The open HTTP+SSE streams, by the number in their POST path.
type Streams = Arc<Mutex<Vec<mpsc::Sender<Vec<u8>>>>>;

pub async fn serve(listener: TcpListener, server: Server) -> Result<()> {
    let streams = Streams::default();
    loop {
        let connection = Connection::new(listener.accept().await?.0)?;
        let streams = streams.clone();
        tokio::spawn(async move {
            if let Err(error) = converse(connection, server, streams).await
                && !error.is::<std::io::Error>()
            {
                eprintln!("echo server: {error:#}");
            }
        });
    }
}

async fn converse(mut connection: Connection, server: Server, streams: Streams) -> Result<()> {
    let mut responder = Responder::new(server);
    while let Ok(head) = connection.read_head().await {
        let body = connection.read_body().await?;
        let stream = head.word(1).strip_prefix(POST_PATH.as_bytes());
        match (head.word(0), server, stream) {
            (b"GET", Server::Sse, _) => {
                return write_stream(connection.into_stream(), streams).await;
            }
            (b"POST", Server::Sse, Some(number)) => {
                let number: usize = str::from_utf8(number)?.parse()?;
                let stream = streams.lock().unwrap().get(number).context("no such stream")?.clone();
                connection.send(ACCEPTED, &[]).await?;
                if let Some(reply) = responder.answer(&body)? {
                    stream.send(event(&reply).concat()).await?;
                }
            }
            (_, Server::HttpOauth, _) if head.word(1) == b"/token" => {
                // As long as a usual JWT.
                let token = format!(r#"{{"access_token":"{:0>800}","expires_in":3600}}"#, "");
                connection.send(JSON, &[token.as_bytes()]).await?;
            }
            (_, Server::HttpOauth, _) if !head.has_token => {
                connection.send(UNAUTHORIZED, &[]).await?
            }
            (
                b"POST",
                Server::Http | Server::HttpStreamed | Server::HttpModern | Server::HttpOauth,
                _,
            ) => match responder.answer(&body)? {
                Some(reply) => respond(&mut connection, server, &reply).await?,
                None => connection.send(ACCEPTED, &[]).await?,
            },
            _ => connection.send(NOT_ALLOWED, &[]).await?,
        }
    }
    Ok(())
}

async fn respond(connection: &mut Connection, server: Server, reply: &Reply<'_>) -> Result<()> {
    if reply.opens_session {
        connection.send(&format!("{JSON}Mcp-Session-Id: one\r\n"), &reply.parts).await
    } else if reply.status != 200 {
        let head =
            format!("HTTP/1.1 {} Refused\r\nContent-Type: application/json\r\n", reply.status);
        connection.send(&head, &reply.parts).await
    } else if server == Server::HttpStreamed {
        connection.send(EVENTS, &event(reply)).await
    } else {
        connection.send(JSON, &reply.parts).await
    }
}

fn event<'a>(reply: &Reply<'a>) -> [&'a [u8]; 6] {
    let [opening, text, filler, closing] = reply.parts;
    [b"event: message\ndata: ", opening, text, filler, closing, b"\n\n"]
}

/// Writes the replies that are waiting as one chunk, again and again.
async fn write_stream(mut socket: TcpStream, streams: Streams) -> Result<()> {
    const BATCH: usize = 256;
    let (sender, mut receiver) = mpsc::channel(BATCH);
    let number = {
        let mut streams = streams.lock().unwrap();
        streams.push(sender);
        streams.len() - 1
    };
    socket.write_all(format!("{EVENTS}Transfer-Encoding: chunked\r\n\r\n").as_bytes()).await?;
    let mut events = vec![format!("event: endpoint\ndata: {POST_PATH}{number}\n\n").into_bytes()];
    let mut chunk = Vec::new();
    loop {
        chunk.clear();
        chunk.extend(format!("{:x}\r\n", events.iter().map(Vec::len).sum::<usize>()).bytes());
        events.drain(..).for_each(|event| chunk.extend_from_slice(&event));
        chunk.extend_from_slice(b"\r\n");
        socket.write_all(&chunk).await?;
        receiver.recv_many(&mut events, BATCH).await;
    }
}
