//! The jobs into which a pipeline's stages are grouped.

use hvo_run::settings::SlurmSettings;
use serde::{Deserialize, Serialize};

use crate::workflow::stage::Product;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// These two are arrays, in which each task has a share of the procedures. They fill the cache.
    Frames,
    Features,
    Shards,
    /// Trains and scores the run of this name.
    Train(String),
    Tables,
}

impl Work {
    pub fn name(&self) -> String {
        match self {
            Self::Frames => "frames".into(),
            Self::Features => "features".into(),
            Self::Shards => "shards".into(),
            Self::Train(run) => format!("train-{run}"),
            Self::Tables => "tables".into(),
        }
    }

    /// The job that makes a product. `None` for those that are made here.
    pub fn making(product: &Product) -> Option<Self> {
        match product {
            Product::Store | Product::Report => None,
            Product::Datasets => Some(Self::Shards),
            Product::Features(_) => Some(Self::Features),
            Product::Run(name) | Product::Scores(name) => Some(Self::Train(name.clone())),
            Product::Table(_) => Some(Self::Tables),
        }
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::Frames | Self::Features)
    }

    pub fn runs_a_model(&self) -> bool {
        !matches!(self, Self::Frames | Self::Shards)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub tasks: usize,
    /// Those that must succeed first.
    pub after: Vec<Work>,
}

impl Job {
    /// Of `after`, it waits for those that are among the `earlier` jobs.
    pub fn new(work: Work, after: &[Work], earlier: &[Self], settings: &SlurmSettings) -> Self {
        let after = earlier.iter().map(|job| job.work.clone()).filter(|work| after.contains(work)).collect();
        Self { tasks: if work.is_array() { settings.tasks.get() } else { 1 }, work, after }
    }
}
