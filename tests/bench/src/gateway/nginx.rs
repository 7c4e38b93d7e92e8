//! nginx as a blind pass-through: the yardstick for what moving the bytes costs.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use mcpbay_tests::tools;

use super::Peer;

pub async fn start(upstream: SocketAddr) -> Result<Peer> {
    let nginx = tools::debian("nginx", &["nginx-light"]);
    Peer::start(|folder, address| {
        let config = include_str!("nginx.conf")
            .replace("@LISTEN@", &address.to_string())
            .replace("@UPSTREAM@", &upstream.to_string());
        fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new(nginx);
        command.args(["-c", "nginx.conf", "-p"]).arg(folder.path());
        Ok(command)
    })
    .await
}
