//! Threads that load the next batches while the device works, like the workers of a `DataLoader`.

use std::sync::mpsc;

use anyhow::Result;

use crate::compute::{catch_torch_panic, use_one_thread};

/// Each thread keeps this many results ready, like `prefetch_factor`.
const AHEAD: usize = 1;
const MAX_LOADERS: usize = 8;

/// Gives `consume` the result of `load` for each of `work`, in order. The threads end when it returns.
///
/// A failure of libtorch in a thread arrives as that item's error.
pub fn prefetch<Work: Sync, Loaded: Send, T>(
    work: &[Work],
    load: impl Fn(&Work) -> Result<Loaded> + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Result<Loaded>>) -> T,
) -> T {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let loaders = (cores / 2).clamp(1, MAX_LOADERS);
    std::thread::scope(|threads| {
        let start_lane = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(AHEAD);
            let mut results = work.iter().skip(first).step_by(loaders).map(|item| catch_torch_panic(|| load(item)));
            threads.spawn(move || {
                use_one_thread();
                results.all(|result| sender.send(result).is_ok())
            });
            receiver
        };
        let lanes: Vec<_> = (0..loaders).map(start_lane).collect();
        // A channel closes early only if its thread has panicked, and the scope then propagates the panic.
        consume(&mut (0..work.len()).map_while(|number| lanes[number % loaders].recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use tch::Tensor;

    use super::*;

    #[test]
    fn results_come_in_order_and_a_failure_of_libtorch_keeps_its_message() {
        let load = |&rows: &i64| Ok(Tensor::from_slice(&[0; 6]).view([rows, -1]).size()[1]);
        let results: Vec<_> = prefetch(&[1, 2, 4, 6], load, |loaded| loaded.collect());
        let results: Vec<_> = results.into_iter().map(|one| one.map_err(|error| error.to_string())).collect();
        let failure = "libtorch failed: shape '[4, -1]' is invalid for input of size 6";
        assert_eq!(results, [Ok(6), Ok(3), Err(failure.into()), Ok(1)]);
    }
}
