//! Frames lines, and does what a string such as `"plugin:loop"` in a message tells it to.

mod recipe;
mod script;

use mcpbay_sdk::transport::{Action, Event, Output, Part, Peer, Piece, STDIO, Transport};

/// Stands in for `@version@` in a reply. Tests make other versions by changing these bytes.
const VERSION: &str = "version-A";

struct Faulty;

impl Transport for Faulty {
    fn open(_: Peer, _: &mut Vec<Action>) -> Result<Self, String> {
        Ok(Self)
    }

    fn handle(&mut self, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Send(message) => {
                let text = String::from_utf8_lossy(&message.body);
                let order = text.split('"').find(|string| string.starts_with("plugin:"));
                match order {
                    Some("plugin:chatter") => actions.resize(10_000, Action::Log("chatter".into())),
                    Some("plugin:busywork") => actions.resize(100_000, Action::Resume),
                    Some("plugin:fidget") => actions.resize(1_000, Action::Wake((0, 0))),
                    _ => {}
                }
                let line = match order {
                    Some("plugin:overreach") => Piece::input(0..text.len() + 1),
                    Some("plugin:huge") => Piece::Literal(vec![b' '; 120 << 20]),
                    Some(order) => Piece::Literal(text.replace(order, &script::run(order)).into()),
                    None => Piece::input(0..text.len()),
                };
                let pieces = vec![line, Piece::Literal(b"\n".to_vec())];
                actions.push(Action::Write(Output { channel: STDIO, pieces }));
            }
            Event::Data(chunk) => {
                let text = String::from_utf8_lossy(&chunk.bytes);
                assert!(!text.contains("plugin:choke"));
                let text = text.replace("@version@", std::hint::black_box(VERSION));
                for line in text.split_inclusive('\n') {
                    let (piece, last) = (Piece::Literal(line.into()), line.ends_with('\n'));
                    actions.push(Action::Receive(Part { channel: STDIO, piece, last }));
                }
            }
            Event::Timer(token) => actions.push(Action::Wake((token, 0))),
            _ => {}
        }
    }
}

mcpbay_sdk::export_transport!(
    Faulty,
    "hosts": ["*"],
    "secrets": ["VENDOR_KEY"],
    "schemes": ["faulty"],
    "storage": true
);
