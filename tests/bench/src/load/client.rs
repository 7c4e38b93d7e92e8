//! One MCP client: a session, a connection and one call at a time.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use serde_json::{Value, json};

use super::check::Expected;
use crate::wire::events::Events;
use crate::wire::http::{Connection, Head};
use crate::wire::{LEGACY_VERSION, MODERN_VERSION, excerpt, text};

/// The transport and era that a client speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Streamable HTTP with a session.
    Http,
    /// Streamable HTTP of the modern era.
    Modern,
    /// HTTP+SSE.
    Sse,
}

#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub path: String,
    pub key: Option<String>,
    /// What the echo tool is called there.
    pub tool: &'static str,
}

impl Endpoint {
    /// The lines that start every request to `path`.
    pub fn head(&self, method: &str, path: &str) -> String {
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: {}\r\n", self.address);
        if let Some(key) = &self.key {
            head += &format!("Authorization: Bearer {key}\r\n");
        }
        head
    }
}

pub struct Client {
    endpoint: Endpoint,
    modern: bool,
    connection: Connection,
    /// Where replies arrive under HTTP+SSE.
    stream: Option<Connection>,
    events: Events,
    session_headers: String,
    post_head: String,
    /// What follows the arguments of a call.
    closing: String,
    /// Every client counts from the same number, so a gateway has to keep their ids apart.
    last_id: u64,
    scratch: Vec<u8>,
}

impl Client {
    /// Connects and, in the legacy era, shakes hands.
    pub async fn connect(endpoint: Endpoint, dialect: Dialect) -> Result<Self> {
        let mut client = Self {
            modern: dialect == Dialect::Modern,
            connection: Connection::open(endpoint.address).await?,
            stream: None,
            events: Events::default(),
            session_headers: String::new(),
            post_head: String::new(),
            closing: "}}".to_owned(),
            last_id: 0,
            scratch: Vec::new(),
            endpoint,
        };
        let mut post_path = client.endpoint.path.clone();
        if dialect == Dialect::Sse {
            let mut stream = Connection::open(client.endpoint.address).await?;
            open_stream(&mut stream, &client.endpoint, "").await?;
            let target = next_event(&mut stream, &mut client.events).await?;
            let origin = format!("http://{}", client.endpoint.address);
            post_path = str::from_utf8(&target)?.trim_start_matches(&origin).to_owned();
            client.stream = Some(stream);
        }
        client.post_head = client.endpoint.head("POST", &post_path)
            + "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n";
        if client.modern {
            client.stamp_calls();
        } else {
            client.shake_hands().await.context("the handshake failed")?;
        }
        Ok(client)
    }

    /// Sends a text that ends in `filler`, and checks that it comes back.
    pub async fn echo(&mut self, filler: &[u8]) -> Result<()> {
        self.call(filler, "", filler).await
    }

    /// Sends a short call, and checks that its reply ends in `filler`.
    pub async fn fetch(&mut self, filler: &[u8]) -> Result<()> {
        self.call(b"", &format!(r#","fill":{}"#, text::LABEL_BYTES + filler.len()), filler).await
    }

    /// Any request of the legacy era, without regard to cost. Returns its result.
    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let id = self.last_id;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.connection.send(&self.post_head, &[request.to_string().as_bytes()]).await?;
        let message = self.receive().await?;
        let mut reply: Value = serde_json::from_slice(&message)?;
        let answered = reply["id"] == id && reply["result"].is_object();
        ensure!(answered, "wrong reply to {method}: {}", excerpt(&message));
        Ok(reply["result"].take())
    }

    /// Turns the connection into the session's standalone stream.
    pub async fn into_idle_stream(mut self) -> Result<Connection> {
        open_stream(&mut self.connection, &self.endpoint, &self.session_headers).await?;
        Ok(self.connection)
    }

    /// Ends the session, which might otherwise keep its server awake.
    pub async fn close(mut self) -> Result<()> {
        let head = self.endpoint.head("DELETE", &self.endpoint.path) + &self.session_headers;
        self.connection.send(&head, &[]).await?;
        read_success(&mut self.connection).await.map(drop)
    }

    fn stamp_calls(&mut self) {
        self.post_head += &format!(
            "MCP-Protocol-Version: {MODERN_VERSION}\r\nMcp-Method: tools/call\r\nMcp-Name: {}\r\n",
            self.endpoint.tool
        );
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": MODERN_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        self.closing = format!(r#","_meta":{meta}}}}}"#);
    }

    async fn shake_hands(&mut self) -> Result<()> {
        let result = self.request("initialize", initialize_params()).await?;
        let version = result["protocolVersion"].as_str().context("no version was agreed")?;
        self.session_headers += &format!("MCP-Protocol-Version: {version}\r\n");
        self.post_head += &self.session_headers;
        self.connection.send(&self.post_head, &[INITIALIZED.as_bytes()]).await?;
        read_success(&mut self.connection).await?;
        self.connection.read_body().await.map(drop)
    }

    async fn call(&mut self, sent: &[u8], more_arguments: &str, filler: &[u8]) -> Result<()> {
        static NONCE: AtomicU64 = AtomicU64::new(0);
        let label = text::label(NONCE.fetch_add(1, Ordering::Relaxed));
        self.last_id += 1;
        let (id, tool) = (self.last_id, self.endpoint.tool);
        self.scratch.clear();
        write!(
            self.scratch,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"text":"{label}"#
        )?;
        let body =
            [&self.scratch, sent, b"\"", more_arguments.as_bytes(), b"}", self.closing.as_bytes()];
        self.connection.send(&self.post_head, &body).await?;
        let message = self.receive().await?;
        Expected { id, label: &label, filler, modern: self.modern }
            .check(&message, &mut self.scratch)
    }

    /// The one message that answers the POST just sent.
    async fn receive(&mut self) -> Result<BytesMut> {
        let head = read_success(&mut self.connection).await?;
        if let Some(session) = head.session.filter(|_| self.session_headers.is_empty()) {
            self.session_headers = format!("Mcp-Session-Id: {session}\r\n");
        }
        if let Some(stream) = &mut self.stream {
            self.connection.read_body().await?;
            return next_event(stream, &mut self.events).await;
        }
        let body = self.connection.read_body().await?;
        if !head.is_event_stream {
            return Ok(body);
        }
        let mut events = Events::default();
        events.push(body);
        // Notifications may come first; the reply ends the stream.
        std::iter::from_fn(|| events.next_data()).last().context("the response held no message")
    }
}

pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub fn initialize_params() -> Value {
    json!({
        "protocolVersion": LEGACY_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "mcpbay-bench", "version": "1"},
    })
}

async fn read_success(connection: &mut Connection) -> Result<Head> {
    let head = connection.read_head().await?;
    if !head.is_success() {
        bail!("HTTP {}: {}", excerpt(head.word(1)), excerpt(&connection.read_body().await?));
    }
    Ok(head)
}

async fn open_stream(connection: &mut Connection, at: &Endpoint, headers: &str) -> Result<()> {
    let head = at.head("GET", &at.path) + "Accept: text/event-stream\r\n" + headers;
    connection.send(&head, &[]).await?;
    ensure!(read_success(connection).await?.is_event_stream, "GET did not open an event stream");
    Ok(())
}

async fn next_event(stream: &mut Connection, events: &mut Events) -> Result<BytesMut> {
    loop {
        if let Some(data) = events.next_data() {
            return Ok(data);
        }
        events.push(stream.read_piece().await?.context("the event stream ended")?);
    }
}
