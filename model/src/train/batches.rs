//! The batch sampler, and the shuffling of each procedure's steps. Both depend only on the seed and the epoch, so a
//! resumed run needs no saved generator.

use anyhow::Result;

use super::{Examples, LengthIndex};
use crate::input::{DropoutSeed, Example, Step};
use crate::methods::Method;
use crate::ordering::{PairOdds, Shuffle};
use crate::random::Rng;

/// Lengths are sorted within runs of this many batches, so that a batch's members still change from epoch to epoch.
const POOL: usize = 8;

/// A procedure, or one of its pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SampleId {
    pub procedure: usize,
    pub pair: Option<[usize; 2]>,
}

impl SampleId {
    pub fn steps(&self, index: &LengthIndex) -> usize {
        self.pair.map_or(index.sizes[self.procedure].steps, |pair| pair.len())
    }
}

/// Returns the batches of one epoch. All but one are filled to `size`.
pub fn plan(index: &LengthIndex, method: &dyn Method, size: usize, seed: u64, epoch: usize) -> Vec<Vec<SampleId>> {
    let mut rng = Rng::keyed(seed, &format!("epoch/{epoch}"));
    let mut samples: Vec<SampleId> =
        (0..index.sizes.len()).flat_map(|procedure| samples_of(index, method, procedure)).collect();
    rng.shuffle(&mut samples);

    let weight_of = |sample: &SampleId| method.batch_weight(sample.steps(index));
    let mut pools = chunk_by_weight(samples, POOL * size, weight_of);
    // Single pairs are not sorted, because that would bring a procedure's pairs together again.
    if method.shuffled_pairs().is_none() {
        for pool in &mut pools {
            pool.sort_by_key(|sample| index.sizes[sample.procedure].longest_sequence);
        }
    }
    let mut batches = chunk_by_weight(pools.concat(), size, weight_of);
    rng.shuffle(&mut batches);
    batches
}

fn samples_of(index: &LengthIndex, method: &dyn Method, procedure: usize) -> Vec<SampleId> {
    let Some(scope) = method.shuffled_pairs() else { return vec![SampleId { procedure, pair: None }] };
    let pairs = PairOdds::pairs(index.sizes[procedure].steps).filter(|&(a, b)| scope.includes(a, b));
    pairs.map(|pair| SampleId { procedure, pair: Some(pair.into()) }).collect()
}

fn chunk_by_weight(samples: Vec<SampleId>, size: usize, weight_of: impl Fn(&SampleId) -> usize) -> Vec<Vec<SampleId>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut filled = 0;
    for sample in samples {
        batch.push(sample);
        filled += weight_of(&sample);
        if filled >= size {
            batches.push(std::mem::take(&mut batch));
            filled = 0;
        }
    }
    if !batch.is_empty() {
        batches.push(batch);
    }
    batches
}

/// Loads and shuffles each sample.
///
/// Keeps the first `window` steps after shuffling, which are a random sample. If several orders are valid, each epoch
/// draws one as the target, so that none is learned as a mistake.
pub fn load(
    examples: &dyn Examples,
    batch: &[SampleId],
    window: usize,
    seed: u64,
    epoch: usize,
) -> Result<Vec<Example>> {
    let example = |&SampleId { procedure, pair }: &SampleId| {
        let (steps, key) = match pair {
            Some([a, b]) => (examples.load_pair(procedure, [a, b])?, format!("epoch/{epoch}/{procedure}/{a}/{b}")),
            None => (examples.load(procedure)?, format!("epoch/{epoch}/{procedure}")),
        };
        let mut rng = Rng::keyed(seed, &key);
        let shuffle = Shuffle::random(steps.len(), &mut rng);
        let written = examples.truth(procedure).map(|truth| pair.iter().fold(truth, |truth, pair| truth.among(pair)));
        let target = shuffle.truth(written).draw(&mut rng);
        let seeded = |step| Step { seed: DropoutSeed(rng.next_u64()), ..step };
        let steps = shuffle.apply(steps).into_iter().take(window).map(seeded).collect();
        Ok(Example { steps, truth: target.among_first(window) })
    };
    batch.iter().map(example).collect()
}
