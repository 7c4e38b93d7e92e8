//! An MCP server that costs next to nothing.

mod http;
mod responder;
mod stdio;

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

pub use http::serve as serve_http;

/// How many tools the server lists, if more than one. With it, a stdio server logs [`STARTED`].
pub const TOOLS_VARIABLE: &str = "ECHO_TOOLS";
pub const STARTED: &str = "the echo server has started";

/// How the server is reached, and in which era. It speaks no other, so a gateway must translate.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Server {
    Stdio,
    StdioModern,
    /// Streamable HTTP, answering with JSON.
    Http,
    /// Streamable HTTP, answering with an event stream as the official SDKs do by default.
    HttpStreamed,
    HttpModern,
    /// Like `Http`, for those who bring a token from its `/token`.
    HttpOauth,
    /// HTTP+SSE.
    Sse,
}

/// An HTTP echo server in a process of its own, which ends when this is dropped.
pub struct Remote {
    pub address: SocketAddr,
    _process: Child,
}

impl Server {
    pub fn is_stdio(self) -> bool {
        matches!(self, Self::Stdio | Self::StdioModern)
    }

    fn is_modern(self) -> bool {
        matches!(self, Self::StdioModern | Self::HttpModern)
    }

    pub fn path(self) -> &'static str {
        if self == Self::Sse { "/sse" } else { "/mcp" }
    }

    /// Becomes the server. An HTTP one first prints its address.
    pub async fn run(self) -> Result<()> {
        if self.is_stdio() {
            std::env::var_os(TOOLS_VARIABLE).inspect(|_| eprintln!("{STARTED}"));
            return stdio::serve(self);
        }
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("{}", listener.local_addr()?);
        serve_http(listener, self).await
    }

    /// The program and arguments that run this server.
    pub fn command_line(self) -> Result<(String, [String; 2])> {
        let name = self.to_possible_value().context("the server has no name")?;
        let program = std::env::current_exe()?.display().to_string();
        Ok((program, ["echo".to_owned(), name.get_name().to_owned()]))
    }

    pub async fn start_remote(self) -> Result<Remote> {
        let (program, arguments) = self.command_line()?;
        let mut command = Command::new(program);
        let mut process =
            command.args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let output = process.stdout.take().context("the echo server has no output")?;
        let line = BufReader::new(output).lines().next_line().await?;
        let address = line.context("the echo server printed no address")?.parse()?;
        Ok(Remote { address, _process: process })
    }
}
