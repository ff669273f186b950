//! A run's metrics, as JSON Lines and as TensorBoard's events.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use hvo_core::ordering::Metrics;
use hvo_model::train::{EpochReport, History, StepReport};
use serde::Serialize;

use super::tensorboard;

pub const METRICS: &str = "metrics.jsonl";

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum LogEntry<'a> {
    Step(&'a StepReport),
    Epoch(&'a EpochReport),
}

pub struct Logs {
    lines: File,
    events: File,
    /// When the run would have begun had it never been stopped, in Unix seconds.
    began: f64,
}

impl Logs {
    /// Rewrites both files from the checkpoint's history, so that updates repeated after a kill are logged once.
    pub fn open(run: &Path, history: &History) -> Result<Self> {
        let create =
            |name| File::create(run.join(name)).with_context(|| format!("cannot write {name} in {}", run.display()));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let began = now - history.curve.last().map_or(0.0, |point| point.seconds);
        let mut logs = Self { lines: create(METRICS)?, events: create(tensorboard::FILE)?, began };
        logs.events.write_all(&tensorboard::header(began))?;

        let points = history.curve.iter().map(|point| (point.steps, LogEntry::Step(point)));
        let mut entries: Vec<_> =
            points.chain(history.epochs.iter().map(|epoch| (epoch.steps, LogEntry::Epoch(epoch)))).collect();
        entries.sort_by_key(|&(steps, _)| steps);
        for (_, entry) in entries {
            logs.append(entry)?;
        }
        Ok(logs)
    }

    pub fn append(&mut self, entry: LogEntry) -> Result<()> {
        let (steps, seconds, scalars) = match entry {
            LogEntry::Step(&StepReport { steps, loss, gradient_norm, rate_factor, seconds }) => (
                steps,
                seconds,
                vec![("train/loss", loss), ("train/gradient_norm", gradient_norm), ("train/rate_factor", rate_factor)],
            ),
            LogEntry::Epoch(epoch) => {
                let Metrics { acc, pmr, tau, lcs } = epoch.validation.all.mean;
                let pairs = epoch.validation.pairs.as_ref().map(|pairs| pairs.all.value.accuracy);
                let tags = ["validation/acc", "validation/pmr", "validation/tau", "validation/lcs", "validation/pairs"];
                let scores =
                    tags.into_iter().zip([acc, pmr, tau, lcs, pairs]).filter_map(|(tag, score)| Some((tag, score?)));
                (epoch.steps, epoch.seconds, scores.chain(epoch.loss.map(|loss| ("train/epoch_loss", loss))).collect())
            }
        };
        let line = serde_json::to_string(&entry)? + "\n";
        let event = tensorboard::scalars(self.began + seconds, steps, &scalars);
        let written = self.lines.write_all(line.as_bytes()).and_then(|()| self.events.write_all(&event));
        written.context("cannot write the run's metrics")
    }
}

/// What the run has logged so far. A line that a trainer is still writing is left out.
pub fn read_history(run: &Path) -> History {
    let mut history = History::default();
    for line in std::fs::read_to_string(run.join(METRICS)).unwrap_or_default().lines() {
        history.curve.extend(serde_json::from_str::<StepReport>(line));
        history.epochs.extend(serde_json::from_str::<EpochReport>(line));
    }
    history
}
