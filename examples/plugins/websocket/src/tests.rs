use mcpbay_sdk::transport::testing::{Bench, resolve};

use super::*;

fn opened() -> Bench<WebSocket> {
    let mut bench = Bench::open(Some("ws://example.com")).unwrap();
    let Some(Action::Request(request)) = bench.actions.pop() else { panic!("no request") };
    let key = request.headers.last().unwrap().1.clone();
    let proof = BASE64_STANDARD.encode(sha1_smol::Sha1::from(key + KEY_SUFFIX).digest().bytes());
    let headers = vec![("sec-websocket-accept".into(), proof)];
    bench.handle(Event::Response(Head { channel: SOCKET, call: None, status: 101, headers }));
    assert_eq!(bench.actions.pop(), Some(Action::Resume));
    bench.actions.clear();
    bench
}

#[test]
fn a_ping_between_fragments_is_answered_however_the_bytes_are_split() {
    let frames = b"\x01\x03{\"a\x89\x02hi\x80\x04\":1}\x81\x02[]";
    for size in 1..=frames.len() {
        let mut bench = opened();
        frames.chunks(size).for_each(|chunk| bench.data(SOCKET, chunk));
        assert_eq!(bench.messages, [r#"{"a":1}"#, "[]"]);
        let [Action::Write(pong)] = &bench.actions[..] else { panic!("{:?}", bench.actions) };
        let pong = Vec::from_iter(pong.pieces.iter().flat_map(|piece| resolve(piece, &[])));
        assert_eq!([*pong[0], *pong[1], pong[2] ^ pong[6], pong[3] ^ pong[7]], *b"\x8a\x82hi");
    }
}

#[test]
fn an_invalid_frame_ends_the_connection() {
    for frame in [&b"\xc1\x00"[..], b"\x81\x80mask", b"\x89\x7e\x01\x00", b"\x83\x00"] {
        let mut bench = opened();
        bench.data(SOCKET, frame);
        assert!(matches!(bench.actions[..], [Action::HangUp(_)]), "{frame:?}");
    }
}
