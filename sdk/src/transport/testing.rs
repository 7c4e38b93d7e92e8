//! Plays the host's part in a transport's native unit tests.

use std::collections::HashMap;

use super::{
    Action, Call, Channel, Chunk, Event, Outgoing, Output, Peer, Piece, Purpose, Request, Transport,
};

/// Feeds a transport events, and joins the messages that it receives.
pub struct Bench<T> {
    transport: T,
    unfinished: HashMap<Channel, Vec<u8>>,
    /// The messages received so far.
    pub messages: Vec<String>,
    /// The bytes of every write and request body so far.
    pub sent: Vec<u8>,
    /// The actions so far, but for `receive` and `discard`.
    pub actions: Vec<Action>,
}

impl<T: Transport> Bench<T> {
    /// Opens the transport for a server at `url`, or on standard streams.
    pub fn open(url: Option<&str>) -> Result<Self, String> {
        let mut actions = Vec::new();
        let transport = T::open(Peer { url: url.map(String::from), saved: None }, &mut actions)?;
        let mut bench = Self {
            transport,
            unfinished: HashMap::new(),
            messages: Vec::new(),
            sent: Vec::new(),
            actions: Vec::new(),
        };
        bench.carry_out(actions, &[]);
        Ok(bench)
    }

    /// Hands the transport a request for the server.
    pub fn send(&mut self, call: Call, body: impl Into<Vec<u8>>) {
        let (body, purpose) = (body.into(), Purpose::Request(call));
        self.handle(Event::Send(Outgoing { body, purpose, modern: false, headers: Vec::new() }));
    }

    /// Hands the transport bytes from the server.
    pub fn data(&mut self, channel: Channel, bytes: &[u8]) {
        self.handle(Event::Data(Chunk { channel, bytes: bytes.to_vec() }));
    }

    /// Hands the transport an event.
    pub fn handle(&mut self, event: Event) {
        let input = match &event {
            Event::Data(chunk) | Event::Unreadable(chunk) => chunk.bytes.clone(),
            Event::Send(message) => message.body.clone(),
            _ => Vec::new(),
        };
        let mut actions = Vec::new();
        self.transport.handle(event, &mut actions);
        self.carry_out(actions, &input);
    }

    fn carry_out(&mut self, actions: Vec<Action>, input: &[u8]) {
        for action in actions {
            if let Action::Write(Output { pieces, .. })
            | Action::Request(Request { body: pieces, .. }) = &action
            {
                self.sent.extend(pieces.iter().flat_map(|piece| resolve(piece, input)));
            }
            match action {
                Action::Receive(part) => {
                    let message = self.unfinished.entry(part.channel).or_default();
                    message.extend_from_slice(resolve(&part.piece, input));
                    if part.last {
                        let message = std::mem::take(message);
                        if !message.trim_ascii().is_empty() {
                            self.messages.push(String::from_utf8_lossy(&message).into_owned());
                        }
                    }
                }
                Action::Discard(channel) => drop(self.unfinished.remove(&channel)),
                other => self.actions.push(other),
            }
        }
    }
}

/// Returns the bytes that `piece` stands for, given the bytes of its event.
pub fn resolve<'a>(piece: &'a Piece, input: &'a [u8]) -> &'a [u8] {
    match piece {
        Piece::Input(span) => &input[span.start as usize..][..span.length as usize],
        Piece::Literal(bytes) => bytes,
    }
}
