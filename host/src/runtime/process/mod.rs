//! Runs servers as confined processes.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::{Backend, Install, Job, Recipe, Running};

pub struct Processes;

impl Processes {
    pub fn new(_data_dir: &Path, _private: &[PathBuf]) -> Self {
        Self
    }
}

#[async_trait]
impl Backend for Processes {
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
