//! The followers that `--devices` starts on this machine.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hvo_core::console::note;

use super::launch::Launch;

const INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it ends them. If one fails first, this process ends too, wherever it waits.
pub struct Children(Arc<Mutex<Vec<Child>>>);

impl Children {
    /// Each gets this process's command line, and torchrun's variables.
    pub fn start(leader: &Launch, threads: usize) -> Result<Self> {
        let children = Self(Arc::default());
        for number in 1..leader.seat.of {
            let mut command = Command::new(std::env::current_exe().context("cannot find hvo's own program")?);
            command.args(std::env::args_os().skip(1)).stdin(Stdio::null()).stdout(Stdio::null());
            let of = leader.seat.of;
            let numbers = [("RANK", number), ("LOCAL_RANK", number), ("WORLD_SIZE", of), ("LOCAL_WORLD_SIZE", of)];
            command.envs(numbers.map(|(name, value)| (name, value.to_string())));
            command.env("MASTER_ADDR", &leader.host).env("MASTER_PORT", leader.port.to_string());
            command.env("OMP_NUM_THREADS", threads.to_string()).env_remove("TORCHELASTIC_USE_AGENT_STORE");
            // Ctrl-C then reaches the leader alone, which stops the others at an update's end.
            let child = command.process_group(0).spawn().with_context(|| format!("cannot start process {number}"))?;
            lock(&children.0).push(child);
        }
        let watched = Arc::downgrade(&children.0);
        std::thread::spawn(move || {
            while watched.upgrade().inspect(|children| end_if_one_has_failed(&mut lock(children))).is_some() {
                std::thread::sleep(INTERVAL);
            }
        });
        Ok(children)
    }

    /// For a leader that has lost a process. How that ended is a better cause than the broken connection.
    pub fn await_their_failure(&self) {
        std::thread::sleep(20 * INTERVAL);
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        end(&mut lock(&self.0));
    }
}

fn lock(children: &Mutex<Vec<Child>>) -> MutexGuard<'_, Vec<Child>> {
    children.lock().unwrap_or_else(PoisonError::into_inner)
}

/// They write only to the cache, where a file is whole or absent.
fn end(children: &mut Vec<Child>) {
    for mut child in children.drain(..) {
        child.kill().and_then(|()| child.wait()).ok();
    }
}

fn end_if_one_has_failed(children: &mut Vec<Child>) {
    let failure = |(child, number): (&mut Child, usize)| {
        Some((number, child.try_wait().ok()??)).filter(|(_, end)| !end.success())
    };
    // One that was killed comes first, since the others then fail for the loss of it.
    let Some((number, status)) = children.iter_mut().zip(1..).filter_map(failure).min_by_key(|(_, end)| end.code())
    else {
        return;
    };
    note!(
        "error: process {number} of this run has ended ({status}). Run the same command to continue from the last checkpoint"
    );
    end(children);
    // The main thread may be anywhere in libtorch, whose destructors must not run under it.
    signal_hook::low_level::exit(1);
}
