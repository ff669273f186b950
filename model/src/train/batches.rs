//! Which procedures meet in each batch of an epoch, and how each is shuffled. All of it follows from the seed and the
//! epoch, so a resumed run needs no saved generator.

use anyhow::Result;

use super::Examples;
use crate::methods::{Example, Method};
use crate::ordering::Shuffle;
use crate::random::Rng;

/// Procedure numbers in a fresh order, cut into batches that each fill `size`; the last may fall short.
pub fn plan(examples: &dyn Examples, method: &dyn Method, size: usize, seed: u64, epoch: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..examples.count()).collect();
    Rng::keyed(seed, &format!("epoch/{epoch}")).shuffle(&mut order);
    let mut filled = 0;
    let fills_the_batch = |&procedure: &usize| {
        filled += method.batch_share(examples.step_count(procedure));
        let is_full = filled >= size;
        filled *= usize::from(!is_full);
        is_full
    };
    order.split_inclusive(fills_the_batch).map(<[usize]>::to_vec).collect()
}

pub fn load(examples: &dyn Examples, batch: &[usize], seed: u64, epoch: usize) -> Result<Vec<Example>> {
    let example = |&procedure: &usize| {
        let steps = examples.load(procedure)?;
        let shuffle = Shuffle::random(steps.len(), &mut Rng::keyed(seed, &format!("epoch/{epoch}/{procedure}")));
        Ok(Example { steps: shuffle.apply(steps), truth: shuffle.truth(&[]).order })
    };
    batch.iter().map(example).collect()
}
