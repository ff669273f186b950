//! The one training loop, and scoring.

mod adamw;
mod batches;
mod checkpoint;
mod examples;
mod history;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tch::{Device, Tensor};

use self::adamw::{AdamW, rate_factor};
use self::batches::Batch;
use self::checkpoint::Position;
pub use self::examples::{Cuts, Examples, Survey, evaluate};
pub use self::history::{EpochReport, History, StepReport};
use crate::device::has_fast_bf16;
use crate::layers::Pass;
use crate::methods::{Example, Method, predict};
use crate::ordering::{Alarm, Scores};
use crate::random::Rng;
use crate::settings::{Precision, TrainSettings};
use crate::shim::Autocast;
use crate::weights::{TensorFile, Weights};

/// Updates for each point of the loss curve.
const CURVE_INTERVAL: usize = 10;

pub trait Observer {
    /// `done` of `total` updates have been made already, with this history.
    fn started(&mut self, done: usize, total: usize, history: &History) -> Result<()>;
    /// After each update. Some add a point to the curve.
    fn updated(&mut self, loss: f64, point: Option<&StepReport>) -> Result<()>;
    fn validated(&mut self, report: &EpochReport) -> Result<()>;
    /// Asked after each update; training then saves and returns.
    fn wants_to_stop(&self) -> bool;
}

#[derive(Debug)]
pub enum Ending {
    Finished(History),
    Stopped { steps: usize },
}

pub struct Training<'a> {
    pub method: &'a dyn Method,
    pub weights: &'a Weights,
    pub settings: &'a TrainSettings,
    pub seed: u64,
    pub train: &'a dyn Examples,
    /// Of `train`.
    pub survey: &'a Survey,
    pub validation: &'a dyn Examples,
    /// Training continues from this file if it exists. It is written after each epoch, and at this interval.
    pub checkpoint: &'a Path,
    pub checkpoint_interval: Duration,
    /// Receives the best epoch's weights.
    pub best: &'a Path,
}

/// A run under way.
struct State {
    optimizer: AdamW,
    at: Position,
    /// Updates in the whole run.
    total: usize,
    saved: Instant,
}

impl Training<'_> {
    /// On a CPU with the same number of threads, a run that is stopped anywhere and continued ends with the same
    /// weights as an unbroken one.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<Ending> {
        ensure!(self.train.count() > 0, "there is nothing to train on");
        if self.weights.learned_count() == 0 {
            return self.solve(observer);
        }
        let optimizer = AdamW::new(self.weights);
        let at = match self.checkpoint.exists() {
            true => checkpoint::restore(self.checkpoint, self.tensors(&optimizer))?,
            false => Position::default(),
        };
        let mut state = State { optimizer, at, total: self.total_steps(), saved: Instant::now() };
        observer.started(state.at.steps, state.total, &state.at.history)?;
        loop {
            if !self.train_epoch(&mut state, observer)? {
                return Ok(Ending::Stopped { steps: state.at.steps });
            }
            observer.validated(self.validate(&mut state.at)?)?;
            if state.at.steps == state.total || state.at.history.has_stalled(self.settings.patience) {
                return Ok(Ending::Finished(state.at.history));
            }
            self.save(&mut state)?;
        }
    }

    /// A method without gradients has one epoch of no updates.
    fn solve(&self, observer: &mut dyn Observer) -> Result<Ending> {
        let (mut at, began) = (Position::default(), Instant::now());
        observer.started(0, 0, &at.history)?;
        self.method.solve(&mut (0..self.train.count()).map(|procedure| self.train.load(procedure)))?;
        at.seconds = began.elapsed().as_secs_f64();
        for batch in self.plan(0).concat() {
            let batch = batches::load(self.train, &batch, usize::MAX, self.seed, 0)?;
            at.in_epoch.add(self.method.loss(&batch, &Pass::eval()).double_value(&[]));
        }
        observer.validated(self.validate(&mut at)?)?;
        Ok(Ending::Finished(at.history))
    }

    pub fn uses_bf16(&self) -> bool {
        match self.settings.precision {
            Precision::Auto => has_fast_bf16(self.weights.device()),
            precision => precision == Precision::Bf16,
        }
    }

    /// The batches of each update of an epoch.
    fn plan(&self, epoch: usize) -> Vec<Vec<Batch>> {
        let batches = batches::plan(self.survey, self.method, self.settings.batch.get(), self.seed, epoch);
        batches.chunks(self.settings.accumulate.get()).map(<[Batch]>::to_vec).collect()
    }

    fn total_steps(&self) -> usize {
        let (limit, mut total) = (self.settings.max_steps.map_or(usize::MAX, usize::from), 0);
        for epoch in 0..self.settings.epochs.get() {
            total += self.plan(epoch).len();
            if total >= limit {
                return limit;
            }
        }
        total
    }

    /// Makes the updates that remain of this epoch. False if the observer stopped it.
    fn train_epoch(&self, state: &mut State, observer: &mut dyn Observer) -> Result<bool> {
        let (train, seed, epoch) = (self.train, self.seed, state.at.history.epochs.len());
        let plan = self.plan(epoch);
        let remaining = plan.get(state.at.in_epoch.count..).unwrap_or_default();
        let remaining = &remaining[..remaining.len().min(state.total.saturating_sub(state.at.steps))];
        let window = self.settings.window.map_or(usize::MAX, usize::from);
        let load = |update: &Vec<Batch>| -> Result<Vec<_>> {
            update.iter().map(|batch| batches::load(train, batch, window, seed, epoch)).collect()
        };
        std::thread::scope(|threads| {
            let mut asked = Instant::now();
            for batches in batches::load_ahead(threads, remaining, &load) {
                state.at.seconds_waiting += asked.elapsed().as_secs_f64();
                let epochs = epoch as f64 + state.at.in_epoch.count as f64 / plan.len() as f64;
                let (loss, gradient_norm) = self.find_gradients(&batches?, state, epochs)?;
                let point = self.update(state, loss, gradient_norm, asked);
                observer.updated(loss, point)?;
                let is_stopping = observer.wants_to_stop();
                if is_stopping || state.saved.elapsed() >= self.checkpoint_interval {
                    self.save(state)?;
                }
                if is_stopping {
                    return Ok(false);
                }
                asked = Instant::now();
            }
            Ok(true)
        })
    }

    /// Returns the loss and its gradient's norm. Each batch weighs by its size, as if they were one.
    fn find_gradients(&self, batches: &[Vec<Example>], state: &State, epochs: f64) -> Result<(f64, f64)> {
        let (device, mut rng) = (self.weights.device(), Rng::keyed(self.seed, &format!("step/{}", state.at.steps)));
        if device != Device::Cpu {
            tch::manual_seed(rng.next_u64() as i64);
        }
        let pass = Pass::train(rng, epochs, self.settings.attention_dropout);
        let size =
            |batch: &[Example]| batch.iter().map(|one| self.method.batch_share(one.steps.len()) as f64).sum::<f64>();
        let (whole, mut loss) = (batches.iter().map(|batch| size(batch)).sum::<f64>(), 0.0);
        for batch in batches {
            let autocast = self.uses_bf16().then(|| Autocast::bf16(device));
            let part = self.method.loss(batch, &pass) * (size(batch) / whole);
            drop(autocast);
            part.backward();
            loss += part.double_value(&[]);
        }
        let norm = state.optimizer.gradient_norm();
        ensure!(
            loss.is_finite() && norm.is_finite(),
            "training diverged at step {}: the loss is {loss} and the gradient's norm {norm}. \
             Start a new run with lower learning rates",
            state.at.steps + 1
        );
        Ok((loss, norm))
    }

    /// Applies the gradients, and returns the point that this adds to the curve, if any.
    fn update<'s>(
        &self,
        state: &'s mut State,
        loss: f64,
        gradient_norm: f64,
        began: Instant,
    ) -> Option<&'s StepReport> {
        let at = &mut state.at;
        // Progress is taken at the middle of the update, so that neither the first nor the last has a rate of zero.
        let progress = (at.steps as f64 + 0.5) / state.total as f64;
        at.steps += 1;
        state.optimizer.update(self.settings, at.steps, progress, gradient_norm);
        self.method.after_update();
        at.seconds += began.elapsed().as_secs_f64();
        at.in_epoch.add(loss);
        at.in_point.add(loss);
        (at.in_point.count == CURVE_INTERVAL || at.steps == state.total).then(|| {
            let (loss, rate_factor) = (at.in_point.take_mean(), rate_factor(self.settings, progress));
            &*at.history.curve.push_mut(StepReport {
                steps: at.steps,
                loss,
                gradient_norm,
                rate_factor,
                seconds: at.seconds,
            })
        })
    }

    fn validate<'p>(&self, at: &'p mut Position) -> Result<&'p EpochReport> {
        let outcomes = evaluate(self.validation, |steps| predict(self.method, steps))?;
        let report = EpochReport {
            epoch: at.history.epochs.len() + 1,
            steps: at.steps,
            loss: at.in_epoch.take_mean(),
            seconds: at.seconds,
            seconds_waiting: at.seconds_waiting,
            validation: Scores::of(&outcomes),
            alarm: Alarm::set_on(&outcomes),
        };
        let epoch = at.history.epochs.push_mut(report).epoch;
        if at.history.best().is_some_and(|best| best.epoch == epoch) {
            TensorFile::write(self.best, &self.weights.model())?;
        }
        Ok(&at.history.epochs[epoch - 1])
    }

    fn tensors(&self, optimizer: &AdamW) -> Vec<(String, Tensor)> {
        self.weights.select(|_| true).into_iter().chain(optimizer.state()).collect()
    }

    fn save(&self, state: &mut State) -> Result<()> {
        checkpoint::save(self.checkpoint, self.tensors(&state.optimizer), &state.at)?;
        state.saved = Instant::now();
        Ok(())
    }
}

#[cfg(test)]
mod tests;
