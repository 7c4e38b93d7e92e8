//! Reaches servers that speak MCP over a WebSocket (RFC 6455), one JSON-RPC message to each
//! WebSocket message.
//!
//! ```json
//! "notes": { "url": "wss://example.com/ws", "transportPlugin": "websocket" }
//! ```
//!
//! After `mcpbay plugin grant websocket --scheme ws --scheme wss`, the URL is enough. The host
//! makes the connection and adds the entry's headers and credentials, which the plugin never sees.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpbay_sdk::host::random_bytes;
use mcpbay_sdk::transport::{
    Action, Channel, Event, Failure, Head, Output, Part, Peer, Piece, Request, Transport,
};
use websocket_sans_io::{
    FrameInfo, Opcode, WebsocketFrameDecoder, WebsocketFrameEncoder, WebsocketFrameEvent,
};

const SOCKET: Channel = 1;
/// From RFC 6455, section 1.3.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const NORMAL_CLOSURE: [u8; 2] = 1000_u16.to_be_bytes();
const MAX_CONTROL_BYTES: u64 = 125;
/// How long a server that has said goodbye gets to hang up.
const CLOSING_MILLISECONDS: u32 = 1000;

struct WebSocket {
    /// The `sec-websocket-accept` that shows the server to have understood.
    proof: String,
    is_open: bool,
    decoder: WebsocketFrameDecoder,
    /// The payload of the control frame that is arriving.
    control: Vec<u8>,
    /// What the server's close frame said.
    farewell: Option<String>,
}

impl Transport for WebSocket {
    fn open(peer: Peer, actions: &mut Vec<Action>) -> Result<Self, String> {
        peer.url.ok_or("it serves URLs, not commands")?;
        if peer.saved.is_some() {
            return Err("the session ended with its socket".into());
        }
        let key = BASE64_STANDARD.encode(random_bytes(16));
        let headers = [
            ("connection", "Upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-protocol", "mcp"),
            ("sec-websocket-key", &key),
        ];
        let upgrade = Request {
            channel: SOCKET,
            call: None,
            method: "GET".into(),
            target: None,
            headers: headers.map(|(name, value)| (name.into(), value.into())).into(),
            body: Vec::new(),
        };
        actions.extend([Action::Save(Vec::new()), Action::Pause, Action::Request(upgrade)]);
        Ok(Self {
            proof: BASE64_STANDARD.encode(sha1_smol::Sha1::from(key + KEY_SUFFIX).digest().bytes()),
            is_open: false,
            decoder: WebsocketFrameDecoder::new(),
            control: Vec::new(),
            farewell: None,
        })
    }

    fn handle(&mut self, event: Event, actions: &mut Vec<Action>) {
        match event {
            Event::Response(head) => actions.push(self.upgraded(&head)),
            Event::Send(message) => actions.push(frame(Opcode::Text, message.body)),
            Event::Data(mut chunk) => self.read(&mut chunk.bytes, actions),
            Event::Unreadable(_) => {
                actions.push(Action::Log("sent a message that is not MCP".into()))
            }
            Event::End(ending) => actions.push(self.hang_up(ending.error)),
            Event::Timer(_) => actions.push(self.hang_up(None)),
            Event::Close => self.close(actions),
        }
    }
}

impl WebSocket {
    fn upgraded(&mut self, head: &Head) -> Action {
        self.is_open =
            head.status == 101 && head.header("sec-websocket-accept") == Some(&self.proof);
        if self.is_open {
            return Action::Resume;
        }
        let mut failure = Failure::refused(head.status, Vec::new());
        failure.reason += ", and did not open a WebSocket";
        Action::HangUp(failure)
    }

    /// Messages are named as ranges of `bytes`, which the host joins, so none is ever held here.
    fn read(&mut self, bytes: &mut [u8], actions: &mut Vec<Action>) {
        let receive = |piece, last| Action::Receive(Part { channel: SOCKET, piece, last });
        let mut at = 0;
        while self.is_open {
            let Ok(step) = self.decoder.add_data(&mut bytes[at..]);
            let range = at..at + step.consumed_bytes;
            at = range.end;
            match step.event {
                None => return,
                Some(WebsocketFrameEvent::Start { frame_info, .. }) if !is_valid(&frame_info) => {
                    self.is_open = false;
                    actions.push(self.hang_up(Some("it sent an invalid frame".into())));
                }
                Some(WebsocketFrameEvent::Start { .. }) => self.control.clear(),
                Some(WebsocketFrameEvent::PayloadChunk { original_opcode }) => {
                    if original_opcode.is_data() {
                        actions.push(receive(Piece::input(range), false));
                    } else {
                        self.control.extend(&bytes[range]);
                    }
                }
                Some(WebsocketFrameEvent::End { frame_info, .. }) => match frame_info.opcode {
                    Opcode::Ping => actions.push(frame(Opcode::Pong, self.control.clone())),
                    Opcode::Pong => {}
                    Opcode::ConnectionClose => {
                        let code = self.control.first_chunk().copied().map(u16::from_be_bytes);
                        self.farewell = code.map(|code| format!("code {code}"));
                        self.close(actions);
                        actions.push(Action::Wake((0, CLOSING_MILLISECONDS)));
                    }
                    _ => actions.push(receive(Piece::input(0..0), frame_info.fin)),
                },
            }
        }
    }

    fn close(&mut self, actions: &mut Vec<Action>) {
        if std::mem::take(&mut self.is_open) {
            actions.extend([frame(Opcode::ConnectionClose, NORMAL_CLOSURE.into()), Action::Pause]);
        }
    }

    fn hang_up(&mut self, error: Option<String>) -> Action {
        let cause = self.farewell.take().or(error).map(|cause| format!(" ({cause})"));
        let cause = cause.unwrap_or_default();
        Action::HangUp(Failure::new(format!("its WebSocket closed{cause}; calls may have run")))
    }
}

fn is_valid(frame: &FrameInfo) -> bool {
    frame.is_reasonable()
        && frame.mask.is_none()
        && (frame.opcode.is_data() || frame.payload_length <= MAX_CONTROL_BYTES)
}

/// A client masks all that it sends, so these bytes cannot be named as a range.
fn frame(opcode: Opcode, mut payload: Vec<u8>) -> Action {
    let (mask, payload_length) = (random_bytes(4).first_chunk().copied(), payload.len() as u64);
    let mut encoder = WebsocketFrameEncoder::new();
    let head =
        encoder.start_frame(&FrameInfo { opcode, payload_length, mask, fin: true, reserved: 0 });
    encoder.transform_frame_payload(&mut payload);
    let pieces = vec![Piece::Literal(head.to_vec()), Piece::Literal(payload)];
    Action::Write(Output { channel: SOCKET, pieces })
}

mcpbay_sdk::export_transport!(WebSocket, "schemes": ["ws", "wss"]);

#[cfg(test)]
mod tests;
