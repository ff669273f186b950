//! What meets in each batch of an epoch, and how each procedure is shuffled. All of it follows from the seed and the
//! epoch, so a resumed run needs no saved generator.

use std::sync::mpsc;
use std::thread::Scope;

use anyhow::Result;

use super::{Examples, Survey};
use crate::methods::{Example, Method};
use crate::ordering::{PairOdds, Shuffle};
use crate::random::Rng;

/// Lengths are sorted within runs of this many batches, so that a batch's members still change from epoch to epoch.
const POOL: usize = 8;
/// Updates that each loading thread keeps ready.
const AHEAD: usize = 2;
const MAX_LOADERS: usize = 8;

/// A procedure, or one of its pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub procedure: usize,
    pub pair: Option<[usize; 2]>,
}

pub type Batch = Vec<Unit>;

/// The batches of one epoch. Each fills `size`, but for one that may fall short.
pub fn plan(survey: &Survey, method: &dyn Method, size: usize, seed: u64, epoch: usize) -> Vec<Batch> {
    let (sizes, mut rng) = (&survey.sizes, Rng::keyed(seed, &format!("epoch/{epoch}")));
    let pairs_of = |procedure: usize| match method.lone_pairs() {
        Some(scope) => PairOdds::pairs(sizes[procedure].steps)
            .filter(|&(a, b)| scope.includes(a, b))
            .map(|pair| Some(pair.into()))
            .collect(),
        None => vec![None],
    };
    let mut units: Vec<Unit> = (0..sizes.len())
        .flat_map(|procedure| pairs_of(procedure).into_iter().map(move |pair| Unit { procedure, pair }))
        .collect();
    rng.shuffle(&mut units);

    let cut = |units: &[Unit], size: usize| -> Vec<Batch> {
        let mut filled = 0;
        let fills_it = |unit: &Unit| {
            filled += method.batch_share(unit.pair.map_or(sizes[unit.procedure].steps, |pair| pair.len()));
            let is_full = filled >= size;
            filled *= usize::from(!is_full);
            is_full
        };
        units.split_inclusive(fills_it).map(<[Unit]>::to_vec).collect()
    };
    // Lone pairs are left as they fell: sorting would bring a procedure's own together again.
    let mut pools = cut(&units, POOL * size);
    for pool in pools.iter_mut().filter(|_| method.lone_pairs().is_none()) {
        pool.sort_by_key(|unit| sizes[unit.procedure].longest_sequence);
    }
    let mut batches = cut(&pools.concat(), size);
    rng.shuffle(&mut batches);
    batches
}

/// Only the first `window` steps that a procedure shows are kept, which are as good as any drawn by lot.
pub fn load(examples: &dyn Examples, batch: &[Unit], window: usize, seed: u64, epoch: usize) -> Result<Vec<Example>> {
    let example = |&Unit { procedure, pair }: &Unit| {
        let steps = pair.map_or_else(|| examples.load(procedure), |pair| examples.load_pair(procedure, pair))?;
        let pair = pair.map(|[a, b]| format!("/{a}/{b}")).unwrap_or_default();
        let shuffle = Shuffle::random(steps.len(), &mut Rng::keyed(seed, &format!("epoch/{epoch}/{procedure}{pair}")));
        let steps = shuffle.apply(steps).into_iter().take(window).collect();
        Ok(Example { steps, truth: shuffle.truth(&[]).order.among_first(window) })
    };
    batch.iter().map(example).collect()
}

/// Gives `load` of each of `work` in order, while threads that take turns load what comes next.
pub fn load_ahead<'scope, 'data, W: Sync, T: Send + 'scope>(
    threads: &'scope Scope<'scope, 'data>,
    work: &'data [W],
    load: &'data (dyn Fn(&W) -> T + Sync),
) -> impl Iterator<Item = T> + use<'scope, 'data, W, T> {
    let loaders = std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MAX_LOADERS);
    let start = |first| {
        let (sender, loaded) = mpsc::sync_channel(AHEAD);
        threads.spawn(move || work.iter().skip(first).step_by(loaders).all(|one| sender.send(load(one)).is_ok()));
        loaded
    };
    let lanes: Vec<_> = (0..loaders).map(start).collect();
    (0..work.len()).map_while(move |number| lanes[number % loaders].recv().ok())
}
