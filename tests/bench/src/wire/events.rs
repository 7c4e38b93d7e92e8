//! Server-sent events whose data is one line, as MCP messages are.

use bytes::BytesMut;

#[derive(Default)]
pub struct Events {
    pending: BytesMut,
    /// How much of `pending` is known to hold no line end.
    scanned: usize,
}

impl Events {
    pub fn push(&mut self, piece: BytesMut) {
        self.pending.unsplit(piece);
    }

    /// The next data line that is complete and not empty.
    pub fn next_data(&mut self) -> Option<BytesMut> {
        while let Some(offset) = memchr::memchr(b'\n', &self.pending[self.scanned..]) {
            let mut line = self.pending.split_to(self.scanned + offset + 1);
            self.scanned = 0;
            line.truncate(line.trim_ascii_end().len());
            let Some(data) = line.strip_prefix(b"data:") else { continue };
            if !data.is_empty() {
                return Some(line.split_off(line.len() - data.trim_ascii_start().len()));
            }
        }
        self.scanned = self.pending.len();
        None
    }
}
