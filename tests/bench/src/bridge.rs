//! Measures the programs that stand for a remote server on stdio.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcpbay_tests::tools;
use serde_json::json;
use tokio::process::Command;

use crate::calls::{CPU, RATE};
use crate::echo::Server;
use crate::figures::{Figures, micros, millis};
use crate::gateway::mcpbay;
use crate::usage::Processes;
use crate::wire::text;
use crate::{Settings, piped};

pub const FIRST_ANSWER: &str = "ms to the first result";
pub const RESIDENT: &str = "MB resident";

#[derive(Clone, Copy)]
pub enum Bridge {
    Connect,
    /// Started by Node directly. Through `npx`, as people run it, it is slower and larger.
    McpRemote,
}

impl Bridge {
    pub async fn measure(self, settings: &Settings) -> Result<Figures> {
        let server = Server::Http.start_remote().await?;
        let home = mcpbay::launch(json!({}), settings)?;
        let mut command = match self {
            Self::Connect => {
                let mut command = Command::from(home.command());
                command.arg("connect");
                command
            }
            Self::McpRemote => {
                let packages = tools::npm_set("tests/bench/pins/mcp-remote");
                let mut command = Command::new(tools::node());
                command.arg(packages.join("node_modules/mcp-remote/dist/proxy.js"));
                command.env("MCP_REMOTE_CONFIG_DIR", home.dir());
                command
            }
        };
        command.arg(format!("http://{}/mcp", server.address));

        let text = text::label(1);
        let call = json!({"name": "echo", "arguments": {"text": text}});
        // The first start fills the page cache, and ours its compile cache.
        piped::first_call(&mut command, &call).await?.2.kill().await?;
        let (result, elapsed, mut process) = piped::first_call(&mut command, &call).await?;
        ensure!(result["content"][0]["text"] == text, "the call returned {result}");
        tokio::time::sleep(Duration::from_secs(2)).await;
        let processes = Processes::of(process.id().context("the bridge ended")?)?;
        let resident = processes.resident_mb()?;
        piped::load(&mut process, settings.duration / 2).await?;
        let cpu_before = processes.cpu()?;
        let calls = piped::load(&mut process, settings.duration).await? as f64;
        Ok(Figures::default()
            .with(FIRST_ANSWER, millis(elapsed))
            .with(RESIDENT, resident)
            .with(RATE, calls / settings.duration.as_secs_f64())
            .with(CPU, micros(processes.cpu()? - cpu_before) / calls))
    }
}
