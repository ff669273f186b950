//! The one training loop, and scoring.

mod adamw;
mod batches;
mod checkpoint;

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use self::adamw::AdamW;
use self::checkpoint::Position;
use crate::layers::Pass;
use crate::methods::{Example, Method, Step, predict};
use crate::ordering::{Order, Outcome, Scores, Shuffle};
use crate::random::Rng;
use crate::settings::TrainSettings;
use crate::weights::{TensorFile, Weights};

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
const BATCHES_AHEAD: usize = 4;

/// The procedures of one split, numbered from 0.
pub trait Examples: Sync {
    fn count(&self) -> usize;
    fn id(&self, procedure: usize) -> &str;
    fn step_count(&self, procedure: usize) -> usize;
    /// Other valid orders, as true positions.
    fn alternatives(&self, procedure: usize) -> Vec<Order>;
    /// In true order.
    fn load(&self, procedure: usize) -> Result<Vec<Step>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochReport {
    /// From 1.
    pub epoch: usize,
    pub steps: usize,
    pub loss: f64,
    pub validation: Scores,
}

/// The epoch whose weights are kept: the last with the highest validation tau, and so the last if there is none.
pub fn best_epoch(history: &[EpochReport]) -> Option<&EpochReport> {
    let tau = |report: &EpochReport| report.validation.all.mean.tau;
    history.iter().reduce(|best, next| if tau(next) >= tau(best) { next } else { best })
}

pub trait Observer {
    /// `done` of `total` updates have been made already.
    fn started(&mut self, done: usize, total: usize);
    fn updated(&mut self, loss: f64);
    /// Given all finished epochs, after each one.
    fn validated(&mut self, history: &[EpochReport]) -> Result<()>;
    /// Asked after each update; training then saves and returns.
    fn wants_to_stop(&self) -> bool;
}

#[derive(Debug)]
pub enum Ending {
    Finished(Vec<EpochReport>),
    Stopped { steps: usize },
}

pub struct Training<'a> {
    pub method: &'a dyn Method,
    pub weights: &'a Weights,
    pub settings: &'a TrainSettings,
    pub seed: u64,
    pub train: &'a dyn Examples,
    pub validation: &'a dyn Examples,
    /// Training continues from this file if it exists.
    pub checkpoint: &'a Path,
    /// Receives the best epoch's weights.
    pub best: &'a Path,
}

impl Training<'_> {
    /// On a CPU with the same number of threads, a run that is stopped anywhere and continued ends with the same
    /// weights as an unbroken one.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<Ending> {
        ensure!(self.train.count() > 0, "there is nothing to train on");
        let mut optimizer = AdamW::new(self.weights);
        let mut at = match self.checkpoint.exists() {
            true => checkpoint::restore(self.checkpoint, self.state(&optimizer))?,
            false => Position::default(),
        };
        let total = self.total_steps();
        observer.started(at.steps, total);
        let mut saved = Instant::now();

        // A run stopped just after its last update has that epoch still to validate.
        while at.steps < total || at.batch > 0 {
            let (train, seed, epoch) = (self.train, self.seed, at.history.len());
            let plan = self.plan(epoch);
            let remaining = plan.iter().skip(at.batch).take(total - at.steps);
            let is_stopped = std::thread::scope(|threads| {
                let (sender, loaded) = mpsc::sync_channel(BATCHES_AHEAD);
                let mut batches = remaining.map(move |batch| batches::load(train, batch, seed, epoch));
                threads.spawn(move || batches.all(|batch| sender.send(batch).is_ok()));
                for batch in loaded {
                    let loss = self.update(&batch?, &mut optimizer, at.steps, total)?;
                    (at.steps, at.batch, at.loss_sum) = (at.steps + 1, at.batch + 1, at.loss_sum + loss);
                    observer.updated(loss);
                    let is_stopping = observer.wants_to_stop();
                    if is_stopping || saved.elapsed() > CHECKPOINT_INTERVAL {
                        checkpoint::save(self.checkpoint, self.state(&optimizer), &at)?;
                        saved = Instant::now();
                    }
                    if is_stopping {
                        return Ok(true);
                    }
                }
                anyhow::Ok(false)
            })?;
            if is_stopped {
                return Ok(Ending::Stopped { steps: at.steps });
            }
            self.finish_epoch(&mut at)?;
            observer.validated(&at.history)?;
            if at.steps < total {
                checkpoint::save(self.checkpoint, self.state(&optimizer), &at)?;
                saved = Instant::now();
            }
        }
        Ok(Ending::Finished(at.history))
    }

    fn plan(&self, epoch: usize) -> Vec<Vec<usize>> {
        batches::plan(self.train, self.method, self.settings.batch.get(), self.seed, epoch)
    }

    fn total_steps(&self) -> usize {
        let limit = self.settings.max_steps.map_or(usize::MAX, usize::from);
        let mut total = 0;
        for epoch in 0..self.settings.epochs.get() {
            total += self.plan(epoch).len();
            if total >= limit {
                return limit;
            }
        }
        total
    }

    fn state(&self, optimizer: &AdamW) -> Vec<(String, Tensor)> {
        self.weights.select(|_| true).into_iter().chain(optimizer.state()).collect()
    }

    /// One update, after `done` others. Returns the batch's loss.
    fn update(&self, batch: &[Example], optimizer: &mut AdamW, done: usize, total: usize) -> Result<f64> {
        let mut rng = Rng::keyed(self.seed, &format!("step/{done}"));
        if self.weights.device() != Device::Cpu {
            tch::manual_seed(rng.next_u64() as i64);
        }
        let loss = self.method.loss(batch, &Pass::train(rng));
        loss.backward();
        let (loss, norm) = (loss.double_value(&[]), optimizer.gradient_norm());
        ensure!(
            loss.is_finite() && norm.is_finite(),
            "training diverged at step {}: the loss is {loss} and the gradient's norm {norm}. \
             Start a new run with lower learning rates",
            done + 1
        );
        // Progress is taken at the middle of the update, so that neither the first nor the last has a rate of zero.
        optimizer.update(self.settings, done + 1, (done as f64 + 0.5) / total as f64, norm);
        self.method.after_update();
        Ok(loss)
    }

    fn finish_epoch(&self, at: &mut Position) -> Result<()> {
        let validation = Scores::of(&evaluate(self.method, self.validation, || {})?);
        let (epoch, loss) = (at.history.len() + 1, at.loss_sum / at.batch as f64);
        at.history.push(EpochReport { epoch, steps: at.steps, loss, validation });
        (at.batch, at.loss_sum) = (0, 0.0);
        if best_epoch(&at.history) == at.history.last() {
            TensorFile::write(self.best, &self.weights.model())?;
        }
        Ok(())
    }
}

/// Predicts every procedure under its scoring shuffle, calling `on_procedure` after each.
pub fn evaluate(method: &dyn Method, examples: &dyn Examples, mut on_procedure: impl FnMut()) -> Result<Vec<Outcome>> {
    let outcome = |procedure| {
        let steps = examples.load(procedure)?;
        let shuffle = Shuffle::for_scoring(examples.id(procedure), steps.len());
        let prediction = predict(method, &shuffle.apply(steps));
        on_procedure();
        Ok(Outcome { prediction, truth: shuffle.truth(&examples.alternatives(procedure)) })
    };
    (0..examples.count()).map(outcome).collect()
}

#[cfg(test)]
mod tests;
