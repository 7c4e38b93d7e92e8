//! The popular stdio bridges, each set up to be as fast as it can while every reply stays right.

use std::process::Command;

use anyhow::Result;
use mcpbay_tests::tools;

use super::{Peer, namespace};
use crate::echo::Server;

/// With `--stateless` or over HTTP+SSE it is slower.
pub async fn mcp_proxy(server: Server) -> Result<Peer> {
    let (program, arguments) = server.command_line()?;
    let mut command =
        Command::new(tools::venv("tests/bench/pins/mcp-proxy.txt").join("bin/mcp-proxy"));
    Peer::start(|_, address| {
        command.args(["--log-level", "ERROR", "--host", "127.0.0.1"]);
        command.args(["--port", &address.port().to_string(), &program]).args(arguments);
        Ok(command)
    })
    .await
}

/// Over HTTP+SSE it mixes up clients that use the same ids, and without `--stateful` it starts a
/// process for every call.
pub async fn supergateway(server: Server) -> Result<Peer> {
    let (program, arguments) = server.command_line()?;
    let script = tools::npm_set("tests/bench/pins/supergateway")
        .join("node_modules/supergateway/dist/index.js");
    let mut command = Command::new(tools::node());
    // It listens on every interface, and has no flag against that.
    namespace::enter()?;
    Peer::start(|_, address| {
        // `exec` leaves no shell behind to count as the gateway's memory.
        let shell_command = format!(r#"exec "$ECHO_PROGRAM" {}"#, arguments.join(" "));
        command.arg(script).env("ECHO_PROGRAM", program).args(["--stdio", &shell_command]);
        command.args(["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]);
        command.args(["--port", &address.port().to_string()]);
        Ok(command)
    })
    .await
}
