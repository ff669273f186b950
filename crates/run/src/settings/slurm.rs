//! The resources that a pipeline requests from Slurm.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use serde::Deserialize;

/// Slurm's default `MaxArraySize` allows 1,001.
const MAX_TASKS: usize = 1_000;

/// An empty string leaves the choice to the cluster.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlurmSettings {
    pub partition: String,
    pub gpu_partition: String,
    pub account: String,
    pub time: String,
    pub memory: String,
    pub cpus: NonZeroUsize,
    pub gpus: usize,
    pub nodes: NonZeroUsize,
    pub devices: NonZeroUsize,
    pub tasks: NonZeroUsize,
    pub requeues: usize,
    pub options: Vec<String>,
    pub setup: Vec<String>,
}

impl SlurmSettings {
    /// Each value is written on an `#SBATCH` line, so it must not contain a line break or shell syntax.
    pub fn validate(&self) -> Result<()> {
        let Self { partition, gpu_partition, account, time, memory, .. } = self;
        for value in [partition, gpu_partition, account, time, memory] {
            let is_plain = value.chars().all(|c| c.is_alphanumeric() || "-_.,:@+/".contains(c));
            ensure!(is_plain, "{value:?} may hold only letters, digits and - _ . , : @ + /");
        }
        for option in &self.options {
            let is_flag = option.starts_with('-') && !option.contains(char::is_control);
            ensure!(is_flag, "each of options is one flag on one line, such as --qos=long, and {option:?} is not");
        }
        ensure!(self.tasks.get() <= MAX_TASKS, "tasks is {}, and may be {MAX_TASKS} at most", self.tasks);
        Ok(())
    }
}
