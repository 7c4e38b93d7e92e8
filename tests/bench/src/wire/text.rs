//! The text that a call carries: a mark, a nonce, then filler.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Starts every text, so that it is found without parsing the JSON around it.
const MARK: &str = "echo:";

/// The length of a label: the mark and the nonce.
pub const LABEL_BYTES: usize = MARK.len() + 16;

/// The start of a text, which no other call has.
pub fn label(nonce: u64) -> String {
    format!("{MARK}{nonce:016x}")
}

/// The rest of a text of `text_bytes`. Its period is prime, so a block out of place shows.
pub fn filler(text_bytes: usize) -> Vec<u8> {
    const PERIOD: &[u8; 61] = b"abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ.0123456";
    let mut filler = PERIOD.repeat(text_bytes.div_ceil(PERIOD.len()));
    filler.truncate(text_bytes.saturating_sub(LABEL_BYTES));
    filler
}

/// Returns the text of `message`, or nothing if it has none, and leaves the rest in `envelope`:
/// the same JSON with an empty string in the text's place, which is cheap to parse.
pub fn cut_out<'a>(message: &'a [u8], envelope: &mut Vec<u8>) -> &'a [u8] {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(MARK));
    let start = FINDER.find(message).unwrap_or(message.len());
    let end = memchr::memchr(b'"', &message[start..]).map_or(start, |length| start + length);
    envelope.clear();
    envelope.extend_from_slice(&message[..start]);
    envelope.extend_from_slice(&message[end..]);
    &message[start..end]
}
