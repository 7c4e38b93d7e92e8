//! A stdio server's first call, from the start of its process.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::load::{INITIALIZED, initialize_params};

/// Returns the call's result, how long it took to come, and the process, which still runs.
pub async fn first_call(command: &mut Command, call: &Value) -> Result<(Value, Duration, Child)> {
    let start = Instant::now();
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut process = command.spawn()?;
    let input = process.stdin.as_mut().context("the server has no input")?;
    let mut output = BufReader::new(process.stdout.as_mut().context("it has no output")?).lines();
    let mut request = async |before: &str, method: &str, params: &Value| {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        input.write_all(format!("{before}{request}\n").as_bytes()).await?;
        loop {
            let line = output.next_line().await?.context("the server ended")?;
            let mut message: Value = serde_json::from_str(&line)?;
            if message["id"] == method {
                return anyhow::Ok(message["result"].take());
            }
        }
    };
    request("", "initialize", &initialize_params()).await?;
    let result = request(&format!("{INITIALIZED}\n"), "tools/call", call).await?;
    Ok((result, start.elapsed(), process))
}
