//! The jobs into which a pipeline's stages are grouped.

use hvo_run::settings::SlurmSettings;
use serde::{Deserialize, Serialize};

use crate::workflow::stage::Artifact;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    /// These two are job arrays that fill the cache. Each task takes a share of the procedures.
    Frames,
    Features,
    Shards,
    /// Trains and scores the run of this name.
    Train(String),
    Tables,
}

impl JobKind {
    pub fn name(&self) -> String {
        match self {
            Self::Frames => "frames".into(),
            Self::Features => "features".into(),
            Self::Shards => "shards".into(),
            Self::Train(run) => format!("train-{run}"),
            Self::Tables => "tables".into(),
        }
    }

    /// Returns the job that produces an artifact, or `None` if it is produced locally.
    pub fn producing(product: &Artifact) -> Option<Self> {
        match product {
            Artifact::Store | Artifact::Report => None,
            Artifact::Datasets => Some(Self::Shards),
            Artifact::Features(_) => Some(Self::Features),
            Artifact::Run(name) | Artifact::Scores(name) => Some(Self::Train(name.clone())),
            Artifact::Table(_) => Some(Self::Tables),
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
    pub work: JobKind,
    pub tasks: usize,
    /// The jobs that must succeed first.
    pub after: Vec<JobKind>,
}

impl Job {
    /// The job depends only on those of `after` that are among the `earlier` jobs.
    pub fn new(work: JobKind, after: &[JobKind], earlier: &[Self], settings: &SlurmSettings) -> Self {
        let after = earlier.iter().map(|job| job.work.clone()).filter(|work| after.contains(work)).collect();
        Self { tasks: if work.is_array() { settings.tasks.get() } else { 1 }, work, after }
    }
}
