//! A pool of worker processes, which hands out tasks and survives a worker that hangs or dies.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hvo_core::console::Progress;
use serde::Serialize;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

use super::MediaError;
use super::worker::{Reply, Task};

const WORKER: &str = "hvo-worker";
/// The status with which a Rust program ends after a panic.
const PANICKED: i32 = 101;

/// A worker takes a tenth of a second to load FFmpeg, so one stays for the next run. It ends when this process does.
static IDLE: Mutex<Option<Worker>> = Mutex::new(None);

pub trait Work: Sized + Send {
    type Reply: Serialize + DeserializeOwned + Send;

    /// Runs in the worker.
    fn perform(&self) -> Result<Self::Reply, MediaError>;

    fn task(&self) -> Task;

    /// The number of clips or images in it. The timeout is multiplied by this.
    fn size(&self) -> usize {
        1
    }

    /// Splits the work into pieces of size 1, so that a retry can tell which piece is at fault.
    fn split(self) -> Vec<Self> {
        vec![self]
    }
}

/// A piece of work with its reply, or with the reason that its file is rejected.
type Finished<W> = (W, Result<<W as Work>::Reply, String>);

/// Runs the work, and returns the results in any order. `timeout` is in seconds for each unit of [`Work::size`].
pub fn run<W: Work>(work: Vec<W>, workers: usize, timeout: u32, progress: &Progress) -> Result<Vec<Finished<W>>> {
    let start_worker =
        || Ok(Command::new(std::env::current_exe().context("cannot find hvo's own program")?.with_file_name(WORKER)));
    Pool { command: &start_worker, idle: &IDLE, timeout: Duration::from_secs(timeout.into()), progress }
        .run(work, workers)
}

struct Pool<'a> {
    command: &'a (dyn Fn() -> Result<Command> + Sync),
    idle: &'a Mutex<Option<Worker>>,
    timeout: Duration,
    progress: &'a Progress,
}

/// The result of sending one piece of work to a worker.
enum Attempt<T> {
    /// The worker replied with a result, or with the reason that the file is rejected.
    Replied(Result<T, String>),
    /// The worker hung or crashed, which a bad file can cause.
    DecoderFailed(String),
    /// The worker ran out of memory, or was killed from outside.
    MachineFailed(String),
}

impl Pool<'_> {
    fn run<W: Work>(&self, work: Vec<W>, workers: usize) -> Result<Vec<Finished<W>>> {
        let workers = workers.min(work.len());
        let queue = Mutex::new(work.into_iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = || {
            let mut worker = self.take_idle();
            let mut finished = Vec::new();
            let mut lost = Vec::new();
            while let Some(work) = next() {
                // A fatal error empties the queue, which stops the other threads too.
                match self.attempt(&mut worker, &work).inspect_err(|_| while next().is_some() {})? {
                    Attempt::Replied(result) => finished.push((work, result)),
                    Attempt::DecoderFailed(_) | Attempt::MachineFailed(_) => lost.push(work),
                }
            }
            self.keep_idle(worker);
            anyhow::Ok((finished, lost))
        };
        let drained: Vec<_> = std::thread::scope(|threads| {
            let threads: Vec<_> = (0..workers).map(|_| threads.spawn(drain)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let (finished, lost): (Vec<_>, Vec<_>) = drained.into_iter().collect::<Result<_>>()?;
        let mut finished: Vec<_> = finished.into_iter().flatten().collect();

        // Retries run one at a time, so that a clip is not blamed for the time or memory that others used.
        let mut worker = None;
        for work in lost.into_iter().flatten().flat_map(W::split) {
            match self.attempt(&mut worker, &work)? {
                Attempt::Replied(result) => finished.push((work, result)),
                Attempt::DecoderFailed(reason) => finished.push((work, Err(reason))),
                Attempt::MachineFailed(cause) => {
                    bail!("a media worker ended twice: {cause}. Free some memory or disk, and run this again")
                }
            }
        }
        Ok(finished)
    }

    fn take_idle(&self) -> Option<Worker> {
        self.idle.lock().ok()?.take()
    }

    fn keep_idle(&self, worker: Option<Worker>) {
        if let (Some(worker), Ok(mut idle)) = (worker, self.idle.lock()) {
            *idle = Some(worker);
        }
    }

    /// Starts a worker if `slot` is empty, and leaves it empty if the worker fails. An error ends the whole run.
    fn attempt<W: Work>(&self, slot: &mut Option<Worker>, work: &W) -> Result<Attempt<W::Reply>> {
        let mut worker = slot.take().map_or_else(|| Worker::start((self.command)()?), Ok)?;
        let line = match worker.ask(&serde_json::to_string(&work.task())?, self.timeout * work.size() as u32) {
            Ok(line) => line,
            Err(failure) => return Ok(failure),
        };
        *slot = Some(worker);
        self.progress.advance(work.size());
        match serde_json::from_str(&line).context("a media worker's reply cannot be read")? {
            Reply::Done(reply) => Ok(Attempt::Replied(Ok(reply))),
            Reply::Unreadable(reason) => Ok(Attempt::Replied(Err(reason))),
            Reply::Fatal(cause) => bail!(cause),
        }
    }
}

struct Worker {
    process: Child,
    tasks: ChildStdin,
    replies: Receiver<String>,
    /// The worker's stderr, which is read only if it dies.
    log: std::fs::File,
}

impl Worker {
    fn start(mut command: Command) -> Result<Self> {
        let log = tempfile::tempfile().context("cannot create a temporary file")?;
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut process =
            command.spawn().with_context(|| format!("cannot start {WORKER}, which must lie beside hvo"))?;
        let (tasks, output) = process.stdin.take().zip(process.stdout.take()).context("the worker has no pipes")?;
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { process, tasks, replies, log })
    }

    fn ask<T>(&mut self, task: &str, timeout: Duration) -> Result<String, Attempt<T>> {
        // If the write fails the worker is dead, and the read below reports that.
        self.tasks.write_all(format!("{task}\n").as_bytes()).ok();
        self.replies.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => Attempt::DecoderFailed(format!(
                "decoding took over the limit of {} s (media.timeout)",
                timeout.as_secs()
            )),
            RecvTimeoutError::Disconnected => self.cause_of_death(),
        })
    }

    fn cause_of_death<T>(&mut self) -> Attempt<T> {
        let status = self.process.wait().unwrap_or_default();
        let mut log = String::new();
        self.log.rewind().and_then(|()| self.log.read_to_string(&mut log)).ok();
        let crashed = matches!(status.signal(), Some(SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGABRT))
            || status.code() == Some(PANICKED);
        if log.contains("memory allocation of") {
            Attempt::MachineFailed("it ran out of memory".into())
        } else if crashed {
            Attempt::DecoderFailed(format!("the decoder crashed ({status})"))
        } else {
            Attempt::MachineFailed(format!("{status} {}", log.trim()).trim_end().into())
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FrameExport, FrameFormat, SamplingRule, ShortSide, Span};

    /// Runs a shell script as the worker. It acts on each task's `count`, and `$1` is a scratch file.
    fn run_counts(counts: &[usize]) -> Result<Vec<(usize, Result<(), String>)>> {
        const SCRIPT: &str = r#"while read -r task; do case "$task" in
            *'"count":1,'*) echo '{"Done":[]}' ;;
            *'"count":2,'*) kill -SEGV $$ ;;
            *'"count":3,'*) read -r never ;;
            *'"count":4,'*) if [ -e "$1" ]; then echo '{"Done":[]}'; else : > "$1"; kill -KILL $$; fi ;;
            *'"count":5,'*) kill -KILL $$ ;;
            *'"count":6,'*) echo 'memory allocation of 64 bytes failed' >&2; kill -ABRT $$ ;;
            *) echo '{"Fatal":"No space left on device"}' ;;
        esac; done"#;
        let scratch = tempfile::tempdir()?;
        let command = || {
            let mut shell = Command::new("sh");
            shell.args(["-c", SCRIPT, "worker"]).arg(scratch.path().join("tried")).current_dir(&scratch);
            Ok(shell)
        };
        let export = |&count| FrameExport {
            video: "v".into(),
            folder: "f".into(),
            span: Span::default(),
            count,
            rule: SamplingRule::Middles,
            short_side: ShortSide::Native,
            format: FrameFormat::Raw,
            quality: 90,
        };
        let pool = Pool {
            command: &command,
            idle: &Mutex::default(),
            timeout: Duration::from_secs(2),
            progress: &Progress::new("test", 0),
        };
        let finished = pool.run(counts.iter().map(export).collect(), 2)?;
        let mut results: Vec<_> = finished.into_iter().map(|(work, result)| (work.count, result.map(drop))).collect();
        results.sort();
        Ok(results)
    }

    #[test]
    fn a_crash_or_a_hang_costs_one_clip_and_a_passing_death_costs_none() {
        let results = run_counts(&[2, 1, 3, 4, 1]).unwrap();
        assert_eq!([&results[0], &results[1], &results[4]], [&(1, Ok(())), &(1, Ok(())), &(4, Ok(()))]);
        assert!(results[2].1.as_ref().unwrap_err().starts_with("the decoder crashed"));
        assert!(results[3].1.as_ref().unwrap_err().starts_with("decoding took over the limit"));
    }

    #[test]
    fn lack_of_memory_or_disk_is_never_a_rejection() {
        for (count, cause) in [(5, "SIGKILL"), (6, "ran out of memory"), (7, "No space left")] {
            assert!(run_counts(&[1, count]).unwrap_err().to_string().contains(cause));
        }
    }
}
