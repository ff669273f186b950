//! What joint takes from the steps' images and clips.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::Settings;
use crate::compute::indices;
use crate::input::{Batch, Media, Pairs};
use crate::layers::{LayerNorm, Linear, Pass};
use crate::methods::common::BuildContext;
use crate::settings::{Readout, VisualInput};

/// Which frames of a clip are read.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Frames {
    /// The mean embedding of all its frames.
    #[default]
    Mean,
    /// Its start and end, with their distances to those of the other clips.
    Ends,
}

impl Frames {
    pub fn visual_input(self) -> VisualInput<'static> {
        match self {
            Self::Mean => VisualInput::Frames(Readout::Embedding),
            Self::Ends => VisualInput::Ends,
        }
    }
}

pub struct MediaReader {
    pub media: Media,
    /// It has no bias, so a step without media gets nothing.
    projection: Linear,
    dropout: f64,
    feature_dropout: f64,
}

impl MediaReader {
    /// `dropout` is the share of steps whose media are hidden in training.
    pub fn new(ctx: &BuildContext, settings: &Settings, outputs: i64, dropout: f64) -> Result<Self> {
        let scope = ctx.fusion_scope("media");
        let features = ctx.frames()?.width;
        let width = features as usize;
        let (media, projection) = match settings.frames {
            Frames::Mean => (Media::Means { width }, Linear::without_bias(&scope, features, outputs)?),
            // The model starts from the text and the distances alone.
            Frames::Ends => (Media::Ends { width }, Linear::zeros(&scope, 2 * features, outputs)?),
        };
        Ok(Self { media, projection, dropout, feature_dropout: settings.feature_dropout.rate() })
    }

    /// Returns `[steps, width]`, and the distances between the steps if it reads them.
    pub fn forward<'a>(&self, batch: &'a Batch, pass: &Pass) -> (Tensor, Option<Distances<'a>>) {
        let features = batch.media();
        let is_shown = pass.dropout(features.rows.narrow(1, 0, 1).ones_like(), &features.packing, self.dropout).sign();
        let rows = match self.media {
            Media::Means { width } => {
                features.rows.layer_norm::<Tensor>([width as i64], None, None, LayerNorm::EPSILON, true)
            }
            _ => pass.dropout(features.rows.shallow_clone(), &features.packing, self.feature_dropout),
        };
        let steps = self.projection.forward(&rows) * &is_shown;
        (steps, batch.distances.as_ref().map(|table| Distances { batch, table, is_shown }))
    }
}

pub struct Distances<'a> {
    batch: &'a Batch,
    table: &'a Tensor,
    /// `[steps, 1]`: 0 for a step whose media are hidden.
    is_shown: Tensor,
}

impl Distances<'_> {
    /// `[pairs, 2, DISTANCES]`: from each pair's first step to its second, and back.
    pub fn of(&self, pairs: &Pairs) -> Tensor {
        let mut first_cell = 0;
        let mut cell_of_row = Vec::new();
        for span in self.batch.steps.spans() {
            cell_of_row.extend((0..span.len()).map(|step| (first_cell + step * span.len(), step)));
            first_cell += span.len() * span.len();
        }
        let cell = |from: usize, to: usize| cell_of_row[from].0 + cell_of_row[to].1;
        let cells = indices(pairs.members.iter().flat_map(|&(a, b)| [cell(a, b), cell(b, a)]), self.batch.device());
        let is_shown = pairs.of(&self.is_shown);
        self.table.index_select(0, &cells).unflatten(0, [-1, 2]) * &is_shown * is_shown.flip(1)
    }
}
