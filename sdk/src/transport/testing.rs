//! Plays the host's part in a transport's native unit tests.

use std::collections::HashMap;

use super::{Action, Channel, Chunk, Event, Peer, Piece, Transport};

/// Feeds a transport events, and joins the messages that it receives.
pub struct Bench<T> {
    transport: T,
    unfinished: HashMap<Channel, Vec<u8>>,
    /// The messages received so far.
    pub messages: Vec<String>,
    /// All other actions so far.
    pub actions: Vec<Action>,
}

impl<T: Transport> Bench<T> {
    /// Opens the transport for a server at `url`, or on standard streams.
    pub fn open(url: Option<&str>) -> Result<Self, String> {
        let mut actions = Vec::new();
        let transport = T::open(Peer { url: url.map(String::from), saved: None }, &mut actions)?;
        Ok(Self { transport, unfinished: HashMap::new(), messages: Vec::new(), actions })
    }

    /// Hands the transport bytes from the server.
    pub fn data(&mut self, channel: Channel, bytes: &[u8]) {
        self.handle(Event::Data(Chunk { channel, bytes: bytes.to_vec() }));
    }

    /// Hands the transport an event.
    pub fn handle(&mut self, event: Event) {
        let input = match &event {
            Event::Data(chunk) | Event::Unreadable(chunk) => chunk.bytes.clone(),
            _ => Vec::new(),
        };
        let mut actions = Vec::new();
        self.transport.handle(event, &mut actions);
        for action in actions {
            match action {
                Action::Receive(part) => {
                    let message = self.unfinished.entry(part.channel).or_default();
                    message.extend_from_slice(resolve(&part.piece, &input));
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
