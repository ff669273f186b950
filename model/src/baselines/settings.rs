//! One set of settings serves every baseline, so that a new one needs none of its own. Each reads those it has a use for.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Baseline;
use crate::settings::{Inputs, PairHead, TrainSettings, ensure_sizes, ensure_within};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BaselineSettings {
    pub name: Baseline,
    pub inputs: Inputs,
    /// Of the layers that do not take the text encoder's width.
    pub width: NonZeroUsize,
    pub heads: NonZeroUsize,
    /// Of the set encoder, or of a pair's head: its layers, and their feed-forward width.
    pub layers: NonZeroUsize,
    pub hidden: NonZeroUsize,
    pub decoder_layers: NonZeroUsize,
    pub decoder_hidden: NonZeroUsize,
    /// Those in which text and media meet.
    pub fusion_layers: NonZeroUsize,
    pub dropout: f64,
    pub beam: NonZeroUsize,
    /// The side of the grid of regions.
    pub grid: NonZeroUsize,
    /// A detector's regions, in the grid's place. Empty for none.
    pub regions: PathBuf,
    /// These three are as in the pairwise model.
    pub head: PairHead,
    pub head_size: NonZeroUsize,
    pub max_pairs: NonZeroUsize,
    pub train: TrainSettings,
}

impl BaselineSettings {
    pub fn validate(&self) -> Result<()> {
        ensure!(self.head != PairHead::NextSentence, "head must be transformer or concat");
        ensure_within("dropout", self.dropout, 0.0, 0.95)?;
        ensure_sizes(&[
            ("width", self.width, 1 << 12),
            ("heads", self.heads, 64),
            ("layers", self.layers, 48),
            ("hidden", self.hidden, 1 << 15),
            ("decoder_layers", self.decoder_layers, 48),
            ("decoder_hidden", self.decoder_hidden, 1 << 15),
            ("fusion_layers", self.fusion_layers, 48),
            ("beam", self.beam, 1 << 10),
            ("grid", self.grid, 16),
            ("head_size", self.head_size, 512),
        ])?;
        self.inputs.validate()?;
        self.train.validate()
    }
}
