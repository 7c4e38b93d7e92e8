//! A bad network between the host and a server on loopback.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// It runs on the test's runtime, so the test must not block.
#[derive(Clone)]
pub struct Relay {
    address: SocketAddr,
    /// How many of the server's bytes each connection lets through.
    allowance: watch::Sender<usize>,
    resets: watch::Sender<()>,
}

impl Relay {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            allowance: watch::Sender::new(usize::MAX),
            resets: watch::Sender::new(()),
        };
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client, server));
            }
        });
        relay
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Holds back what the server sends on a connection, once that has carried so many bytes.
    pub fn stall_after(&self, bytes: usize) {
        self.allowance.send_replace(bytes);
    }

    pub fn flow(&self) {
        self.stall_after(usize::MAX);
    }

    /// Resets every open connection.
    pub fn reset(&self) {
        self.resets.send_replace(());
    }

    async fn carry(self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let (mut resets, mut allowance) = (self.resets.subscribe(), self.allowance.subscribe());
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        let back = async {
            let (mut buffer, mut carried) = (vec![0; 64 << 10], 0);
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                allowance.wait_for(|allowed| carried < *allowed).await.ok();
                to_client.write_all(&buffer[..length]).await?;
                carried += length;
            }
            Ok(())
        };
        tokio::select! {
            end = back => return end,
            end = copy(&mut from_client, &mut to_server) => return end.map(drop),
            _ = resets.changed() => {}
        }
        client.set_zero_linger()
    }
}
