//! Stands in for models.rs in a build without libtorch, whose pipelines end with their datasets.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{DueRun, Runner};
use crate::build::Sampled;
use crate::cluster::SlurmSettings;

const NO_MODELS: &str = "the pipeline has runs or tables, and this hvo was built without `train`";

pub struct Models;

impl Models {
    pub fn plan(runner: &mut Runner) -> Result<Self> {
        ensure!(runner.context.settings.runs.is_empty() && runner.context.settings.tables.is_empty(), NO_MODELS);
        Ok(Self)
    }

    pub fn work(&self, runner: &mut Runner) -> Result<Vec<(String, PathBuf)>> {
        self.tabulate(runner)
    }

    pub fn tabulate(&self, _: &mut Runner) -> Result<Vec<(String, PathBuf)>> {
        Ok(Vec::new())
    }

    pub fn due(&self, _: &Runner) -> Vec<DueRun> {
        Vec::new()
    }

    pub fn device_on(&self, _: &SlurmSettings) -> Option<String> {
        None
    }

    pub fn prefetch(&self, _: &Runner) -> Result<()> {
        Ok(())
    }

    pub fn extract_features(&self, _: &Runner, _: &Sampled, _: &[&str]) -> Result<()> {
        bail!(NO_MODELS)
    }

    pub fn train_one(&self, _: &mut Runner, _: &str) -> Result<()> {
        bail!(NO_MODELS)
    }
}
