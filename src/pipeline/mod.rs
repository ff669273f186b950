//! The typed settings. pipelines/paper.toml gives their defaults, and each stage defines its own part.

mod built_in;
mod layers;
mod recipe;
mod size;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use hvo_model::baselines::Baseline;
use hvo_model::settings::{BaselineSettings, PairwiseSettings, PretrainSettings, VotaSettings};
use serde::Deserialize;

pub use self::layers::Layers;
#[cfg(feature = "train")]
pub use self::layers::leaves;
pub use self::recipe::*;
pub use self::size::Size;
use crate::cluster::SlurmSettings;
use crate::crawl::CrawlSettings;
use crate::curate::{DatasetSettings, SplitSettings};
use crate::media::MediaSettings;
use crate::workspace::{Folders, is_name};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
    pub seeds: Vec<u64>,
    pub checkpoint_seconds: u64,
    pub folders: Folders,
    pub crawl: CrawlSettings,
    pub media: MediaSettings,
    pub split: SplitSettings,
    #[serde(rename = "dataset")]
    pub datasets: BTreeMap<String, DatasetSettings>,
    pub pretrain: PretrainSettings,
    pub vota: VotaSettings,
    pub pairwise: PairwiseSettings,
    /// Each is written as a table of its own name.
    pub baselines: BTreeMap<Baseline, BaselineSettings>,
    pub sources: Sources,
    pub needs: Needs,
    pub slurm: SlurmSettings,
    #[serde(default, rename = "run")]
    pub runs: BTreeMap<String, RunSettings>,
    #[serde(default, rename = "table")]
    pub tables: BTreeMap<String, TableSettings>,
}

impl Settings {
    fn validate(&self) -> Result<()> {
        self.crawl.validate().context("in [crawl]")?;
        self.slurm.validate().context("in [slurm]")?;
        self.media.validate().context("in [media]")?;
        for (name, dataset) in &self.datasets {
            ensure!(is_name(name), "{name:?} cannot name a dataset: use letters, digits, - and _");
            dataset.validate().with_context(|| format!("in [dataset.{name}]"))?;
        }
        for name in self.runs.keys() {
            ensure!(is_name(name), "{name:?} cannot name a run: use letters, digits, - and _");
        }
        for (name, table) in &self.tables {
            ensure!(is_name(name), "{name:?} cannot name a table: use letters, digits, - and _");
            table.validate().with_context(|| format!("in [table.{name}]"))?;
        }
        for (name, baseline) in &self.baselines {
            baseline.validate().with_context(|| format!("in [{}]", name.name()))?;
        }
        self.pretrain.validate().context("in [pretrain]")?;
        self.vota.validate().context("in [vota]")?;
        self.pairwise.validate().context("in [pairwise]")
    }
}
