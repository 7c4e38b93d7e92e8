//! Who a client says it is, and its handshake.

use std::sync::Mutex;

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use url::Url;

use super::{Client, Events, LEGACY, MODERN, Reply, Wire, http, request};

/// A client that has not connected yet.
#[derive(Clone)]
pub struct Connector {
    pub(super) url: String,
    sse_url: String,
    headers: HeaderMap,
    pub(super) capabilities: Value,
    version: Option<String>,
    http: reqwest::Client,
}

impl Connector {
    pub(super) fn new(url: &str) -> Self {
        let headers = HeaderMap::new();
        Self {
            url: url.into(),
            sse_url: url.into(),
            headers,
            capabilities: json!({}),
            version: None,
            http: http(),
        }
    }

    /// Where [`Wire::Sse`] connects, if not to the same URL.
    pub fn sse_url(mut self, url: &str) -> Self {
        self.sse_url = url.into();
        self
    }

    /// Makes its requests with this client, such as one that trusts a private authority.
    pub fn over(mut self, http: reqwest::Client) -> Self {
        self.http = http;
        self
    }

    pub fn key(self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    /// Sends this header on every request.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub fn capabilities(mut self, capabilities: Value) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Declares elicitation, sampling and roots.
    pub fn interactive(self) -> Self {
        self.capabilities(
            json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}),
        )
    }

    /// Asks for this revision rather than the newest of its era.
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.into());
        self
    }

    pub(super) fn http(&self, method: Method, url: &str) -> RequestBuilder {
        let accept = if method == Method::GET {
            "text/event-stream"
        } else {
            "application/json, text/event-stream"
        };
        let mut request = self.http.request(method.clone(), url).header("accept", accept);
        if method == Method::POST {
            request = request.header("content-type", "application/json");
        }
        request.headers(self.headers.clone())
    }

    fn initialize_params(&self) -> Value {
        json!({
            "protocolVersion": self.version.as_deref().unwrap_or(LEGACY),
            "capabilities": self.capabilities,
            "clientInfo": {"name": "raw-client", "version": "1"},
        })
    }

    /// A request with this client's headers and no body.
    pub fn request(&self, method: Method) -> RequestBuilder {
        self.http(method, &self.url)
    }

    /// A POST that belongs to no session.
    pub fn post(&self, body: impl ToString) -> RequestBuilder {
        self.http(Method::POST, &self.url).body(body.to_string())
    }

    /// Sends `initialize` over Streamable HTTP and nothing more, for tests that expect a refusal.
    pub async fn initialize(&self) -> Reply {
        Reply::to(self.post(request("init", "initialize", self.initialize_params()))).await
    }

    /// The GET that opens an HTTP+SSE stream.
    pub fn get_sse(&self) -> RequestBuilder {
        self.http(Method::GET, &self.sse_url)
    }

    /// Connects, with a handshake where the era has one.
    pub async fn connect(&self, wire: Wire) -> Client {
        self.try_connect(wire).await.unwrap_or_else(|response| panic!("initialize: {response}"))
    }

    /// Fails with the response to `initialize`, if that is an error.
    pub async fn try_connect(&self, wire: Wire) -> Result<Client, Value> {
        let mut client = Client {
            wire,
            post_url: self.url.clone(),
            version: self
                .version
                .as_deref()
                .unwrap_or(if wire == Wire::Modern { MODERN } else { LEGACY })
                .into(),
            session: None,
            handshake: Value::Null,
            connector: self.clone(),
            inbox: Default::default(),
            next_id: Default::default(),
            tasks: Mutex::default(),
        };
        let response = match wire {
            Wire::Modern => return Ok(client),
            Wire::Http => {
                let reply = self.initialize().await;
                assert_eq!(reply.status, 200, "initialize: {}", reply.body);
                client.session = reply.header("mcp-session-id").map(str::to_owned);
                reply.message()
            }
            Wire::Sse => {
                let mut events = Events::open(self.get_sse()).await;
                client.post_url = Url::parse(&self.sse_url)
                    .unwrap()
                    .join(&endpoint(&mut events).await)
                    .unwrap()
                    .into();
                client.spawn(client.inbox.clone().fill_from(events, None));
                client
                    .send(request("init", "initialize", self.initialize_params()))
                    .response()
                    .await
            }
        };
        client.handshake = response.get("result").cloned().ok_or(response)?;
        client.version = client.handshake["protocolVersion"].as_str().unwrap().into();
        client.notify("notifications/initialized", json!({})).await;
        Ok(client)
    }
}

/// Reads the `endpoint` event, which must be the first of an HTTP+SSE stream.
pub async fn endpoint(events: &mut Events) -> String {
    loop {
        let event = events.next().await.expect("the stream ended before its endpoint");
        if !event.data.is_empty() {
            assert_eq!(event.name.as_deref(), Some("endpoint"), "{event:?}");
            return event.data;
        }
    }
}
