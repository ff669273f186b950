//! The table of a pairs dataset: two keys and a label, as in the pairwise paper.

use hvo_core::ordering::PairOdds;
use hvo_core::random::Rng;
use hvo_core::settings::PairScope;

/// Two true positions in the order shown. The label is 0 if that order is right, and 1 if it is not.
pub struct Pair {
    pub first: usize,
    pub second: usize,
    pub label: u8,
}

/// Labels the pairs of one split so that its two labels never differ in number by more than one.
#[derive(Default)]
pub struct Labeller {
    pairs_so_far: usize,
}

impl Labeller {
    pub fn pairs(&mut self, steps: usize, scope: PairScope, rng: &mut Rng) -> Vec<Pair> {
        let mut pairs: Vec<(usize, usize)> = PairOdds::pairs(steps).filter(|&(a, b)| scope.includes(a, b)).collect();
        rng.shuffle(&mut pairs);
        let label = |(a, b)| {
            self.pairs_so_far += 1;
            match self.pairs_so_far % 2 {
                0 => Pair { first: a, second: b, label: 0 },
                _ => Pair { first: b, second: a, label: 1 },
            }
        };
        let mut pairs: Vec<Pair> = pairs.into_iter().map(label).collect();
        // Without a second shuffle, the labels would alternate down the rows.
        rng.shuffle(&mut pairs);
        pairs
    }
}
