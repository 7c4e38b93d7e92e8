//! `mcpbay schema`

use anyhow::Result;

use super::Options;
use crate::definition::entry_schema;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_args: Args, _options: &Options) -> Result<()> {
    println!("{:#}", entry_schema().as_value());
    Ok(())
}
