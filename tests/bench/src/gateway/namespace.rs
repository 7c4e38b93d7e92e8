//! A network that has only loopback.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use mcpbay_tests::process::run;
use mcpbay_tests::tools;

/// Names the network namespace that this process has left.
const LEFT: &str = "MCPBAY_BENCH_OUTER_NETWORK";

/// Starts this process over in a new network namespace. Returns `Ok` only once it is in one.
pub fn enter() -> Result<()> {
    let ip = tools::debian("ip", &["iproute2"]);
    let current = fs::read_link("/proc/self/ns/net")?;
    if env::var_os(LEFT).is_some_and(|left| left != current) {
        run(Command::new(ip).args(["link", "set", "lo", "up"])).success();
        return Ok(());
    }
    let error = Command::new("unshare")
        .args(["--map-root-user", "--net"])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(LEFT, current)
        .exec();
    Err(error).context("cannot run `unshare`; install util-linux")
}
