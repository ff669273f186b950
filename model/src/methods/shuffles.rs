//! A model that reads the steps as one paragraph answers a little differently for each way of showing them. Asking it
//! under several shuffles evens that out.

use std::num::NonZeroUsize;

use super::{Method, NextSteps, Step};
use crate::ordering::{Prediction, Shuffle, pointer_search};
use crate::random::Rng;

/// Searches under the mean of the log-probabilities. The first shuffle is the steps as they are shown, and the others
/// are drawn from it alone. A method without [`Method::next_steps`] is asked once.
pub fn predict_under_shuffles(method: &dyn Method, steps: &[Step], shuffles: NonZeroUsize, beam: usize) -> Prediction {
    let _guard = tch::no_grad_guard();
    let Some(as_shown) = (shuffles.get() > 1).then(|| method.next_steps(steps)).flatten() else {
        return method.predict(steps);
    };
    let (count, mut rng) = (steps.len(), Rng::keyed(0, "shuffles"));
    let reshuffled = |_| -> Option<(NextSteps, Vec<usize>)> {
        let shuffle = Shuffle::random(count, &mut rng);
        Some((method.next_steps(&shuffle.apply(steps.to_vec()))?, shuffle.truth(&[]).order.positions().to_vec()))
    };
    let others: Vec<_> = (1..shuffles.get()).filter_map(reshuffled).collect();
    pointer_search(count, beam, |prefixes| {
        let mut sums = as_shown(prefixes);
        for (next_steps, moved_to) in &others {
            let moved = |prefix: &Vec<usize>| prefix.iter().map(|&step| moved_to[step]).collect();
            let scores = next_steps(&prefixes.iter().map(moved).collect::<Vec<_>>());
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum += scores[at - at % count + moved_to[at % count]];
            }
        }
        sums.into_iter().map(|sum| sum / shuffles.get() as f64).collect()
    })
}
