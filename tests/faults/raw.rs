//! HTTP by hand, for clients that misbehave.

use mcpbay_tests::{Client, Host, in_time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

pub struct Raw(pub TcpStream);

impl Raw {
    pub async fn open(host: &Host) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        // What is left unread must stay with the host.
        socket.set_recv_buffer_size(128 << 10).unwrap();
        let address = host.url.split_once("://").unwrap().1.parse().unwrap();
        Self(in_time("a connection opens", socket.connect(address)).await.unwrap())
    }

    /// Sends the head of a POST in `client`'s session. `framing` is one or more header lines.
    pub async fn begin_post(host: &Host, client: &Client, framing: &str) -> Self {
        let mut raw = Self::open(host).await;
        let head = format!(
            "POST /mcp/notes/mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {}\r\n\
             mcp-session-id: {}\r\ncontent-type: application/json\r\n{framing}\r\n\r\n",
            host.client_key(),
            client.session.as_ref().unwrap(),
        );
        raw.send(&head).await;
        raw
    }

    pub async fn post(host: &Host, client: &Client, body: &str) -> Self {
        let framing = format!("accept: application/json\r\ncontent-length: {}", body.len());
        let mut raw = Self::begin_post(host, client, &framing).await;
        raw.send(body).await;
        raw
    }

    pub async fn send(&mut self, text: &str) {
        in_time("the host reads", self.0.write_all(text.as_bytes())).await.unwrap();
    }

    /// Reads no further than the first of these texts, and returns all up to there.
    pub async fn read_to(&mut self, ends: &[&str]) -> String {
        let mut read = Vec::new();
        while !ends.iter().any(|end| read.ends_with(end.as_bytes())) {
            let next = in_time("the host answers", self.0.read_u8()).await;
            read.push(next.unwrap_or_else(|_| panic!("got {:?}", String::from_utf8_lossy(&read))));
        }
        String::from_utf8(read).unwrap()
    }

    /// All that comes until the host closes or resets the connection.
    pub async fn rest(&mut self) -> String {
        let mut read = Vec::new();
        in_time("the host hangs up", self.0.read_to_end(&mut read)).await.ok();
        String::from_utf8_lossy(&read).into()
    }
}
