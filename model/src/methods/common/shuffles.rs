//! A model that reads the steps as one paragraph answers a little differently for each way of showing them. Asking it
//! under several shuffles evens that out.

use std::num::NonZeroUsize;

use super::Method;
use crate::input::{Batch, Step};
use crate::ordering::{NextScores, NextSteps, Prediction, Prefix, Shuffle, pointer_search};
use crate::random::Rng;

/// The model, after it has read a batch in another order.
struct Reshuffled<'a> {
    next_steps: NextSteps<'a>,
    /// For each procedure, where each step is shown now.
    moved_to: Vec<Vec<usize>>,
}

impl<'a> Reshuffled<'a> {
    /// `rngs` has a generator for each procedure.
    fn new(method: &'a dyn Method, batch: &Batch, rngs: &mut [Rng]) -> Option<Self> {
        let shuffle = |(steps, rng): (&Vec<Step>, &mut Rng)| {
            let shuffle = Shuffle::random(steps.len(), rng);
            (shuffle.apply(steps.clone()), shuffle.truth(&[]).order.positions().to_vec())
        };
        let (procedures, moved_to) = batch.procedures.iter().zip(rngs).map(shuffle).unzip();
        Some(Self { next_steps: method.next_steps(&method.collator().batch(procedures, batch.device()))?, moved_to })
    }

    /// Both are by the positions in which the steps were first shown.
    fn add_scores(&self, prefixes: &[Prefix], sums: &mut NextScores) {
        let moved = |&Prefix { procedure, ref placed }: &Prefix| Prefix {
            procedure,
            placed: placed.iter().map(|&step| self.moved_to[procedure][step]).collect(),
        };
        let scores = (self.next_steps)(&prefixes.iter().map(moved).collect::<Vec<_>>());
        for ((prefix, sums), scores) in prefixes.iter().zip(sums).zip(scores) {
            sums.iter_mut().zip(&self.moved_to[prefix.procedure]).for_each(|(sum, &shown)| *sum += scores[shown]);
        }
    }
}

/// Searches under the mean of the log-probabilities. The first shuffle is the steps as they are shown, and the others
/// are drawn from it alone. A method without [`Method::next_steps`] is asked once.
pub fn predict_under_shuffles(
    method: &dyn Method,
    batch: &Batch,
    shuffles: NonZeroUsize,
    beam: usize,
) -> Vec<Prediction> {
    let Some(as_shown) = (shuffles.get() > 1).then(|| method.next_steps(batch)).flatten() else {
        return method.predict(batch);
    };
    let mut rngs = vec![Rng::keyed(0, "shuffles"); batch.procedures.len()];
    let others: Vec<_> = (1..shuffles.get()).filter_map(|_| Reshuffled::new(method, batch, &mut rngs)).collect();
    pointer_search(&batch.lengths(), beam, |prefixes| {
        let mut scores = as_shown(prefixes);
        others.iter().for_each(|other| other.add_scores(prefixes, &mut scores));
        scores.iter_mut().flatten().for_each(|sum| *sum /= shuffles.get() as f64);
        scores
    })
}
