//! The settings of the one training loop.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Count, Precision, Size, ensure_within};

/// The settings under `train`, which `hvo settings` describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainSettings {
    pub epochs: Count<100_000>,
    pub max_steps: Option<Count>,
    pub window: Option<Count>,
    pub batch: Count<1_048_576>,
    pub accumulate: Count<4_096>,
    pub encoder_rate: f64,
    pub fusion_rate: f64,
    pub ordering_rate: f64,
    pub schedule: Schedule,
    pub warmup: f64,
    pub min_warmup: Option<Count>,
    pub weight_decay: f64,
    pub clip: f64,
    pub patience: usize,
    pub precision: Precision,
    pub attention_dropout: bool,
    /// Runs from before this setting trained their word embeddings.
    #[serde(default = "yes")]
    pub tune_words: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// Falls to zero at the end.
    Linear,
    /// Falls to a tenth after two thirds and again after five sixths: epochs 20 and 25 of 30.
    Steps,
}

impl TrainSettings {
    /// The keys that may be set where a method gives them no value.
    pub const OPTIONAL: [&str; 3] = ["train.max_steps", "train.window", "train.min_warmup"];

    /// The shared defaults. Each method overrides those in which it differs.
    pub fn usual(size: Size) -> Self {
        Self {
            epochs: Count(size.pick(5, 5, 3)),
            max_steps: None,
            window: None,
            batch: Count(size.pick(4, 4, 8)),
            accumulate: Count(1),
            encoder_rate: size.pick(5e-6, 5e-6, 1e-4),
            fusion_rate: size.pick(5e-6, 5e-6, 2e-4),
            ordering_rate: size.pick(5e-6, 5e-6, 2e-4),
            schedule: Schedule::Linear,
            warmup: size.pick(0.0, 0.0, 0.1),
            min_warmup: None,
            weight_decay: 0.0,
            clip: 1.0,
            patience: 0,
            precision: Precision::Auto,
            attention_dropout: size != Size::Cpu,
            tune_words: size != Size::Cpu,
        }
    }

    /// Sets one learning rate for all parameter groups.
    pub fn at_rate(self, rate: f64) -> Self {
        Self { encoder_rate: rate, fusion_rate: rate, ordering_rate: rate, ..self }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(self.window != Some(Count(1)), "train.window is 1, and one step has no order");
        ensure_within("train.encoder_rate", self.encoder_rate, 0.0, 1.0)?;
        ensure_within("train.fusion_rate", self.fusion_rate, 0.0, 1.0)?;
        ensure_within("train.ordering_rate", self.ordering_rate, 0.0, 1.0)?;
        ensure_within("train.warmup", self.warmup, 0.0, 1.0)?;
        ensure_within("train.weight_decay", self.weight_decay, 0.0, 1.0)?;
        ensure_within("train.clip", self.clip, 0.001, 1e9)
    }
}
