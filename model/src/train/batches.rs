//! What meets in each batch of an epoch, and how each procedure is shuffled. All of it follows from the seed and the
//! epoch, so a resumed run needs no saved generator.

use anyhow::Result;

use super::{Examples, Survey};
use crate::input::{Example, Name, Step};
use crate::methods::Method;
use crate::ordering::{PairOdds, Shuffle};
use crate::random::Rng;

/// Lengths are sorted within runs of this many batches, so that a batch's members still change from epoch to epoch.
const POOL: usize = 8;

/// A procedure, or one of its pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub procedure: usize,
    pub pair: Option<[usize; 2]>,
}

impl Unit {
    pub fn steps(&self, survey: &Survey) -> usize {
        self.pair.map_or(survey.footprints[self.procedure].steps, |pair| pair.len())
    }
}

/// The batches of one epoch. Each fills `size`, but for one that may fall short.
pub fn plan(survey: &Survey, method: &dyn Method, size: usize, seed: u64, epoch: usize) -> Vec<Vec<Unit>> {
    let mut rng = Rng::keyed(seed, &format!("epoch/{epoch}"));
    let mut units: Vec<Unit> =
        (0..survey.footprints.len()).flat_map(|procedure| units_of(survey, method, procedure)).collect();
    rng.shuffle(&mut units);

    let share_of = |unit: &Unit| method.batch_share(unit.steps(survey));
    let mut pools = cut(units, POOL * size, share_of);
    // Lone pairs are left as they fell: sorting would bring a procedure's own together again.
    if method.lone_pairs().is_none() {
        for pool in &mut pools {
            pool.sort_by_key(|unit| survey.footprints[unit.procedure].longest_sequence);
        }
    }
    let mut batches = cut(pools.concat(), size, share_of);
    rng.shuffle(&mut batches);
    batches
}

fn units_of(survey: &Survey, method: &dyn Method, procedure: usize) -> Vec<Unit> {
    let Some(scope) = method.lone_pairs() else { return vec![Unit { procedure, pair: None }] };
    let pairs = PairOdds::pairs(survey.footprints[procedure].steps).filter(|&(a, b)| scope.includes(a, b));
    pairs.map(|pair| Unit { procedure, pair: Some(pair.into()) }).collect()
}

fn cut(units: Vec<Unit>, size: usize, share_of: impl Fn(&Unit) -> usize) -> Vec<Vec<Unit>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut filled = 0;
    for unit in units {
        batch.push(unit);
        filled += share_of(&unit);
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

/// Only the first `window` steps that a procedure shows are kept, which are as good as any drawn by lot. Where several
/// orders are valid, each epoch teaches one of them, so that none is learned as a mistake.
pub fn load(examples: &dyn Examples, batch: &[Unit], window: usize, seed: u64, epoch: usize) -> Result<Vec<Example>> {
    let example = |&Unit { procedure, pair }: &Unit| {
        let (steps, key) = match pair {
            Some([a, b]) => (examples.load_pair(procedure, [a, b])?, format!("epoch/{epoch}/{procedure}/{a}/{b}")),
            None => (examples.load(procedure)?, format!("epoch/{epoch}/{procedure}")),
        };
        let mut rng = Rng::keyed(seed, &key);
        let shuffle = Shuffle::random(steps.len(), &mut rng);
        let written = examples.truth(procedure).map(|truth| pair.iter().fold(truth, |truth, pair| truth.among(pair)));
        let taught = shuffle.truth(written).draw(&mut rng);
        let named = |step| Step { name: Name(rng.next_u64()), ..step };
        let steps = shuffle.apply(steps).into_iter().take(window).map(named).collect();
        Ok(Example { steps, truth: taught.among_first(window) })
    };
    batch.iter().map(example).collect()
}
