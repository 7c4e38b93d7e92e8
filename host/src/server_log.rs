//! The recent output of one server: its install, its standard error and its noise.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::watch;

use crate::text::one_line;

const KEPT_LINES: usize = 1000;
const MAX_LINE_BYTES: u64 = 64 * 1024;
/// Hiding a shorter value, such as `1` or `true`, would garble the log and protect nothing.
const MIN_SECRET_LENGTH: usize = 6;
/// For each login. A reply may quote a token that has been replaced since its request.
const KEPT_TOKENS: usize = 16;

#[derive(Clone, Default)]
pub struct ServerLog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    lines: watch::Sender<Lines>,
    secrets: Mutex<Vec<Secret>>,
}

struct Secret {
    text: String,
    login: Option<String>,
    seen: Instant,
}

#[derive(Default)]
struct Lines {
    kept: VecDeque<String>,
    /// How many were ever written.
    count: u64,
}

impl ServerLog {
    /// From now on, `secret` is masked wherever it appears.
    pub fn hide(&self, secret: &str) {
        self.hide_for(None, secret);
    }

    /// Masks `token` until `login` has had several newer ones.
    pub fn hide_token(&self, login: &str, token: &str) {
        self.hide_for(Some(login), token);
    }

    fn hide_for(&self, login: Option<&str>, text: &str) {
        let mut secrets = self.0.secrets.lock();
        for line in text.lines().filter(|line| line.len() >= MIN_SECRET_LENGTH) {
            let mut known = secrets.iter_mut().filter(|it| it.login.as_deref() == login);
            match known.find(|it| it.text == line) {
                Some(secret) => secret.seen = Instant::now(),
                None => {
                    let (text, login) = (line.to_owned(), login.map(str::to_owned));
                    secrets.push(Secret { text, login, seen: Instant::now() });
                }
            }
        }
        if login.is_some() {
            secrets.sort_by_key(|secret| Reverse(secret.seen));
            let mut places = 0..KEPT_TOKENS;
            secrets.retain(|secret| secret.login.as_deref() != login || places.next().is_some());
        }
        // A secret that contains another must be masked first.
        secrets.sort_by_key(|secret| Reverse(secret.text.len()));
    }

    /// Masks every hidden secret in `text`.
    pub fn redact(&self, text: &str) -> String {
        let secrets = self.0.secrets.lock();
        let quoted = secrets.iter().filter(|secret| text.contains(&secret.text));
        quoted.fold(text.to_owned(), |text, secret| text.replace(&secret.text, "[hidden]"))
    }

    pub fn write(&self, line: &str) {
        let line = one_line(&self.redact(line.trim_end()));
        self.0.lines.send_modify(|lines| {
            if lines.kept.len() == KEPT_LINES {
                lines.kept.pop_front();
            }
            lines.kept.push_back(line);
            lines.count += 1;
        });
    }

    /// Writes each line of `output` until it ends.
    pub async fn copy_from(&self, output: impl AsyncRead + Unpin) {
        let mut output = BufReader::new(output);
        let (mut line, mut is_cut) = (Vec::new(), false);
        while let Ok(1..) = (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
            // The rest of an overlong line is dropped: it may begin in the middle of a secret.
            if !std::mem::replace(&mut is_cut, !line.ends_with(b"\n")) {
                self.write(&String::from_utf8_lossy(&line));
            }
            line.clear();
            tokio::task::consume_budget().await;
        }
    }

    /// The position after the last line so far.
    pub fn position(&self) -> u64 {
        self.0.lines.borrow().count
    }

    /// Returns the kept lines from `position` on, and the position after them.
    pub fn since(&self, position: u64) -> (Vec<String>, u64) {
        let lines = self.0.lines.borrow();
        let wanted = lines.count.saturating_sub(position).min(lines.kept.len() as u64) as usize;
        (lines.kept.range(lines.kept.len() - wanted..).cloned().collect(), lines.count)
    }

    /// Waits until there is a line at `position`.
    pub async fn grown_past(&self, position: u64) {
        let _ = self.0.lines.subscribe().wait_for(|lines| lines.count > position).await;
    }

    /// Describes the last few lines from `position` on, as the end of an error message.
    pub fn last_words(&self, position: u64) -> String {
        let (lines, _) = self.since(position.max(self.position().saturating_sub(12)));
        let lines: Vec<_> =
            lines.iter().map(|line| line.trim()).filter(|l| !l.is_empty()).collect();
        if lines.is_empty() {
            String::new()
        } else {
            format!("; its last output: {}", lines.join(" | "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_is_kept_without_its_secrets() {
        let log = ServerLog::default();
        log.hide("hunter22");
        log.hide("hunter22-and-more");
        log.copy_from(&b"key=hunter22-and-more\r\n\xffcut"[..]).await;
        assert_eq!(log.since(0), (vec!["key=[hidden]".into(), "\u{fffd}cut".into()], 2));
    }

    #[tokio::test]
    async fn a_secret_across_the_end_of_an_overlong_line_is_not_shown() {
        let log = ServerLog::default();
        log.hide("hunter22");
        let output = "x".repeat(MAX_LINE_BYTES as usize - 1) + "hunter22\nnext";
        log.copy_from(output.as_bytes()).await;
        assert_eq!(log.since(1), (vec!["next".into()], 2));
    }

    #[test]
    fn only_a_logins_own_old_tokens_are_forgotten() {
        let log = ServerLog::default();
        log.hide("hunter22");
        log.hide_token("red", "lasting");
        for number in 100..200 {
            log.hide_token("blue", "refresh");
            log.hide_token("blue", &format!("token-{number}"));
        }
        assert_eq!(
            log.redact("hunter22 lasting refresh token-199 token-198 token-100"),
            "[hidden] [hidden] [hidden] [hidden] [hidden] token-100"
        );
    }

    #[test]
    fn only_the_newest_lines_are_kept() {
        let log = ServerLog::default();
        (0..5000).for_each(|number| log.write(&number.to_string()));
        assert_eq!(log.since(0).0.len(), KEPT_LINES);
        assert_eq!(log.since(4999).0, ["4999"]);
    }
}
