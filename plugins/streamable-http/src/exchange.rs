//! One HTTP exchange, and how its body is read.

use mcpbay_sdk::transport::sse::EventStream;
use mcpbay_sdk::transport::{Action, Call, Chunk, Head, Part, Piece};

/// Enough for any JSON-RPC error worth passing on.
const MAX_REFUSAL_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Carries a request, or resumes its response.
    Call(Call),
    /// The stream for messages that belong to no call.
    Standalone,
    /// Carries `notifications/initialized`, which nothing may overtake.
    Initialized,
    /// Carries something that has no answer.
    OneWay,
}

pub enum Body {
    Awaited,
    Json,
    Events(Box<EventStream>),
    Refusal { status: u16, body: Vec<u8> },
    Unexpected { status: u16 },
}

/// Where a broken stream goes on.
#[derive(Clone, Default)]
pub struct Position {
    pub last_event_id: Option<String>,
    pub retry_ms: Option<u32>,
    /// Attempts in a row that brought nothing.
    pub fruitless: u32,
}

pub struct Exchange {
    pub role: Role,
    pub body: Body,
    /// Present when this exchange reopens an earlier one.
    pub resumes: Option<Position>,
    has_data: bool,
}

impl Exchange {
    pub fn new(role: Role, resumes: Option<Position>) -> Self {
        Self { role, body: Body::Awaited, resumes, has_data: false }
    }

    pub fn begin(&mut self, head: &Head) {
        self.body = if !head.is_success() {
            Body::Refusal { status: head.status, body: Vec::new() }
        } else if head.has_media_type("text/event-stream") {
            let mut events = Box::<EventStream>::default();
            let from = self.resumes.clone().unwrap_or_default();
            (events.last_event_id, events.retry_ms) = (from.last_event_id, from.retry_ms);
            Body::Events(events)
        } else if head.has_media_type("application/json") && matches!(self.role, Role::Call(_)) {
            Body::Json
        } else {
            Body::Unexpected { status: head.status }
        };
    }

    pub fn read(&mut self, Chunk { channel, bytes }: &Chunk, actions: &mut Vec<Action>) {
        let channel = *channel;
        match &mut self.body {
            Body::Json => {
                let piece = Piece::input(0..bytes.len());
                actions.push(Action::Receive(Part { channel, piece, last: false }));
            }
            Body::Events(events) => {
                self.has_data = true;
                events.read(channel, bytes, actions);
            }
            Body::Refusal { body, .. } => {
                body.extend_from_slice(&bytes[..bytes.len().min(MAX_REFUSAL_BYTES - body.len())]);
            }
            Body::Awaited | Body::Unexpected { .. } => {}
        }
    }

    pub fn position(&self) -> Position {
        let mut position = self.resumes.clone().unwrap_or_default();
        position.fruitless = if self.has_data { 0 } else { position.fruitless + 1 };
        if let Body::Events(events) = &self.body {
            position.last_event_id.clone_from(&events.last_event_id);
            position.retry_ms = events.retry_ms;
        }
        position
    }
}
