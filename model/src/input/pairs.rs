//! The pairs of steps that a model is asked about.

use tch::{Reduction, Tensor};

use super::{Batch, Step, TextBatch, TextFormat};
use crate::compute::{indices, send};
use crate::ordering::{Order, PairOdds};
use crate::random::{Rng, mix};
use crate::settings::PairScope;

/// Prediction scores this many pairs at a time, which bounds memory for long procedures.
const AT_ONCE_ON_A_CPU: usize = 64;
const AT_ONCE_ON_A_GPU: usize = 512;

#[derive(Clone, Copy)]
pub struct Pairing {
    pub draw: PairSampling,
    /// For an encoder that reads a pair's two texts together.
    pub text: Option<TextFormat>,
}

/// Which pairs of a procedure are learned from.
#[derive(Clone, Copy)]
pub enum PairSampling {
    /// Each pair in its shuffled order, which balances the labels. If there are over `most`, that many are sampled.
    AsShown { scope: PairScope, most: usize },
    /// Those of [`PairOdds::ordered_pairs`].
    BothWays,
}

impl PairSampling {
    fn of(self, truth: &Order) -> Vec<(usize, usize)> {
        let ranks = truth.ranks();
        let Self::AsShown { scope, most } = self else { return PairOdds::ordered_pairs(ranks.len()).collect() };
        let mut pairs: Vec<_> =
            PairOdds::pairs(ranks.len()).filter(|&(a, b)| scope.includes(ranks[a], ranks[b])).collect();
        if pairs.len() > most {
            // The shuffle seeds the sample, because it is new in each epoch and independent of the rest of the batch.
            let seed = ranks.iter().fold(1, |seed, &rank| mix(seed ^ rank as u64));
            Rng::new(seed).shuffle(&mut pairs);
            pairs.truncate(most);
        }
        pairs
    }
}

pub struct Pairs {
    /// Each pair's two rows among the batch's steps.
    pub members: Vec<(usize, usize)>,
    /// `[2 * pairs]`: `members`, flattened.
    pub rows: Tensor,
    text: Option<TextBatch>,
}

impl Pairs {
    pub fn new(batch: &Batch, members: &[(usize, usize)], text: Option<TextFormat>) -> Self {
        let steps: Vec<&Step> = batch.all_steps().collect();
        let texts = members.iter().map(|&(a, b)| [&steps[a].tokens[..], &steps[b].tokens[..]]);
        Self {
            members: members.to_vec(),
            rows: indices(members.iter().flat_map(|&(a, b)| [a, b]), batch.device()),
            text: text.map(|format| format.pairs(texts, batch.device())),
        }
    }

    /// What `pairs_of` gives for each procedure's number of steps, as rows among the batch's steps.
    pub fn within<Own: Iterator<Item = (usize, usize)>>(
        batch: &Batch,
        pairs_of: impl Fn(usize) -> Own,
    ) -> Vec<(usize, usize)> {
        let spans = batch.steps.spans().iter();
        spans.flat_map(|span| pairs_of(span.len()).map(|(a, b)| (span.start + a, span.start + b))).collect()
    }

    /// Collates `members` lazily, in chunks that fit in memory.
    pub fn in_chunks(
        batch: &Batch,
        members: &[(usize, usize)],
        text: Option<TextFormat>,
    ) -> impl Iterator<Item = Self> {
        let at_once = if batch.device() == tch::Device::Cpu { AT_ONCE_ON_A_CPU } else { AT_ONCE_ON_A_GPU };
        members.chunks(at_once).map(move |some| Self::new(batch, some, text))
    }

    /// From `[steps, any]` to `[pairs, 2, any]`.
    pub fn of(&self, steps: &Tensor) -> Tensor {
        steps.index_select(0, &self.rows).unflatten(0, [-1, 2])
    }

    /// The rows of each pair's first step and of its second, end to end.
    pub fn steps(&self) -> impl Iterator<Item = usize> {
        self.members.iter().flat_map(|&(a, b)| [a, b])
    }

    pub fn text(&self) -> &TextBatch {
        self.text.as_ref().expect("a method reads only what its pairing asks for")
    }
}

/// Pairs with their labels.
pub struct PairTargets {
    pub pairs: Pairs,
    /// `[pairs]`: 1 where the first step comes first.
    in_order: Tensor,
    /// `[pairs]`: the weights of a mean in which each procedure counts the same.
    pub shares: Tensor,
}

impl PairTargets {
    pub(super) fn new(batch: &Batch, truths: &[Order], pairing: Pairing) -> Self {
        let mut members = Vec::new();
        let mut in_order = Vec::new();
        let mut shares = Vec::new();
        for (span, truth) in batch.steps.spans().iter().zip(truths) {
            let ranks = truth.ranks();
            let drawn = pairing.draw.of(truth);
            for &(a, b) in &drawn {
                members.push((span.start + a, span.start + b));
                in_order.push(f32::from(ranks[a] < ranks[b]));
                shares.push(1.0 / (drawn.len() * truths.len()) as f32);
            }
        }
        Self {
            pairs: Pairs::new(batch, &members, pairing.text),
            in_order: send(&in_order, batch.device()),
            shares: send(&shares, batch.device()),
        }
    }

    /// `[pairs]`: the cross-entropy of the log-odds that each pair's first step comes first.
    pub fn losses(&self, log_odds: &Tensor) -> Tensor {
        log_odds.binary_cross_entropy_with_logits::<&Tensor>(&self.in_order, None, None, Reduction::None)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::ordering::Shuffle;

    #[test]
    fn over_the_epochs_every_pair_is_drawn_as_often_and_in_either_direction() {
        let draw = PairSampling::AsShown { scope: PairScope::All, most: 5 };
        let mut rng = Rng::new(1);
        let mut counts = HashMap::new();
        for _ in 0..8_400 {
            let truth = Shuffle::random(7, &mut rng).inverse();
            let ranks = truth.ranks();
            draw.of(&truth).into_iter().for_each(|(a, b)| *counts.entry((ranks[a], ranks[b])).or_insert(0) += 1);
        }
        assert_eq!(counts.len(), 42);
        assert!(counts.values().all(|count| (850..1_150).contains(count)), "{counts:?}");
    }
}
