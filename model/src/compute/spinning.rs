//! Lets libtorch's threads spin on a quiet machine, and sleep on a busy one.
//!
//! Between two operations, OpenMP's threads spin for some milliseconds, which spares them being woken. Beside another
//! program that is ruinous, since the spinning takes the core that their straggler needs. `OMP_WAIT_POLICY=passive`
//! ends it, but slows a quiet machine, and is read before `main` starts.
//!
//! GNU's OpenMP has one rule that can be used while it runs: it all but stops spinning whenever it has more threads than
//! there are cores (see `GOMP_SPINCOUNT` in its manual). So while hvo's threads have to queue for a core, idle threads
//! are kept, whose only purpose is to be counted.
//!
//! conda-forge's libtorch has LLVM's OpenMP, which lacks that rule. It is told once to spin for 1 ms in the place of 200.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::shim;

const INTERVAL: Duration = Duration::from_millis(250);
/// The time in an interval that hvo's threads may queue, all together, on a machine that counts as quiet.
const QUIET: Duration = Duration::from_millis(40);

/// Does nothing if the user has chosen a policy, or the system does not tell how long threads queue.
pub fn adapt_to_load() {
    let is_chosen =
        ["OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"].iter().any(|name| std::env::var_os(name).is_some());
    if is_chosen || shim::shorten_spinning() || super::thread_count() == 1 {
        return;
    }
    thread::spawn(watch);
}

fn watch() {
    let mut idle_threads = None;
    let mut before = Duration::ZERO;
    while let Some(now) = time_queued() {
        // A thread that ends takes its time with it, which leaves this interval unknown.
        if let Some(queued) = now.checked_sub(before) {
            idle_threads = (queued > QUIET).then(|| idle_threads.take().unwrap_or_else(IdleThreads::start));
        }
        before = now;
        thread::sleep(INTERVAL);
    }
}

/// How long this process's threads have been ready to run without a core.
fn time_queued() -> Option<Duration> {
    let of_thread = |thread: std::fs::DirEntry| {
        let statistics = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
        statistics.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
    };
    std::fs::read_dir("/proc/self/task").ok()?.flatten().filter_map(of_thread).reduce(|sum, time| sum + time)
}

/// OpenMP keeps a thread's workers until that thread ends, which it does when this is dropped.
struct IdleThreads {
    _alive: mpsc::Sender<()>,
}

impl IdleThreads {
    fn start() -> Self {
        let (alive, dropped) = mpsc::channel();
        thread::spawn(move || {
            shim::oversubscribe_cores();
            dropped.recv().ok();
        });
        Self { _alive: alive }
    }
}
