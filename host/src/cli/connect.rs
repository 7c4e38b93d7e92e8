//! `mcpbay connect`

use anyhow::{Result, bail};

use super::Options;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args, _options: &Options) -> Result<()> {
    bail!("this command is not built yet")
}
