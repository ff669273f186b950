//! The training loop's callbacks, which show progress, log metrics and handle Ctrl-C.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use hvo_core::console::{Progress, note};
use hvo_model::train::{EpochReport, History, Observer, StepReport};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::logs::{LogEntry, Logs};

/// Ctrl-C and SIGTERM ask training to save and stop. A second one, or one after training, ends the process at once.
pub struct StopSignals(Arc<AtomicBool>);

impl StopSignals {
    /// Without updates to stop between, signals are not caught and end the process at once.
    pub fn catch_if(has_updates: bool) -> Result<Self> {
        let is_raised = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| has_updates) {
            signal_hook::flag::register_conditional_default(signal, is_raised.clone())?;
            signal_hook::flag::register(signal, is_raised.clone())?;
        }
        Ok(Self(is_raised))
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Reporter<'a> {
    /// This is `None` except on rank 0, which alone writes the logs.
    run: Option<&'a Path>,
    progress: Progress,
    validation: Option<Progress>,
    /// The logs are opened when training starts.
    logs: Option<Logs>,
    signals: StopSignals,
}

impl<'a> Reporter<'a> {
    pub fn new(run: Option<&'a Path>, signals: StopSignals) -> Self {
        Self { run, progress: Progress::new("training", 0), validation: None, logs: None, signals }
    }

    fn log(&mut self, entry: LogEntry) -> Result<()> {
        self.logs.as_mut().map_or(Ok(()), |logs| logs.append(entry))
    }
}

impl Observer for Reporter<'_> {
    fn started(&mut self, done: usize, total: usize, history: &History) -> Result<()> {
        if done > 0 {
            note!("Continuing from step {done} of {total}.");
        }
        self.progress.set_total(total);
        self.progress.resume_at(done);
        self.logs = self.run.map(|run| Logs::open(run, history)).transpose()?;
        Ok(())
    }

    fn updated(&mut self, point: Option<&StepReport>) -> Result<()> {
        self.progress.advance(1);
        let Some(point) = point else { return Ok(()) };
        self.progress.set_detail(format!("loss {:.3}", point.loss));
        self.log(LogEntry::Step(point))
    }

    fn ran_out_of_memory(&mut self) {
        note!("Memory ran out, so large batches are now split into micro-batches, which give the same update.");
    }

    fn validating(&mut self, more: usize, total: usize) {
        self.validation.get_or_insert_with(|| Progress::new("validating", total)).advance(more);
    }

    fn validated(&mut self, report: &EpochReport) -> Result<()> {
        self.validation = None;
        let tau = report.validation.all.mean.tau.map(|tau| format!(", validation tau {tau:.3}")).unwrap_or_default();
        if let Some(loss) = report.loss {
            note!("epoch {}: loss {loss:.3}{tau}", report.epoch);
        }
        self.log(LogEntry::Epoch(report))
    }

    fn wants_to_stop(&self) -> bool {
        self.signals.is_raised()
    }
}
