//! The process and its threads, as libtorch needs them.

use std::sync::Once;

use anyhow::Result;
use tch::Device;

use super::failure::{guarded, torch_failure};
use super::{shim, spinning};

/// Tunes the allocator, floating point and libtorch's threads. It also silences the panics that
/// [`guarded`] turns into errors.
pub fn prepare_process() {
    // One command may run others.
    static PREPARED: Once = Once::new();
    PREPARED.call_once(prepare);
}

fn prepare() {
    shim::tune_process();
    // A thread takes its number when it first asks, from the latest that any thread has set.
    thread_count();
    spinning::adapt_to_load();
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str().and_then(torch_failure).is_none() {
            print_panic(panic);
        }
    }));
}

/// The threads that libtorch uses on the CPU.
pub fn thread_count() -> usize {
    tch::get_num_threads().max(1) as usize
}

pub fn set_thread_count(threads: usize) {
    tch::set_num_threads(threads as i32);
}

/// Keeps libtorch's work on this thread to this thread. Those that have used libtorch before keep their teams.
pub fn work_alone() {
    tch::set_num_threads(1);
}

/// Runs `work` once on each core, each alone. Cores that never wait for one another are faster than a team, and give
/// the same result however many they are. `on_failure` should make the others end soon.
pub fn on_every_core(device: Device, work: impl Fn() -> Result<()> + Sync, on_failure: impl Fn() + Sync) -> Result<()> {
    // torchrun gives libtorch one thread, which says nothing about the cores that are free to feed a GPU.
    let cores = match device {
        Device::Cpu => thread_count(),
        _ => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let work_or_stop = || {
        work_alone();
        guarded(&work).inspect_err(|_| on_failure())
    };
    std::thread::scope(|threads| {
        let workers: Vec<_> = (0..cores).map(|_| threads.spawn(work_or_stop)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
