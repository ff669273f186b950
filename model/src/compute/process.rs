//! The process and its threads, as libtorch needs them.

use std::sync::Once;

use anyhow::Result;
use tch::Device;

use super::failure::{catch_torch_panic, torch_failure};
use super::{shim, spinning};

/// Tunes the allocator, floating point and libtorch's threads. It also silences the panics that
/// [`catch_torch_panic`] turns into errors.
pub fn prepare_process() {
    // One command may run others.
    static PREPARED: Once = Once::new();
    PREPARED.call_once(prepare);
}

fn prepare() {
    shim::tune_process();
    // A thread fixes its thread count when it first asks, from the latest that any thread has set.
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

/// Turns off intra-op parallelism on this thread. Threads that have used libtorch before keep their thread count.
pub fn use_one_thread() {
    tch::set_num_threads(1);
}

/// Runs `work` once on each core, single-threaded. That is faster than intra-op parallelism, and the result does not
/// depend on the number of cores. `on_failure` should make the other workers end soon.
pub fn on_every_core(device: Device, work: impl Fn() -> Result<()> + Sync, on_failure: impl Fn() + Sync) -> Result<()> {
    // torchrun gives libtorch one thread, which says nothing about the cores that are free to feed a GPU.
    let cores = match device {
        Device::Cpu => thread_count(),
        _ => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let work_or_stop = || {
        use_one_thread();
        catch_torch_panic(&work).inspect_err(|_| on_failure())
    };
    std::thread::scope(|threads| {
        let workers: Vec<_> = (0..cores).map(|_| threads.spawn(work_or_stop)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[cfg(test)]
pub(super) mod tests {
    use tch::{Kind, Tensor};

    use super::*;
    use crate::compute::OutOfMemory;

    /// Runs the calling test again in a new process, and requires it to pass. In that process it returns false.
    pub fn has_run_in_own_process() -> bool {
        const ALONE: &str = "HVO_TEST_IS_ALONE";
        if std::env::var_os(ALONE).is_some() {
            return false;
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains(" 1 passed"), "{said}");
        true
    }

    #[test]
    fn tensors_are_aligned_and_one_larger_than_the_machine_is_refused() {
        if has_run_in_own_process() {
            return;
        }
        prepare_process();
        let of_bytes = |bytes: i64| catch_torch_panic(|| Ok(Tensor::empty([bytes], (Kind::Uint8, Device::Cpu))));
        for bytes in [0, 1, 100, 1 << 24] {
            assert!(of_bytes(bytes).unwrap().data_ptr().addr().is_multiple_of(64));
        }
        let OutOfMemory(cause) = of_bytes(1 << 45).unwrap_err().downcast().unwrap();
        assert!(cause.starts_with("the CPU is out of memory for a tensor"), "{cause}");
    }
}
