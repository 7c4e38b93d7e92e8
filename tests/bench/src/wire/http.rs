//! One keep-alive HTTP/1.1 connection, for either end.

use std::io::IoSlice;
use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::{Buf, BytesMut};
use httparse::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// The least room offered to a read, and the most that is copied to save a vectored write.
const SMALL: usize = 4096;

pub struct Connection {
    stream: TcpStream,
    input: BytesMut,
    output: Vec<u8>,
    body: Body,
}

/// What is left of the body of the message being read.
#[derive(Clone, Copy)]
enum Body {
    Bytes(usize),
    Chunks,
}

/// A request's or response's first line and the headers that matter here.
pub struct Head {
    first_line: Vec<u8>,
    pub is_event_stream: bool,
    pub has_token: bool,
    pub session: Option<String>,
}

impl Head {
    /// A word of the first line: the method and path of a request, or the status after the version.
    pub fn word(&self, index: usize) -> &[u8] {
        self.first_line.split(u8::is_ascii_whitespace).nth(index).unwrap_or_default()
    }

    pub fn is_success(&self) -> bool {
        self.word(1).starts_with(b"2")
    }
}

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, input: BytesMut::new(), output: Vec::new(), body: Body::Bytes(0) })
    }

    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await;
        Self::new(stream.with_context(|| format!("cannot connect to {address}"))?)
    }

    /// Sends `head`, which lacks only its length header and its blank line, and the parts of a body.
    pub async fn send(&mut self, head: &str, body: &[&[u8]]) -> Result<()> {
        use std::io::Write;
        let length: usize = body.iter().map(|part| part.len()).sum();
        self.output.clear();
        write!(self.output, "{head}Content-Length: {length}\r\n\r\n")?;
        if length <= SMALL {
            body.iter().for_each(|part| self.output.extend_from_slice(part));
            return Ok(self.stream.write_all(&self.output).await?);
        }
        let mut slices = vec![IoSlice::new(&self.output)];
        slices.extend(body.iter().map(|part| IoSlice::new(part)));
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let written = self.stream.write_vectored(rest).await?;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    pub fn into_stream(self) -> TcpStream {
        self.stream
    }

    /// Whether the peer has left the connection open. Discards what it has sent.
    pub fn is_open(&mut self) -> bool {
        loop {
            match self.stream.try_read(&mut [0; SMALL]) {
                Ok(0) => return false,
                Ok(_) => {}
                Err(error) => return error.kind() == std::io::ErrorKind::WouldBlock,
            }
        }
    }

    pub async fn read_head(&mut self) -> Result<Head> {
        loop {
            if let Some(head) = self.parse_head()? {
                return Ok(head);
            }
            self.read_more(SMALL).await?;
        }
    }

    /// The next chunk of the body, or the whole of a body that has a length.
    pub async fn read_piece(&mut self) -> Result<Option<BytesMut>> {
        let piece = match self.body {
            Body::Bytes(length) => self.read_exactly(length).await?,
            Body::Chunks => self.read_chunk().await?,
        };
        if piece.is_empty() || matches!(self.body, Body::Bytes(_)) {
            self.body = Body::Bytes(0);
        }
        Ok((!piece.is_empty()).then_some(piece))
    }

    pub async fn read_body(&mut self) -> Result<BytesMut> {
        let mut body = BytesMut::new();
        while let Some(piece) = self.read_piece().await? {
            body.unsplit(piece);
        }
        Ok(body)
    }

    fn parse_head(&mut self) -> Result<Option<Head>> {
        let Some(line_end) = memchr::memchr(b'\n', &self.input) else { return Ok(None) };
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let parsed = httparse::parse_headers(&self.input[line_end + 1..], &mut headers)?;
        let Status::Complete((length, headers)) = parsed else { return Ok(None) };
        let (mut is_event_stream, mut has_token, mut session) = (false, false, None);
        self.body = Body::Bytes(0);
        for header in headers {
            let is = |name| header.name.eq_ignore_ascii_case(name);
            if is("content-length") {
                self.body = Body::Bytes(str::from_utf8(header.value)?.parse()?);
            } else if is("transfer-encoding") {
                self.body = Body::Chunks;
            } else if is("content-type") {
                is_event_stream = header.value.starts_with(b"text/event-stream");
            } else if is("authorization") {
                has_token = true;
            } else if is("mcp-session-id") {
                session = Some(str::from_utf8(header.value)?.to_owned());
            }
        }
        // A copy, since a share of the buffer would keep it from being reused for the body.
        let first_line = self.input[..line_end].to_vec();
        self.input.advance(line_end + 1 + length);
        Ok(Some(Head { first_line, is_event_stream, has_token, session }))
    }

    async fn read_chunk(&mut self) -> Result<BytesMut> {
        loop {
            let parsed = httparse::parse_chunk_size(&self.input);
            if let Status::Complete((start, size)) = parsed.map_err(|error| anyhow!("{error}"))? {
                self.input.advance(start);
                let mut chunk = self.read_exactly(size as usize + 2).await?;
                chunk.truncate(size as usize);
                return Ok(chunk);
            }
            self.read_more(SMALL).await?;
        }
    }

    async fn read_exactly(&mut self, length: usize) -> Result<BytesMut> {
        if length == 0 {
            return Ok(BytesMut::new());
        }
        while self.input.len() < length {
            self.read_more(length - self.input.len()).await?;
        }
        Ok(self.input.split_to(length))
    }

    async fn read_more(&mut self, room: usize) -> Result<()> {
        self.input.reserve(room);
        ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the peer closed the connection");
        Ok(())
    }
}
