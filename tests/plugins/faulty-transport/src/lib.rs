//! Frames lines, but loops, hoards memory or traps on a message that says `plugin:FAULT`.

use std::hint::black_box;

use mcpbay_sdk::transport::{Action, Event, Output, Part, Peer, Piece, STDIO, Transport};

struct Faulty;

impl Transport for Faulty {
    fn open(_: Peer, _: &mut Vec<Action>) -> Result<Self, String> {
        Ok(Self)
    }

    fn handle(&mut self, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Send(message) => {
                let text = String::from_utf8_lossy(&message.body);
                misbehave(&text);
                let length = text.len() + usize::from(text.contains("plugin:overreach"));
                let pieces = vec![Piece::input(0..length), Piece::Literal(b"\n".to_vec())];
                actions.push(Action::Write(Output { channel: STDIO, pieces }));
            }
            Event::Data(chunk) => {
                assert!(!String::from_utf8_lossy(&chunk.bytes).contains("plugin:choke"));
                for line in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
                    let (piece, last) = (Piece::Literal(line.to_vec()), line.ends_with(b"\n"));
                    actions.push(Action::Receive(Part { channel: STDIO, piece, last }));
                }
            }
            _ => {}
        }
    }
}

fn misbehave(message: &str) {
    assert!(!message.contains("plugin:trap"));
    while black_box(message).contains("plugin:loop") {}
    while black_box(message).contains("plugin:hoard") {
        black_box(Vec::<u8>::with_capacity(16 << 20)).leak();
    }
}

mcpbay_sdk::export_transport!(Faulty);
