//! The ways in which a plugin fails, as people read them.

use std::time::Duration;

/// A plugin could not finish a call. Its instance must not be used again.
#[derive(Debug, Clone, thiserror::Error)]
#[error("plugin `{plugin}` {problem}; update it, or turn it off with `--disable-plugin {plugin}`")]
pub struct Fault {
    plugin: String,
    problem: String,
}

/// A limit that stopped a plugin.
#[derive(Debug, thiserror::Error)]
pub(super) enum Exceeded {
    #[error("ran past its deadline of {} s", .0.as_secs())]
    Deadline(Duration),
    #[error("went past its memory limit of {} MiB", .0 >> 20)]
    Memory(usize),
}

impl Fault {
    /// The plugin returned something that its interface forbids.
    pub fn misbehaved(plugin: &str, problem: impl Into<String>) -> Self {
        Self { plugin: plugin.to_owned(), problem: problem.into() }
    }

    pub(super) fn unloadable(plugin: &str, error: &wasmtime::Error) -> Self {
        Self::misbehaved(plugin, format!("cannot be loaded ({error:#})"))
    }

    pub(super) fn stopped(plugin: &str, error: &wasmtime::Error) -> Self {
        tracing::debug!(plugin, "{error:?}");
        match error.downcast_ref::<Exceeded>() {
            Some(limit) => Self::misbehaved(plugin, limit.to_string()),
            None => Self::misbehaved(plugin, format!("trapped ({})", error.root_cause())),
        }
    }
}
