//! Finds the messages in a line that also holds something else, such as a log without a line break.

use mcpbay_sdk::transport::{Action, Piece};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::framing::receive;

/// Each false start may read to the end of the line, so their total is capped at this many lines.
const EFFORT: usize = 8;
const MIN_EFFORT_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Candidate {
    jsonrpc: Option<IgnoredAny>,
    id: Option<IgnoredAny>,
    method: Option<serde_json::Value>,
}

impl Candidate {
    /// A request that only clients make is the server's log of its own input.
    fn is_for_us(&self) -> bool {
        const ASKED_OF_CLIENTS: [&str; 4] =
            ["ping", "roots/list", "sampling/createMessage", "elicitation/create"];
        let request = self.method.as_ref().filter(|_| self.id.is_some());
        self.jsonrpc.is_some()
            && request.is_none_or(|method| ASKED_OF_CLIENTS.iter().any(|known| method == known))
    }
}

/// Receives each JSON-RPC message in `line`, and logs what stands between them.
pub fn separate(line: &[u8], actions: &mut Vec<Action>) {
    let line = String::from_utf8_lossy(line);
    let mut effort_left = line.len().saturating_mul(EFFORT).max(MIN_EFFORT_BYTES);
    let (mut noise_start, mut at) = (0, 0);
    while let Some(start) = line[at..].find('{').map(|found| at + found) {
        let mut values = serde_json::Deserializer::from_str(&line[start..]).into_iter();
        match values.next() {
            Some(Ok(candidate)) => {
                at = start + values.byte_offset();
                if Candidate::is_for_us(&candidate) {
                    log(&line[noise_start..start], actions);
                    actions.push(receive(Piece::Literal(line[start..at].into()), true));
                    noise_start = at;
                }
            }
            failure => {
                let read = failure.and_then(Result::err).map_or(0, |error| error.column());
                let Some(left) = effort_left.checked_sub(read + 1) else { break };
                effort_left = left;
                at = start + 1;
            }
        }
    }
    log(&line[noise_start..], actions);
}

fn log(noise: &str, actions: &mut Vec<Action>) {
    if !noise.trim().is_empty() {
        actions.push(Action::Log(noise.trim_end().to_owned()));
    }
}

#[cfg(test)]
mod tests {
    use mcpbay_sdk::transport::{Chunk, Event, STDIO, testing::Bench};

    use super::*;
    use crate::framing::Lines;

    const REPLY: &str = r#"{"result":{"a":"}{"},"jsonrpc":"2.0","id":1}"#;

    #[track_caller]
    fn check(line: impl Into<Vec<u8>>, messages: &[&str], logs: &[&str]) {
        let mut bench = Bench::<Lines>::open(None).unwrap();
        bench.handle(Event::Unreadable(Chunk { channel: STDIO, bytes: line.into() }));
        assert_eq!(bench.messages, messages);
        let logs: Vec<_> = logs.iter().map(|line| Action::Log(line.to_string())).collect();
        assert_eq!(bench.actions, logs);
    }

    #[test]
    fn a_reply_survives_noise_on_its_line() {
        check(format!("working {{3/4}}{REPLY}"), &[REPLY], &["working {3/4}"]);
        check(
            format!(r#"{{"level":"info"}}{REPLY} done"#),
            &[REPLY],
            &[r#"{"level":"info"}"#, " done"],
        );
        check([b"\xff{\"cut", REPLY.as_bytes()].concat(), &[REPLY], &["\u{fffd}{\"cut"]);
        check(format!("{REPLY}{REPLY}"), &[REPLY, REPLY], &[]);
    }

    #[test]
    fn a_message_quoted_within_a_json_log_is_only_a_log() {
        let line = format!(r#"{{"level":"debug","sent":{REPLY}}}"#);
        check(line.clone(), &[], &[&line]);
    }

    #[test]
    fn a_servers_log_of_our_request_is_only_a_log() {
        let line = r#"received {"jsonrpc":"2.0","id":5,"method":"tools/call"}"#;
        check(line, &[], &[line]);
    }

    #[test]
    fn a_line_of_false_starts_ends_in_the_log() {
        let line = r#"{"a":"#.repeat(50_000);
        check(line.clone(), &[], &[&line]);
    }
}
