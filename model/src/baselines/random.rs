//! The lowest floor: every order is as likely as any other.

use anyhow::Result;
use tch::Tensor;

use super::kit::{Entry, Kit};
use crate::layers::Pass;
use crate::methods::{Example, Method, Step, TextInput};
use crate::ordering::{Prediction, Scored, Shuffle};
use crate::random::{Rng, mix};
use crate::weights::{Init, Role};

pub const ENTRY: Entry = Entry { text: TextInput::Words, ..Entry::new("A floor: an order drawn by lot", build) };

struct Random {
    /// Follows from the run's seed, and is saved as its one weight.
    key: u64,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let key = kit.scope.with_role(Role::Fixed).tensor("key", &[1], Init::Uniform(1.0))?;
    Ok(Box::new(Random { key: key.double_value(&[0]).to_bits() }))
}

fn log_probability(steps: usize) -> f64 {
    -(2..=steps).map(|choices| (choices as f64).ln()).sum::<f64>()
}

impl Method for Random {
    fn loss(&self, batch: &[Example], _: &Pass) -> Tensor {
        Tensor::from(-batch.iter().map(|one| log_probability(one.steps.len())).sum::<f64>() / batch.len() as f64)
    }

    /// The lot is seeded by the words as shown, so that a procedure's answer does not depend on what else is asked.
    fn predict(&self, steps: &[Step]) -> Prediction {
        let words = steps.iter().flat_map(|step| step.tokens.iter().chain([&0]));
        let seed = words.fold(self.key, |seed, &word| mix(seed ^ u64::from(word)));
        let order = Shuffle::random(steps.len(), &mut Rng::new(seed)).truth(&[]).order;
        Scored { order, score: log_probability(steps.len()) }.into()
    }

    fn gives_odds(&self) -> bool {
        false
    }
}
