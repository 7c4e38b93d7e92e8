//! The files that `serve` was given, and what each held when it was last good.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::import::{self, Imported, ImporterOptions, NoServers};
use crate::plugin::Plugins;

pub struct ServedFile {
    pub(super) path: Arc<Path>,
    pub(super) content: Imported,
    /// Why its newest state is not the one in `content`.
    pub(super) error: Option<String>,
    importers: ImporterOptions,
    /// A pipe can be read only once.
    is_watched: bool,
    read_as: Option<Stamp>,
    seen_as: Option<Stamp>,
}

/// Changes with every write, rename and swap of a symbolic link.
type Stamp = (u64, u64, i64, i64);

impl ServedFile {
    /// Fails when nothing in the file can be read. Single bad entries are logged.
    pub async fn read(plugins: &Plugins, path: &Path, importers: &ImporterOptions) -> Result<Self> {
        let (read_as, is_watched) = (stamp(path), path.is_file());
        let content = read(plugins, path, importers).await?;
        let (path, importers) = (std::path::absolute(path)?.into(), importers.clone());
        Ok(Self { path, content, error: None, importers, is_watched, read_as, seen_as: read_as })
    }

    /// Reads the file again if it has changed and then rested for one look. Says whether it did.
    pub(super) async fn refresh(&mut self, plugins: &Plugins) -> bool {
        let now = stamp(&self.path);
        let has_rested = std::mem::replace(&mut self.seen_as, now) == now;
        if !self.is_watched || !has_rested || now == self.read_as {
            return false;
        }
        self.read_as = now;
        match read(plugins, &self.path, &self.importers).await {
            Ok(content) => {
                tracing::info!("{:?} has changed", self.path);
                (self.content, self.error) = (content, None);
            }
            Err(error) => {
                tracing::error!("{error:#}; its servers stay as they were");
                self.error = Some(format!("{error:#}"));
            }
        }
        true
    }

    /// What keeps the entry of this name from being read.
    pub(super) fn problem_of(&self, name: &str) -> Option<String> {
        let own = self.content.problems.iter().find(|note| note.server.as_deref() == Some(name));
        self.error.clone().or_else(|| own.map(ToString::to_string))
    }
}

async fn read(plugins: &Plugins, path: &Path, importers: &ImporterOptions) -> Result<Imported> {
    let bytes = import::read_file(path)?;
    let mut content = match import::read(plugins, &bytes, importers).await {
        Err(error) if error.is::<NoServers>() => {
            tracing::warn!("{path:?}: {error}");
            Imported::default()
        }
        content => content.with_context(|| format!("cannot serve {path:?}"))?,
    };
    // A mask stands for a stored secret, and a file has none.
    content.servers.retain(|server| {
        let Err(error) = server.unmasked(None) else { return true };
        let (server, message) = (Some(server.name.clone()), error.to_string());
        content.problems.push(import::Note { server, message });
        false
    });
    content.problems.iter().for_each(|problem| tracing::error!("{path:?}: {problem}"));
    content.warnings.iter().for_each(|warning| tracing::warn!("{path:?}: {warning}"));
    Ok(content)
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = std::fs::metadata(path).ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
