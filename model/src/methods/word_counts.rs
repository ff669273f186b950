//! The floor that a trained model must clear: each step's place is regressed on the TF-IDF of its words, by ridge
//! regression, and the steps are sorted by it. No step sees another.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, Values};
use crate::input::{Batch, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Prediction, Prefix, pointer_search};
use crate::parts::{Columns, Intercept, LinearProbe, place};
use crate::settings::{Count, Inputs, Size};

pub const ENTRY: Entry = Entry::of::<Settings>("word-counts", "A floor: steps sorted by a regression on their words");

#[derive(Serialize, Deserialize)]
struct Settings {}

impl MethodConfig for Settings {
    fn at(_: Size) -> Values<Self> {
        Values { inputs: Inputs::words(), beam: Some(Count(16)), train: None, own: Self {} }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let columns = Columns { words: COLUMNS, ..Columns::default() };
        Ok(Box::new(WordCounts { probe: LinearProbe::new(ctx.scope, "words", columns)?, beam: ctx.beam }))
    }
}

/// Words are hashed into this many columns.
const COLUMNS: usize = 1 << 20;
/// Turns a difference in place into log-odds. It changes no order.
const SHARPNESS: f64 = 6.0;

struct WordCounts {
    probe: LinearProbe,
    beam: usize,
}

impl Method for WordCounts {
    /// The mean squared error of the places.
    fn loss(&self, train_batch: &TrainBatch, _: &Pass) -> Tensor {
        let true_places = train_batch
            .truths
            .iter()
            .flat_map(|truth| truth.ranks().into_iter().map(|rank| place(rank, truth.positions().len())));
        let errors: Vec<f64> =
            self.probe.places(&train_batch.batch).iter().zip(true_places).map(|(a, b)| a - b).collect();
        Tensor::from_slice(&errors).square().mean(None)
    }

    fn solve(&self, procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        self.probe.fit(&procedures.collect::<Result<Vec<_>>>()?, Intercept::Shared, 1.0)
    }

    /// Under a softmax of the places, the most likely order is the sorted one.
    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let logits: Vec<f64> = self.probe.places(batch).iter().map(|place| -SHARPNESS * place).collect();
        let next_steps = |prefix: &Prefix| {
            let logits = &logits[batch.steps.spans()[prefix.procedure].clone()];
            let unplaced = logits.iter().enumerate().filter(|(step, _)| !prefix.placed.contains(step));
            let total = unplaced.map(|(_, logit)| logit.exp()).sum::<f64>().ln();
            logits.iter().map(|logit| logit - total).collect()
        };
        Ok(pointer_search(&batch.lengths(), self.beam, |prefixes| prefixes.iter().map(next_steps).collect()))
    }
}
