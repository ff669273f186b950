//! The typed settings, and the layers of TOML that they come from. Each stage and method defines its own table.

mod built_in;
mod experiment;
mod layers;
mod paths;
mod resolve;
mod shorthands;
mod slurm;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use hvo_core::procedure::Split;
use hvo_core::settings::{DatasetKind, DeviceChoice};
use hvo_core::workspace::{Folders, is_name};
use hvo_data::build::DataSettings;
use hvo_data::crawl::CrawlSettings;
use hvo_data::curate::{DatasetSettings, DownloadPolicy, SplitSettings};
use hvo_data::export::QuestionSettings;
use hvo_media::MediaSettings;
use hvo_model::methods::MethodSettings;
use serde::Deserialize;

pub use self::built_in::{TEMPLATE, describe};
pub use self::experiment::*;
pub use self::layers::Layers;
pub use self::slurm::SlurmSettings;

/// The name of pre-training, both as a model to train and as a table of settings.
pub(crate) const PRETRAIN: &str = "pretrain";

/// The name of the dataset of this kind that every pipeline starts with.
pub fn usual_dataset(kind: DatasetKind) -> &'static str {
    match kind {
        DatasetKind::Sequences => "wikihvo",
        DatasetKind::Pairs => "pairwise",
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
    pub seeds: Vec<u64>,
    pub checkpoint_seconds: u64,
    pub hang_seconds: NonZeroU32,
    pub score_on: Split,
    pub include_seen: bool,
    pub any_language: bool,
    pub folders: Folders,
    pub crawl: CrawlSettings,
    pub media: MediaSettings,
    marks: MarkSettings,
    pub speech: SpeechSettings,
    pub align: AlignSettings,
    pub split: SplitSettings,
    #[serde(rename = "dataset")]
    pub datasets: BTreeMap<String, DatasetSettings>,
    pub pretrain: PretrainSettings,
    /// Each method's settings, read from the table with its name.
    #[serde(skip)]
    pub methods: BTreeMap<&'static str, MethodSettings>,
    /// The settings during pre-training, for the methods that support it.
    #[serde(skip)]
    pub pretraining_methods: BTreeMap<&'static str, MethodSettings>,
    pub models: Option<Vec<String>>,
    pub sources: Sources,
    pub needs: InputHints,
    pub slurm: SlurmSettings,
    #[serde(default, rename = "run")]
    pub runs: BTreeMap<String, RunSettings>,
    #[serde(default, rename = "table")]
    pub tables: BTreeMap<String, TableSettings>,
}

/// This has a table of its own, so that its lines can be added to the end of any settings file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct MarkSettings {
    leave_out: std::path::PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpeechSettings {
    pub model: String,
    pub track: Option<std::num::NonZeroUsize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlignSettings {
    pub min_confidence: f64,
}

/// The options for running a trained model.
#[derive(Clone, Copy)]
pub struct InferenceOptions {
    pub device: DeviceChoice,
    pub include_seen: bool,
    pub any_language: bool,
}

impl Settings {
    pub fn inference_options(&self, device: DeviceChoice) -> InferenceOptions {
        InferenceOptions { device, include_seen: self.include_seen, any_language: self.any_language }
    }

    /// What the method that asks chat servers shows them of each step.
    pub fn question(&self) -> Option<QuestionSettings> {
        let method = self.methods.values().find(|method| method.inputs().server.is_some())?;
        let frames = method.table().get("frames")?.as_integer()?.try_into().ok()?;
        Some(QuestionSettings { inputs: method.inputs().clone(), frames })
    }

    pub fn data(&self) -> DataSettings<'_> {
        DataSettings { media: &self.media, split: &self.split, datasets: &self.datasets }
    }

    pub fn wants(&self) -> DownloadPolicy<'_> {
        DownloadPolicy { datasets: &self.datasets, image: self.media.picture }
    }

    fn validate(&self) -> Result<()> {
        self.sources.cut().context("in [sources]")?;
        self.crawl.validate().context("in [crawl]")?;
        self.slurm.validate().context("in [slurm]")?;
        self.media.validate().context("in [media]")?;
        ensure!((0.0..=1.0).contains(&self.align.min_confidence), "align.min_confidence must be from 0 to 1");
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
        self.pretrain.train.validate().context("in [pretrain]")
    }
}

#[cfg(test)]
mod tests;
