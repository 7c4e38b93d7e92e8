//! The text that a call carries: a mark, a nonce, then filler.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Starts every text, so that it is found without parsing the JSON around it.
const MARK: &str = "echo:";
/// Ends every filler, which may hold quotes.
const END: u8 = b'~';

/// The length of a label: the mark and the nonce.
pub const LABEL_BYTES: usize = MARK.len() + 16;

/// The start of a text, which no other call has.
pub fn label(nonce: u64) -> String {
    format!("{MARK}{nonce:016x}")
}

/// What follows the label, as it stands in the message.
#[derive(Clone, Copy)]
pub enum Filler {
    /// ASCII that needs no escapes. Its period is prime, so a block out of place shows.
    Plain,
    /// Source code and other alphabets: an escape every ten bytes or so.
    Escaped,
    /// Ends the string, and goes on as many small JSON values.
    Structured,
}

impl Filler {
    /// The rest of a text of `text_bytes`.
    pub fn of(self, text_bytes: usize) -> Vec<u8> {
        let (opening, period, closing) = match self {
            Self::Plain => {
                ("", "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ.0123456", "")
            }
            Self::Escaped => {
                ("", r#"if (a[i] == \"caf\u00e9\") {\n\tsay(\"größer, 大きい\");\n} // C:\\\n"#, "")
            }
            Self::Structured => (
                r#"","rows":["#,
                r#"{"n":1207,"name":"a row","at":[-1.5,2e3],"ok":true,"of":null},"#,
                r#"0],"end":""#,
            ),
        };
        let Some(length) = text_bytes.checked_sub(LABEL_BYTES + 1) else { return Vec::new() };
        let periods = length.saturating_sub(opening.len() + closing.len()) / period.len();
        let mut filler = [opening, &period.repeat(periods), closing].concat().into_bytes();
        filler.resize(length.max(filler.len()), b'.');
        filler.push(END);
        filler
    }
}

/// Returns the text of `message`, or nothing if it has none, and leaves the rest in `envelope`:
/// the same JSON with an empty string in the text's place, which is cheap to parse.
pub fn cut_out<'a>(message: &'a [u8], envelope: &mut Vec<u8>) -> &'a [u8] {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
    let start = FINDER.find(message).unwrap_or(message.len());
    let rest = &message[start..];
    let length = memchr::memchr(END, rest).map(|at| at + 1).or_else(|| memchr::memchr(b'"', rest));
    let end = start + length.unwrap_or(0);
    envelope.clear();
    envelope.extend_from_slice(&message[..start]);
    envelope.extend_from_slice(&message[end..]);
    &message[start..end]
}
