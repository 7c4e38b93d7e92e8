//! One JSON-RPC message a line.

use mcpbay_sdk::transport::{Action, Event, Output, Part, Peer, Piece, STDIO, Transport};

use crate::noise;

/// It holds no state: the host keeps the unfinished line.
pub struct Lines;

impl Transport for Lines {
    fn open(peer: Peer, _: &mut Vec<Action>) -> Result<Self, String> {
        match peer.url {
            None => Ok(Self),
            Some(_) => Err("it serves commands and images, not URLs".to_owned()),
        }
    }

    fn handle(&mut self, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Send(message) => actions.push(write_line(&message.body)),
            Event::Data(chunk) => read_lines(&chunk.bytes, actions),
            // A server's last line counts even without its line break.
            Event::End(_) => actions.push(receive(Piece::Literal(Vec::new()), true)),
            Event::Unreadable(line) => noise::separate(&line.bytes, actions),
            Event::Response(_) | Event::Timer(_) | Event::Close => {}
        }
    }
}

pub fn receive(piece: Piece, last: bool) -> Action {
    Action::Receive(Part { channel: STDIO, piece, last })
}

fn write_line(body: &[u8]) -> Action {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let line = match memchr::memchr2(b'\n', b'\r', body) {
        None => Piece::input(0..body.len()),
        // JSON escapes line breaks within strings, so these are only white space.
        Some(_) => Piece::Literal(body.iter().copied().filter(|byte| !is_break(byte)).collect()),
    };
    Action::Write(Output { channel: STDIO, pieces: vec![line, Piece::Literal(vec![b'\n'])] })
}

fn read_lines(bytes: &[u8], actions: &mut Vec<Action>) {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', bytes) {
        actions.push(receive(Piece::input(start..end), true));
        start = end + 1;
    }
    if start < bytes.len() {
        actions.push(receive(Piece::input(start..bytes.len()), false));
    }
}

#[cfg(test)]
mod tests {
    use mcpbay_sdk::transport::testing::resolve;

    use super::*;

    #[test]
    fn a_pretty_printed_message_is_sent_as_one_line() {
        let body = b"{\r\n \"text\": \"a\\nb\"\n}";
        let Action::Write(output) = write_line(body) else { panic!("nothing was written") };
        let line: Vec<u8> = output.pieces.iter().flat_map(|p| resolve(p, body)).copied().collect();
        assert_eq!(line, b"{ \"text\": \"a\\nb\"}\n");
    }
}
