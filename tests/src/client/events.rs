//! Reading HTTP responses: server-sent events, or a whole reply of either kind.

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::in_time;

/// One block of an event stream.
#[derive(Debug, Default)]
pub struct Event {
    pub name: Option<String>,
    pub id: Option<String>,
    pub data: String,
    pub has_comment: bool,
}

impl Event {
    /// The JSON-RPC message that this event carries, if any.
    pub fn message(&self) -> Option<Value> {
        (self.name.as_deref().is_none_or(|name| name == "message") && !self.data.is_empty())
            .then(|| parse(&self.data))
    }

    fn parse(block: &str) -> Self {
        let mut event = Self::default();
        let mut data = Vec::new();
        for line in block.lines().filter(|line| !line.is_empty()) {
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "" => event.has_comment = true,
                "event" => event.name = Some(value.into()),
                "id" => event.id = Some(value.into()),
                "data" => data.push(value),
                _ => {}
            }
        }
        event.data = data.join("\n");
        event
    }
}

/// An open event stream. Dropping it closes the connection.
pub struct Events {
    response: Response,
    buffer: Vec<u8>,
    searched: usize,
}

impl Events {
    /// Sends a request whose response must be an event stream.
    pub async fn open(request: RequestBuilder) -> Self {
        let response = in_time("a stream opens", request.send()).await.unwrap();
        if !is_stream(response.headers()) {
            panic!(
                "expected a stream, got {} {}",
                response.status(),
                response.text().await.unwrap()
            );
        }
        Self::new(response)
    }

    pub(super) fn new(response: Response) -> Self {
        Self { response, buffer: Vec::new(), searched: 0 }
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// The next block, or `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<Event> {
        in_time("an event arrives", self.read()).await
    }

    /// The next event that carries a message, with its event id.
    pub async fn next_message(&mut self) -> (Value, Option<String>) {
        in_time("a message arrives", async {
            loop {
                let event = self.read().await.expect("the stream ended");
                if let Some(message) = event.message() {
                    return (message, event.id);
                }
            }
        })
        .await
    }

    /// Waits for the other side to end the stream.
    pub async fn end(mut self) {
        in_time("the stream ends", async { while self.read().await.is_some() {} }).await;
    }

    pub(super) async fn read(&mut self) -> Option<Event> {
        loop {
            if let Some(offset) =
                self.buffer[self.searched..].windows(2).position(|pair| pair == b"\n\n")
            {
                let rest = self.buffer.split_off(self.searched + offset + 2);
                let block = std::mem::replace(&mut self.buffer, rest);
                self.searched = 0;
                return Some(Event::parse(str::from_utf8(&block).expect("events are UTF-8")));
            }
            self.searched = self.buffer.len().saturating_sub(1);
            self.buffer
                .extend(self.response.chunk().await.ok()??.iter().filter(|&&byte| byte != b'\r'));
        }
    }
}

/// A response read to its end.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        in_time("a whole response arrives", async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Self { status, headers, body: response.text().await.unwrap() }
        })
        .await
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Every JSON-RPC message in the body, whether that is one message, a batch or a stream.
    pub fn messages(&self) -> Vec<Value> {
        if is_stream(&self.headers) {
            let body = self.body.replace('\r', "");
            body.split("\n\n")
                .filter_map(|block| Event::parse(block).message())
                .flat_map(unbatch)
                .collect()
        } else {
            unbatch(parse(&self.body))
        }
    }

    /// The last message, which for one request is its response.
    pub fn message(&self) -> Value {
        self.messages().pop().unwrap_or_else(|| panic!("no message in {self:?}"))
    }
}

pub(super) fn is_stream(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}

pub(super) fn unbatch(message: Value) -> Vec<Value> {
    match message {
        Value::Array(batch) => batch,
        single => vec![single],
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text:.2000}"))
}
