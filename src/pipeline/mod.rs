//! The typed settings. pipelines/paper.toml gives their defaults, and each stage defines its own part.

mod layers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvo_model::settings::{PairwiseSettings, PretrainSettings, VotaSettings};
use serde::Deserialize;

pub use self::layers::Layers;
#[cfg(feature = "train")]
pub use self::layers::leaves;
use crate::crawl::CrawlSettings;
use crate::curate::{DatasetSettings, SplitSettings};
use crate::media::MediaSettings;
use crate::workspace::{Folders, is_name};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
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
    pub sources: Sources,
    #[serde(default, rename = "run")]
    pub runs: BTreeMap<String, RunSettings>,
}

/// What `hvo run` brings into the store.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sources {
    pub import: Vec<PathBuf>,
    /// Empty for none.
    pub media: PathBuf,
    pub crawl: Vec<String>,
}

/// A run that `hvo run` trains. Its fields are the flags of `hvo train`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunSettings {
    pub model: String,
    pub dataset: Option<PathBuf>,
    pub corpus: Option<PathBuf>,
    pub init: Option<String>,
    #[serde(default)]
    pub set: toml::Table,
}

impl Settings {
    fn validate(&self) -> Result<()> {
        self.crawl.validate().context("in [crawl]")?;
        self.media.validate().context("in [media]")?;
        for (name, dataset) in &self.datasets {
            ensure!(is_name(name), "{name:?} cannot name a dataset: use letters, digits, - and _");
            dataset.validate().with_context(|| format!("in [dataset.{name}]"))?;
        }
        for name in self.runs.keys() {
            ensure!(is_name(name), "{name:?} cannot name a run: use letters, digits, - and _");
        }
        self.pretrain.validate().context("in [pretrain]")?;
        self.vota.validate().context("in [vota]")?;
        self.pairwise.validate().context("in [pairwise]")
    }
}
