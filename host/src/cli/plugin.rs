//! `mcpbay plugin`

use anyhow::Result;

use super::{Options, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the default plugins and those in the plugin folder
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command, options: &Options) -> Result<()> {
    let Command::List { json } = command;
    let plugins = options.load_plugins()?.list();
    let headings = ["NAME", "VERSION", "KIND", "STATUS", "SOURCE", "ABOUT"];
    Ok(table::print(&plugins, json, headings, |plugin| {
        [
            plugin.name.clone(),
            plugin.version.clone().unwrap_or_default(),
            plugin.kind.map(|kind| kind.as_str().to_owned()).unwrap_or_default(),
            plugin.status.to_owned(),
            plugin.source.clone(),
            plugin.error.clone().unwrap_or_else(|| plugin.description.clone()),
        ]
    })?)
}
