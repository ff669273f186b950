//! The worker processes that `--devices` starts on this machine.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hvo_core::console::note;

use super::launch::LaunchEnv;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Dropping this kills the workers. If one of them fails first, this process exits too, even from a blocking call.
pub struct Workers(Arc<Mutex<Vec<Child>>>);

impl Workers {
    /// Each gets this process's command line, and torchrun's variables.
    pub fn start(rank_zero: &LaunchEnv, threads: usize) -> Result<Self> {
        let workers = Self(Arc::default());
        for rank in 1..rank_zero.rank_info.world_size {
            let mut command = Command::new(std::env::current_exe().context("cannot find hvo's own program")?);
            command.args(std::env::args_os().skip(1)).stdin(Stdio::null()).stdout(Stdio::null());
            let world_size = rank_zero.rank_info.world_size;
            let numbers =
                [("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", world_size), ("LOCAL_WORLD_SIZE", world_size)];
            command.envs(numbers.map(|(name, value)| (name, value.to_string())));
            command.env("MASTER_ADDR", &rank_zero.host).env("MASTER_PORT", rank_zero.port.to_string());
            command.env("OMP_NUM_THREADS", threads.to_string()).env_remove("TORCHELASTIC_USE_AGENT_STORE");
            // In its own process group a worker gets no Ctrl-C. Rank 0 gets it, and stops the others after an update.
            let child = command.process_group(0).spawn().with_context(|| format!("cannot start process {rank}"))?;
            lock(&workers.0).push(child);
        }
        let watched = Arc::downgrade(&workers.0);
        std::thread::spawn(move || {
            while watched.upgrade().inspect(|workers| end_if_one_has_failed(&mut lock(workers))).is_some() {
                std::thread::sleep(POLL_INTERVAL);
            }
        });
        Ok(workers)
    }

    /// Gives the watching thread time to report a dead worker, whose exit status says more than a broken connection.
    pub fn await_their_failure(&self) {
        std::thread::sleep(20 * POLL_INTERVAL);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        end(&mut lock(&self.0));
    }
}

fn lock(workers: &Mutex<Vec<Child>>) -> MutexGuard<'_, Vec<Child>> {
    workers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Killing is safe, because workers write only to the cache, and do so atomically.
fn end(workers: &mut Vec<Child>) {
    for mut child in workers.drain(..) {
        child.kill().and_then(|()| child.wait()).ok();
    }
}

fn end_if_one_has_failed(workers: &mut Vec<Child>) {
    let failure =
        |(child, rank): (&mut Child, usize)| Some((rank, child.try_wait().ok()??)).filter(|(_, end)| !end.success());
    // A killed worker is reported first, since its loss is what makes the others fail.
    let Some((rank, status)) = workers.iter_mut().zip(1..).filter_map(failure).min_by_key(|(_, end)| end.code()) else {
        return;
    };
    note!(
        "error: process {rank} of this run has ended ({status}). Run the same command to continue from the last checkpoint"
    );
    end(workers);
    // The main thread may be anywhere in libtorch, whose destructors must not run under it.
    signal_hook::low_level::exit(1);
}
