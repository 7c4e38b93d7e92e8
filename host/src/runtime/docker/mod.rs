//! Runs servers in containers.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::{Backend, Install, Job, Recipe, Running};

pub struct Docker;

impl Docker {
    pub fn new(_data_dir: &Path, _private: &[PathBuf]) -> Self {
        Self
    }

    /// Says whether an engine answers.
    pub async fn answers(&self) -> bool {
        false
    }

    /// Says whether `auto` should put this package in a container.
    pub async fn suits(&self, _: Job<'_>) -> bool {
        self.answers().await
    }
}

#[async_trait]
impl Backend for Docker {
    async fn install(&self, _: Job<'_>, _: Option<&Recipe>, _: &mut Install) -> Result<()> {
        bail!("this runtime is not built yet")
    }
    async fn holds(&self, _: &str, _: &Install) -> Result<bool> {
        Ok(false)
    }
    async fn assess(&self, _: Job<'_>, _: &mut Install) -> Result<()> {
        Ok(())
    }
    async fn start(&self, _: Job<'_>, _: &Install, _: &str) -> Result<Running> {
        bail!("this runtime is not built yet")
    }
    async fn prune(&self, _: &str, _: &[&Install]) -> Result<()> {
        Ok(())
    }
    async fn delete_data(&self, _: &str) -> Result<()> {
        Ok(())
    }
    async fn reclaim(&self) -> Result<()> {
        Ok(())
    }
}
