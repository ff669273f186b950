//! Training's link to the person who runs it: progress, the log of metrics, and Ctrl-C.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use hvo_model::train::{EpochReport, Observer};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console::{Progress, note};
use crate::files::{Durability, write_atomically};

/// Ctrl-C and SIGTERM ask training to save and stop. A second one, or one after training, ends the process at once.
pub struct StopSignals(Arc<AtomicBool>);

impl StopSignals {
    pub fn catch() -> Result<Self> {
        let is_raised = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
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

pub struct Reporter {
    progress: Progress,
    metrics: PathBuf,
    signals: StopSignals,
    smoothed_loss: Option<f64>,
}

impl Reporter {
    pub fn new(metrics: PathBuf, signals: StopSignals) -> Self {
        Self { progress: Progress::new("training", 0), metrics, signals, smoothed_loss: None }
    }
}

impl Observer for Reporter {
    fn started(&mut self, done: usize, total: usize) {
        if done > 0 {
            note!("Continuing from step {done} of {total}.");
        }
        self.progress.set_total(total);
        self.progress.resume_at(done);
    }

    fn updated(&mut self, loss: f64) {
        let smoothed = self.smoothed_loss.map_or(loss, |earlier| 0.9 * earlier + 0.1 * loss);
        self.smoothed_loss = Some(smoothed);
        self.progress.set_detail(format!("loss {smoothed:.3}"));
        self.progress.advance(1);
    }

    /// The whole file is written each time, so that an epoch that is repeated after a kill stands in it once.
    fn validated(&mut self, history: &[EpochReport]) -> Result<()> {
        if let Some(EpochReport { epoch, loss, validation, .. }) = history.last() {
            let tau = validation.all.mean.tau.map(|tau| format!(", validation tau {tau:.3}")).unwrap_or_default();
            note!("epoch {epoch}: loss {loss:.3}{tau}");
        }
        let lines: Vec<String> = history.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
        write_atomically(&self.metrics, (lines.join("\n") + "\n").as_bytes(), Durability::Synced)
    }

    fn wants_to_stop(&self) -> bool {
        self.signals.is_raised()
    }
}
