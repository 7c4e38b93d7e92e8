//! The echo server on standard input and output: one write for all that one read brought.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::buffer::spare_capacity;

use super::Server;
use super::responder::Responder;

const BUFFER_BYTES: usize = 256 * 1024;

pub fn serve(server: Server) -> Result<()> {
    let mut responder = Responder::new(server);
    // `Stdout` would write at every line end.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, stdout);
    let mut input = Vec::new();
    loop {
        let scanned = input.len();
        input.reserve(BUFFER_BYTES);
        if rustix::io::read(io::stdin(), spare_capacity(&mut input))? == 0 {
            return Ok(());
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &input[scanned..]).map(|offset| scanned + offset) {
            if let Some(reply) = responder.answer(&input[start..end])? {
                reply.parts.iter().try_for_each(|part| output.write_all(part))?;
                output.write_all(b"\n")?;
            }
            start = end + 1;
        }
        output.flush()?;
        input.drain(..start);
    }
}
