//! `mcpbay import`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Options, table};
use crate::definition::{Definition, Target};
use crate::import::{self, ImporterOptions};

#[derive(clap::Args)]
pub struct Args {
    /// A config in any known format; `-` reads standard input
    file: PathBuf,
    /// Only show what was read; this needs no running host
    #[arg(long, required = true)]
    dry_run: bool,
    /// Print JSON. A dry run's holds every value of the file, secrets included
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    importers: ImporterOptions,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let bytes = import::read_file(&args.file)?;
    let imported = import::read(&options.load_plugins()?, &bytes, &args.importers)
        .await
        .with_context(|| format!("cannot import {:?}", args.file))?;
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&imported)?)?;
    } else if !imported.servers.is_empty() {
        table::print(&imported.servers, false, ["NAME", "KIND"], row)?;
    }
    imported.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    imported.problems.iter().for_each(|problem| eprintln!("error: {problem}"));
    ensure!(imported.problems.is_empty(), "not every entry could be read");
    Ok(())
}

fn row(server: &Definition) -> [String; 2] {
    let kind = match server.target {
        Target::Command(_) => "command",
        Target::Image(_) => "image",
        Target::Remote(_) => "remote",
    };
    [server.name.clone(), kind.to_owned()]
}
