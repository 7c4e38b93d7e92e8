//! Calls to a stdio server, with no gateway before it.

use std::collections::HashSet;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::load::{Expected, INITIALIZED, initialize_params};
use crate::wire::text::{self, Filler};

const IN_FLIGHT: u64 = 32;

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

/// Keeps small calls in flight for `duration`, checks each reply, and returns how many there were.
pub async fn load(process: &mut Child, duration: Duration) -> Result<u64> {
    #[derive(Deserialize)]
    struct Reply {
        id: u64,
    }
    let input = process.stdin.as_mut().context("the server has no input")?;
    let mut output = BufReader::new(process.stdout.as_mut().context("it has no output")?);
    let (start, filler) = (Instant::now(), String::from_utf8(Filler::Plain.of(100))?);
    let (mut sent, mut awaited) = (0, HashSet::new());
    let (mut calls, mut line, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        while (awaited.len() as u64) < IN_FLIGHT && start.elapsed() < duration {
            sent += 1;
            awaited.insert(sent);
            let label = text::label(sent);
            writeln!(
                calls,
                r#"{{"jsonrpc":"2.0","id":{sent},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{label}{filler}"}}}}}}"#
            )?;
        }
        if awaited.is_empty() {
            return Ok(sent);
        }
        if output.buffer().is_empty() {
            input.write_all(&calls).await?;
            calls.clear();
        }
        line.clear();
        output.read_until(b'\n', &mut line).await?;
        let Reply { id } = serde_json::from_slice(&line)?;
        ensure!(awaited.remove(&id), "call {id} was not awaited");
        Expected { id, label: &text::label(id), filler: filler.as_bytes(), modern: false }
            .check(&line, &mut scratch)?;
    }
}
