//! `mcpbay completions`

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> Result<()> {
    // The generator panics if it cannot write, as when `head` reads.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "mcpbay", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
