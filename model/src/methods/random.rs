//! The chance baseline, for which every order is equally likely.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{BuildContext, Entry, Method, MethodConfig, Values};
use crate::compute::read;
use crate::input::{Batch, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{Prediction, ScoredOrder, Shuffle};
use crate::random::{Rng, mix};
use crate::settings::{Inputs, Size};
use crate::weights::{Init, TensorRole};

pub const ENTRY: Entry =
    Entry { needs_nothing: true, ..Entry::of::<Settings>("random", "A floor: an order drawn by lot") };

#[derive(Serialize, Deserialize)]
struct Settings {}

impl MethodConfig for Settings {
    fn at(_: Size) -> Values<Self> {
        Values { inputs: Inputs::words(), beam: None, train: None, own: Self {} }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let key = ctx.scope.with_role(TensorRole::Frozen).tensor("key", &[1], Init::Uniform(1.0))?;
        Ok(Box::new(Random { key: read(&key)[0].to_bits() }))
    }
}

struct Random {
    /// Follows from the run's seed, and is saved as its one weight.
    key: u64,
}

fn log_probability(steps: usize) -> f64 {
    -(2..=steps).map(|choices| (choices as f64).ln()).sum::<f64>()
}

impl Random {
    /// The shuffled text seeds the draw, so that a procedure's answer does not depend on the rest of the batch.
    fn draw(&self, steps: &[Step]) -> Prediction {
        let words = steps.iter().flat_map(|step| step.tokens.iter().chain([&0]));
        let seed = words.fold(self.key, |seed, &word| mix(seed ^ u64::from(word)));
        let order = Shuffle::random(steps.len(), &mut Rng::new(seed)).inverse();
        Prediction { is_guess: true, ..ScoredOrder { order, score: log_probability(steps.len()) }.into() }
    }
}

impl Method for Random {
    fn loss(&self, train_batch: &TrainBatch, _: &Pass) -> Tensor {
        let procedures = &train_batch.batch.steps;
        Tensor::from(-procedures.lengths().map(log_probability).sum::<f64>() / procedures.count() as f64)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        Ok(batch.procedures.iter().map(|steps| self.draw(steps)).collect())
    }

    fn gives_odds(&self) -> bool {
        false
    }
}
