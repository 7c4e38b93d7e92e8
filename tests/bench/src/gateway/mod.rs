//! Starts a gateway with an echo server behind it.

mod issuer;
pub mod mcpbay;
mod namespace;
mod nginx;
mod peers;

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mcpbay_tests::eventually;
use mcpbay_tests::process::{Background, free_port};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::Settings;
use crate::echo::{Remote, Server};
use crate::load::{Dialect, Endpoint};
use issuer::Issuer;

#[derive(Clone, Copy)]
pub enum Gateway {
    /// None at all: what the clients and the echo server reach by themselves.
    Direct,
    Mcpbay,
    /// The same, through its endpoint for all servers.
    Aggregate,
    /// mcpbay, for clients with a token from the operator's provider.
    SignedIn,
    /// mcpbay, with a filter that sees every call and result, and passes them.
    Filtered,
    /// mcpbay, with its server in a container.
    Docker,
    Nginx,
    McpProxy,
    Supergateway,
}

/// A gateway and its server. Dropping it ends both.
pub struct Running {
    pub endpoint: Endpoint,
    program: Program,
    _remote: Option<Remote>,
    _issuer: Option<Issuer>,
}

enum Program {
    None,
    Host(mcpbay::Logged),
    Peer(Peer),
}

/// Another gateway, listening.
struct Peer {
    process: Background,
    address: SocketAddr,
    _folder: TempDir,
}

impl Gateway {
    /// How long to apply a load before measuring it for `duration`.
    pub fn warm_up(self, duration: Duration) -> Duration {
        // Node's compiler is still at work after several seconds.
        if let Self::Supergateway = self { duration * 2 } else { duration / 2 }
    }

    pub async fn start(
        self,
        server: Server,
        dialect: Dialect,
        settings: &Settings,
    ) -> Result<Running> {
        let remote = if server.is_stdio() { None } else { Some(server.start_remote().await?) };
        let plain = |address, path: &str| Endpoint {
            address,
            path: path.to_owned(),
            key: None,
            tool: "echo",
        };
        let peer = |peer: Peer, path| (plain(peer.address, path), Program::Peer(peer));
        let mut issuer = None;
        let (endpoint, program) = match (self, &remote) {
            (Self::Mcpbay, _) => {
                let host = mcpbay::serve_echo(server, remote.as_ref(), settings).await?;
                (mcpbay::endpoint(&host, mcpbay::ECHO, dialect)?, Program::Host(host))
            }
            (Self::Aggregate, _) => {
                let host = mcpbay::serve_echo(server, remote.as_ref(), settings).await?;
                (mcpbay::aggregate_endpoint(&host, dialect)?, Program::Host(host))
            }
            (Self::SignedIn, None) => {
                let issuer = issuer.insert(Issuer::start());
                let servers = json!({mcpbay::ECHO: mcpbay::command_entry(server)?});
                let host = mcpbay::launch(servers, settings)?.args(issuer.flags()).start().await;
                let key = Some(issuer.token_for(&host.url));
                let endpoint = Endpoint { key, ..mcpbay::endpoint(&host, mcpbay::ECHO, dialect)? };
                (endpoint, Program::Host(mcpbay::Logged(host)))
            }
            (Self::Filtered, None) => {
                let host = mcpbay::serve_filtered_echo(server, settings).await?;
                (mcpbay::endpoint(&host, mcpbay::ECHO, dialect)?, Program::Host(host))
            }
            (Self::Docker, None) => {
                let host = mcpbay::serve_echo_in_container(server, settings).await?;
                (mcpbay::endpoint(&host, mcpbay::ECHO, dialect)?, Program::Host(host))
            }
            (Self::Direct, Some(remote)) => (plain(remote.address, server.path()), Program::None),
            (Self::Nginx, Some(remote)) => peer(nginx::start(remote.address).await?, server.path()),
            (Self::McpProxy, None) => peer(peers::mcp_proxy(server).await?, "/mcp"),
            (Self::Supergateway, None) => peer(peers::supergateway(server).await?, "/mcp"),
            _ => bail!("this gateway does not reach that kind of server"),
        };
        Ok(Running { endpoint, program, _remote: remote, _issuer: issuer })
    }
}

impl Running {
    pub fn pid(&self) -> Option<u32> {
        match &self.program {
            Program::None => None,
            Program::Host(host) => Some(host.process.pid()),
            Program::Peer(peer) => Some(peer.process.pid()),
        }
    }
}

impl Peer {
    /// `command` is given a scratch folder and the address to listen on.
    async fn start(command: impl FnOnce(&TempDir, SocketAddr) -> Result<Command>) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, free_address());
        let mut process = Background::spawn(&mut command(&folder, address)?);
        let is_settled =
            async || !process.is_running() || TcpStream::connect(address).await.is_ok();
        eventually("the gateway listens", is_settled).await;
        let mut peer = Self { process, address, _folder: folder };
        ensure!(peer.process.is_running(), "the gateway ended at once");
        Ok(peer)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        show_log(&self.process);
    }
}

pub fn free_address() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], free_port()))
}

/// Copies the end of a gateway's log to standard error, which is shown if the sample fails.
fn show_log(process: &Background) {
    let log = process.stderr();
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(10)..].iter().for_each(|line| eprintln!("gateway: {line}"));
}
