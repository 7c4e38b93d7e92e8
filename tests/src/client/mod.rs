//! A raw MCP client. It answers nothing and retries nothing by itself, so a test sees the wire as it is.

mod connector;
mod events;
mod inbox;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

pub use connector::{Connector, endpoint};
pub use events::{Event, Events, Reply};
use inbox::Inbox;

/// The newest revision with a handshake.
pub const LEGACY: &str = "2025-11-25";
/// The first revision without one.
pub const MODERN: &str = "2026-07-28";

/// How a client speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    /// Streamable HTTP with a session.
    Http,
    /// HTTP+SSE.
    Sse,
    /// Streamable HTTP of the modern era.
    Modern,
}

impl Wire {
    pub const ALL: [Self; 3] = [Self::Http, Self::Sse, Self::Modern];
    pub const LEGACY: [Self; 2] = [Self::Http, Self::Sse];
}

/// A connected client. Dropping it closes its connections without a goodbye.
pub struct Client {
    pub wire: Wire,
    /// Where messages are sent.
    pub post_url: String,
    /// The agreed revision.
    pub version: String,
    /// `Mcp-Session-Id`.
    pub session: Option<String>,
    /// The result of `initialize`.
    pub handshake: Value,
    connector: Connector,
    inbox: Inbox,
    next_id: AtomicU64,
    tasks: Mutex<JoinSet<()>>,
}

/// A request in flight.
pub struct Pending<'a> {
    pub id: Value,
    client: &'a Client,
    exchange: AbortHandle,
}

impl Pending<'_> {
    /// The whole response, with its `result` or `error`.
    pub async fn response(&self) -> Value {
        let response = self
            .outcome()
            .await
            .unwrap_or_else(|end| panic!("request {} got no response: {end}", self.id));
        assert!(response["id"] == self.id, "request {} got {response}", self.id);
        response
    }

    /// The response, or how the HTTP exchange ended without one.
    pub async fn outcome(&self) -> Result<Value, String> {
        let outcome = self.client.inbox.take_response(&self.id).await;
        self.exchange.abort();
        outcome
    }

    /// Closes the request's HTTP response.
    pub fn disconnect(&self) {
        self.exchange.abort();
    }

    /// Cancels the request in the way of the client's era.
    pub async fn cancel(&self) {
        match self.client.wire {
            Wire::Modern => self.disconnect(),
            _ => self.client.notify("notifications/cancelled", json!({"requestId": self.id})).await,
        }
    }
}

impl Client {
    pub fn to(url: &str) -> Connector {
        Connector::new(url)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.tasks.lock().unwrap().spawn(task)
    }

    /// An HTTP request with this client's key, session and revision.
    pub fn http(&self, method: Method) -> RequestBuilder {
        let mut request = self.connector.http(method, &self.post_url);
        if let Some(session) = &self.session {
            request = request.header("mcp-session-id", session);
        }
        // The header is younger than this revision.
        if self.version.as_str() > "2025-03-26" {
            request = request.header("mcp-protocol-version", &self.version);
        }
        request
    }

    /// Adds the `_meta` that a modern request needs and lacks.
    pub fn stamp(&self, mut message: Value) -> Value {
        if self.wire == Wire::Modern {
            let required = [
                ("protocolVersion", json!(self.version)),
                ("clientCapabilities", self.connector.capabilities.clone()),
            ];
            for (name, value) in required {
                let slot = &mut message["params"]["_meta"][meta_key(name)];
                if slot.is_null() {
                    *slot = value;
                }
            }
        }
        message
    }

    /// The POST of one message or a batch, with all that the client's era requires.
    pub fn post(&self, message: Value) -> RequestBuilder {
        let message = self.stamp(message);
        let mut request = self.http(Method::POST);
        if self.wire == Wire::Modern {
            request = request.header("mcp-method", message["method"].as_str().unwrap());
            if let Some(name) =
                ["name", "uri", "taskId"].iter().find_map(|field| message["params"][field].as_str())
            {
                request = request.header("mcp-name", name);
            }
        }
        request.body(message.to_string())
    }

    /// Sends a request under the id that it has.
    pub fn send(&self, message: Value) -> Pending<'_> {
        let id = message["id"].clone();
        self.inbox.reuse(&id);
        let exchange = self.spawn(self.inbox.clone().exchange(
            self.post(message),
            id.clone(),
            self.wire == Wire::Sse,
        ));
        Pending { id, client: self, exchange }
    }

    /// Sends a request. Every client numbers its requests from 1, so ids collide between clients.
    pub fn begin(&self, method: &str, params: Value) -> Pending<'_> {
        self.send(request(self.next_id.fetch_add(1, Ordering::Relaxed) + 1, method, params))
    }

    pub fn begin_call(&self, tool: &str, arguments: Value) -> Pending<'_> {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The whole response to a request.
    pub async fn request(&self, method: &str, params: Value) -> Value {
        self.begin(method, params).response().await
    }

    /// The result of a request that must succeed.
    pub async fn result(&self, method: &str, params: Value) -> Value {
        result(&self.request(method, params).await).clone()
    }

    /// The whole response to a tool call.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.begin_call(tool, arguments).response().await
    }

    /// The text that a tool returns.
    pub async fn text(&self, tool: &str, arguments: Value) -> String {
        text(&self.call(tool, arguments).await).into()
    }

    /// The text that a tool returns, read as JSON.
    pub async fn json(&self, tool: &str, arguments: Value) -> Value {
        let text = self.text(tool, arguments).await;
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
    }

    /// The names on the first page of tools.
    pub async fn tool_names(&self) -> Vec<String> {
        let list = self.result("tools/list", json!({})).await;
        list["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.deliver(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    /// Answers a request from the server.
    pub async fn answer(&self, request: &Value, result: Value) {
        self.deliver(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).await;
    }

    async fn deliver(&self, message: Value) {
        let reply = Reply::to(self.post(message)).await;
        assert_eq!(reply.status, 202, "{}", reply.body);
    }

    /// Opens the GET stream of a Streamable HTTP session. An HTTP+SSE client has its stream already.
    pub async fn open_stream(&self) {
        if self.wire == Wire::Http {
            self.spawn(
                self.inbox.clone().fill_from(Events::open(self.http(Method::GET)).await, None),
            );
        }
    }

    /// Waits for the next request or notification with this method, on any stream.
    pub async fn next(&self, method: &str) -> Value {
        self.inbox
            .take_message(&format!("{method} arrives"), |message| message["method"] == method)
            .await
    }

    /// Every message so far, in order of arrival.
    pub fn received(&self) -> Vec<Value> {
        self.inbox.messages()
    }

    /// The `params` of every message so far with this method.
    pub fn received_params(&self, method: &str) -> Vec<Value> {
        let messages = self.received().into_iter();
        messages
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }
}

/// An HTTP client that follows no redirect and uses no proxy. It trusts no certificate, as loading them is slow.
pub fn http() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.tls_certs_only([]).build().unwrap()
}

/// A JSON-RPC request.
pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

/// The full name of one of the protocol's own `_meta` keys.
pub fn meta_key(name: &str) -> String {
    format!("io.modelcontextprotocol/{name}")
}

/// The result in a response that must have one.
#[track_caller]
pub fn result(response: &Value) -> &Value {
    response.get("result").unwrap_or_else(|| panic!("expected a result, got {response}"))
}

/// The first text in the response to a tool call that must have succeeded.
#[track_caller]
pub fn text(response: &Value) -> &str {
    let result = result(response);
    let text = result["content"][0]["text"].as_str().filter(|_| result["isError"] != true);
    text.unwrap_or_else(|| panic!("expected text, got {response}"))
}

/// The message in a response that must be an error with this code.
#[track_caller]
pub fn error(response: &Value, code: i64) -> &str {
    assert!(
        response["error"]["code"] == code,
        "expected error {code}, got {:.2000}",
        response.to_string()
    );
    response["error"]["message"].as_str().unwrap()
}
