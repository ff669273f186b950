//! The targets and the layout of the logits that say which step directly follows which.

use tch::{Kind, Tensor};

use super::{Batch, Packing, Selection};
use crate::ordering::{Neighbour, Order};

/// Finds the logits of one procedure in a batch's vector of them. That holds `[pairs, 2]`, for each pair of
/// [`PairOdds::pairs`](crate::ordering::PairOdds::pairs) and its reverse, and then `[steps, 2]`, for each step as the
/// first and as the last.
#[derive(Clone, Copy)]
pub struct SuccessorIndex {
    steps: usize,
    first_pair: usize,
    first_step: usize,
}

impl SuccessorIndex {
    pub fn of_each(batch: &Batch) -> Vec<Self> {
        let pairs_of = |steps: usize| steps * (steps - 1) / 2;
        let all_pairs: usize = batch.steps.lengths().map(pairs_of).sum();
        let mut first_pair = 0;
        let own = |span: &std::ops::Range<usize>| {
            let own = Self { steps: span.len(), first_pair, first_step: all_pairs + span.start };
            first_pair += pairs_of(span.len());
            own
        };
        batch.steps.spans().iter().map(own).collect()
    }

    /// The index of the logit of `second` directly following `first`, which differ.
    pub fn at(self, first: Neighbour, second: Neighbour) -> usize {
        let pair = |a: usize, b: usize| self.first_pair + a * (2 * self.steps - a - 1) / 2 + (b - a - 1);
        match (first, second) {
            (Some(a), Some(b)) => 2 * pair(a.min(b), a.max(b)) + usize::from(a > b),
            (None, Some(step)) => 2 * (self.first_step + step),
            (Some(step), None) => 2 * (self.first_step + step) + 1,
            (None, None) => unreachable!("a procedure has steps"),
        }
    }

    fn others(self, than: [Neighbour; 2]) -> impl Iterator<Item = Neighbour> {
        (0..self.steps).map(Some).chain([None]).filter(move |other| !than.contains(other))
    }
}

/// The cross-entropy of picking each step's true successor among all steps, and likewise its true predecessor. The
/// start and the end count as one more step. It is a mean in which each procedure counts the same.
pub fn successor_loss(logits: &Tensor, batch: &Batch, truths: &[Order]) -> Tensor {
    // Each choice lists the true logit first.
    let mut choices: Vec<Vec<usize>> = Vec::new();
    for (index, truth) in SuccessorIndex::of_each(batch).into_iter().zip(truths) {
        for (first, second) in truth.neighbours() {
            let others = || index.others([first, second]);
            choices.push([second].into_iter().chain(others()).map(|other| index.at(first, other)).collect());
            choices.push([first].into_iter().chain(others()).map(|other| index.at(other, second)).collect());
        }
    }
    let choices = Selection::new(choices, batch.device()).of(&logits.view([-1, 1]));
    let padded = choices.packing.mask_padding(choices.padded().transpose(1, 2));
    let of_the_true = padded.log_softmax(2, Kind::Float).select(2, 0).view(-1);
    let by_procedure = Packing::new(batch.steps.lengths().map(|steps| 2 * (steps + 1)), batch.device());
    -(of_the_true * by_procedure.shares()).sum(None)
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::input::{Collator, Step};

    #[test]
    fn every_logit_has_one_place_and_the_loss_is_the_cross_entropy_of_the_true_neighbours() {
        let batch = Collator::default().batch(vec![vec![Step::default(); 4], vec![Step::default(); 2]], Device::Cpu);
        let truths = [vec![2, 0, 3, 1], vec![1, 0]].map(|order| Order::new(order).unwrap());
        let each = SuccessorIndex::of_each(&batch);
        let of_own = |&index: &SuccessorIndex| {
            let firsts = index.others([Some(usize::MAX); 2]);
            firsts.flat_map(move |first| index.others([first; 2]).map(move |second| index.at(first, second)))
        };
        let mut all: Vec<usize> = each.iter().flat_map(of_own).collect();
        all.sort();
        assert_eq!(all, Vec::from_iter(0..26));

        let loss = |logits: &[f32]| successor_loss(&Tensor::from_slice(logits), &batch, &truths).double_value(&[]);
        let mut logits = [0.0; 26];
        assert!((loss(&logits) - (4f64.ln() + 2f64.ln()) / 2.0).abs() < 1e-6);
        for (index, truth) in each.iter().zip(&truths) {
            truth.neighbours().for_each(|(first, second)| logits[index.at(first, second)] = 30.0);
        }
        assert!(loss(&logits) < 1e-6);
    }
}
