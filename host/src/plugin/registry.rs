//! Which plugins there are: the embedded defaults and the files in the plugin folder.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{Engine, Kind, Manifest, Plugin};

const DEFAULTS: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

pub struct PluginOptions {
    pub folder: PathBuf,
    pub cache_dir: PathBuf,
    pub disabled: Vec<String>,
}

pub struct Plugins {
    by_name: BTreeMap<String, Entry>,
    defaults: Vec<String>,
    broken: Vec<(PathBuf, String)>,
    folder: PathBuf,
}

struct Entry {
    plugin: Arc<Plugin>,
    /// Absent for a default.
    file: Option<PathBuf>,
    enabled: bool,
}

/// One row of `mcpbay plugin list`.
#[derive(Serialize)]
pub struct Listing {
    pub name: String,
    pub version: Option<String>,
    pub kind: Option<Kind>,
    pub description: String,
    /// `default`, or the plugin's file.
    pub source: String,
    /// `enabled`, `disabled` or `broken`.
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A server needs a plugin that the host does not run.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unavailable {
    #[error("it needs the plugin `{0}`, which is turned off; remove `--disable-plugin {0}`")]
    Disabled(String),
    #[error("it needs the {kind} plugin `{name}`; put its .wasm file in the plugin folder")]
    Missing { name: String, kind: &'static str },
}

impl Plugins {
    /// Reads every manifest. A broken file is reported and skipped.
    pub fn load(options: &PluginOptions) -> Result<Self> {
        let engine = Arc::new(Engine::new(&options.cache_dir)?);
        let folder = options.folder.clone();
        let mut plugins =
            Self { by_name: BTreeMap::new(), defaults: Vec::new(), broken: Vec::new(), folder };
        for bytes in DEFAULTS {
            plugins.add(&engine, Cow::Borrowed(bytes), None)?;
        }
        plugins.defaults.extend(plugins.by_name.keys().cloned());
        for file in wasm_files(&options.folder)? {
            let added = fs::read(&file)
                .context("it cannot be read")
                .and_then(|bytes| plugins.add(&engine, bytes.into(), Some(&file)));
            if let Err(error) = added {
                tracing::warn!("plugin file {file:?} is skipped: {error:#}");
                plugins.broken.push((file, format!("{error:#}")));
            }
        }
        for name in &options.disabled {
            let Some(entry) = plugins.by_name.get_mut(name) else {
                let known = Vec::from_iter(plugins.by_name.into_keys()).join(", ");
                bail!("cannot disable `{name}`: no plugin has that name; there are {known}");
            };
            entry.enabled = false;
        }
        Ok(plugins)
    }

    fn add(
        &mut self,
        engine: &Arc<Engine>,
        bytes: Cow<'static, [u8]>,
        file: Option<&Path>,
    ) -> Result<()> {
        let manifest = Manifest::read(&bytes)?;
        let name = manifest.name.clone();
        // Taking another's place takes its traffic, so a manifest alone must not do that.
        ensure!(
            !self.by_name.contains_key(&name)
                || file.and_then(Path::file_stem) == Some(name.as_ref()),
            "a plugin called `{name}` is loaded already; to replace it, name this file {name}.wasm"
        );
        let plugin = Plugin { manifest, bytes, engine: engine.clone(), compiled: <_>::default() };
        let entry =
            Entry { plugin: Arc::new(plugin), file: file.map(Path::to_owned), enabled: true };
        self.by_name.insert(name, entry);
        Ok(())
    }

    /// Where operators drop plugin files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn get(&self, kind: Kind, name: &str) -> Result<Arc<Plugin>, Unavailable> {
        match self.by_name.get(name).filter(|entry| entry.plugin.manifest.kind == kind) {
            Some(entry) if entry.enabled => Ok(entry.plugin.clone()),
            Some(_) => Err(Unavailable::Disabled(name.to_owned())),
            None => Err(Unavailable::Missing { name: name.to_owned(), kind: kind.as_str() }),
        }
    }

    /// Says whether a default has this name, even if the operator has put a file in its place.
    pub fn is_default(&self, name: &str) -> bool {
        self.defaults.iter().any(|default| default == name)
    }

    /// The enabled plugins of one kind, by name.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Arc<Plugin>> {
        let enabled = self.by_name.values().filter(|entry| entry.enabled);
        enabled.map(|entry| &entry.plugin).filter(move |plugin| plugin.manifest.kind == kind)
    }

    /// The enabled transports that claim a URL scheme.
    pub fn claiming<'a>(&'a self, scheme: &'a str) -> impl Iterator<Item = &'a Arc<Plugin>> {
        self.of_kind(Kind::Transport)
            .filter(move |plugin| plugin.manifest.schemes.iter().any(|claimed| claimed == scheme))
    }

    pub fn list(&self) -> Vec<Listing> {
        let loaded = self.by_name.values().map(|entry| {
            let Manifest { name, version, kind, description, .. } = entry.plugin.manifest.clone();
            Listing {
                name,
                version: Some(version),
                kind: Some(kind),
                description,
                source: entry.file.as_ref().map_or("default".into(), |f| f.display().to_string()),
                status: if entry.enabled { "enabled" } else { "disabled" },
                error: None,
            }
        });
        let broken = self.broken.iter().map(|(file, error)| Listing {
            name: file.file_stem().unwrap_or_default().display().to_string(),
            version: None,
            kind: None,
            description: String::new(),
            source: file.display().to_string(),
            status: "broken",
            error: Some(error.clone()),
        });
        loaded.chain(broken).collect()
    }
}

fn wasm_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read {folder:?}"))? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    files.sort();
    Ok(files)
}
