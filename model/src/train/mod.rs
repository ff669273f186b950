//! The training loop and scoring, which all methods share.

mod adamw;
mod batches;
pub mod checkpoint;
mod examples;
mod gradients;
mod history;
mod scoring;
mod trial;
mod update;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tch::Tensor;

use self::adamw::{AdamW, rate_factor};
use self::batches::SampleId;
use self::checkpoint::{Pending, TrainPosition, Writer};
pub use self::examples::{Examples, LengthIndex, Truncations};
use self::gradients::Loader;
pub use self::history::{EpochReport, History, StepReport};
pub use self::scoring::Scoring;
pub use self::trial::{Trial, try_all_reduce, try_training};
use crate::compute::{Compute, ProcessGroup, RankInfo, read};
use crate::input::prefetch;
use crate::layers::Pass;
use crate::methods::Method;
use crate::ordering::{CalibrationState, Scores};
use crate::settings::{Count, TrainSettings};
use crate::weights::Weights;

/// Updates for each point of the loss curve. The host reads the device only for a point or a checkpoint.
const CURVE_INTERVAL: usize = 10;

pub trait Observer {
    /// `done` of `total` updates have been made already, with this history.
    fn started(&mut self, done: usize, total: usize, history: &History) -> Result<()>;
    /// Called after each update, with the point that it adds to the loss curve, if any.
    fn updated(&mut self, point: Option<&StepReport>) -> Result<()>;
    /// Called the first time that a batch has to be split into micro-batches.
    fn ran_out_of_memory(&mut self);
    /// Validation has scored so many `more` of its `total` procedures.
    fn validating(&mut self, _more: usize, _total: usize) {}
    fn validated(&mut self, report: &EpochReport) -> Result<()>;
    /// Polled in each update. If any rank returns true, training saves after that update and returns.
    fn wants_to_stop(&self) -> bool;
}

#[derive(Debug)]
pub enum TrainOutcome {
    Finished(History),
    Stopped { steps: usize },
}

pub struct Training<'a> {
    /// The name of the method's table of settings, for messages.
    pub name: &'a str,
    pub method: &'a dyn Method,
    pub weights: &'a Weights,
    /// Every rank runs the same training, and only rank 0 writes files.
    pub group: &'a ProcessGroup,
    pub settings: &'a TrainSettings,
    pub seed: u64,
    pub train: &'a LengthIndex<'a>,
    pub validation: &'a LengthIndex<'a>,
    /// Training continues from this file if it exists. It is written after each epoch, and at this interval.
    pub checkpoint: &'a Path,
    pub checkpoint_interval: Duration,
    /// Receives the best epoch's weights.
    pub best: &'a Path,
}

struct State<'a> {
    compute: Compute,
    loader: &'a Loader<'a>,
    optimizer: AdamW,
    position: TrainPosition,
    /// The loss and gradient norm of each update that `position` lacks so far. They are still on the device.
    unread: Vec<Tensor>,
    /// Updates in the whole run.
    total: usize,
    saved: Instant,
    writer: Writer,
}

impl Training<'_> {
    /// On a CPU with the same number of threads, a run that is stopped anywhere and continued ends with the same
    /// weights as an unbroken one.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<TrainOutcome> {
        ensure!(self.train.examples.count() > 0 || !self.method.learns(), "there is nothing to train on");
        let examples = self.train.examples;
        let began = Instant::now();
        self.method.solve(&mut (0..examples.count()).map(|procedure| examples.load(procedure)))?;
        let start = TrainPosition { seconds: began.elapsed().as_secs_f64(), ..TrainPosition::default() };
        if self.weights.learned_count() == 0 {
            return self.without_updates(start, observer);
        }
        let optimizer = AdamW::new(self.weights);
        let position = if self.checkpoint.exists() {
            checkpoint::restore(self.checkpoint, self.tensors(&optimizer))?
        } else {
            start
        };
        ensure!(
            self.group.all_gather(&position.steps)?.iter().all(|&steps| steps == position.steps),
            "the processes have read different checkpoints: all must see the same {}",
            self.checkpoint.display()
        );
        let mut state = State {
            compute: self.compute(),
            loader: &self.loader(),
            optimizer,
            position,
            unread: Vec::new(),
            total: self.total_steps(),
            saved: Instant::now(),
            writer: Writer::default(),
        };
        observer.started(state.position.steps, state.total, &state.position.history)?;
        loop {
            if !self.train_epoch(&mut state, observer)? {
                state.writer.wait()?;
                return Ok(TrainOutcome::Stopped { steps: state.position.steps });
            }
            let best = self.validate(&mut state.position, observer)?;
            if state.position.steps == state.total || state.position.history.has_stalled(self.settings.patience) {
                state.writer.wait()?;
                return finish(state.position.history, best);
            }
            self.save(&mut state, best)?;
        }
    }

    /// A method without gradients has one epoch of no updates.
    fn without_updates(&self, mut position: TrainPosition, observer: &mut dyn Observer) -> Result<TrainOutcome> {
        observer.started(0, 0, &position.history)?;
        if self.method.learns() {
            let loader = Loader::new(
                self.train,
                self.method.collator(),
                self.weights.device(),
                RankInfo::SINGLE,
                self.seed,
                usize::MAX,
            );
            for batches in self.plan(0) {
                for train_batch in loader.load(&batches, 0)?.iter().flat_map(|local| &local.micro_batches) {
                    position.in_epoch.add(read(&self.method.loss(train_batch, &Pass::eval()))[0]);
                }
            }
        }
        let best = self.validate(&mut position, observer)?;
        finish(position.history, best)
    }

    pub fn compute(&self) -> Compute {
        Compute::for_training(self.weights.device(), self.settings.precision)
    }

    fn loader(&self) -> Loader<'_> {
        let window = self.settings.window.map_or(usize::MAX, Count::get);
        Loader::new(
            self.train,
            self.method.collator(),
            self.weights.device(),
            self.group.rank_info(),
            self.seed,
            window,
        )
    }

    /// The batches of each update of an epoch.
    fn plan(&self, epoch: usize) -> Vec<Vec<Vec<SampleId>>> {
        let batches = batches::plan(self.train, self.method, self.settings.batch.get(), self.seed, epoch);
        batches.chunks(self.settings.accumulate.get()).map(<[_]>::to_vec).collect()
    }

    fn total_steps(&self) -> usize {
        let limit = self.settings.max_steps.map_or(usize::MAX, Count::get);
        let mut total = 0;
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
        let epoch = state.position.history.epochs.len();
        let plan = self.plan(epoch);
        let first = state.position.in_epoch.count.min(plan.len());
        let end = plan.len().min(first + state.total.saturating_sub(state.position.steps));
        let loader = state.loader;
        let load = |batches: &Vec<Vec<SampleId>>| loader.load(batches, epoch);
        prefetch(&plan[first..end], load, |updates| {
            let mut began = Instant::now();
            for (number, update) in (first..end).zip(updates) {
                state.position.seconds_waiting += began.elapsed().as_secs_f64();
                let epochs = epoch as f64 + number as f64 / plan.len() as f64;
                let own_loss = self.compute_gradients(state, update, &plan[number], epochs, observer)?;
                let (loss, is_stopping) = self.sync_gradients(state, own_loss, observer.wants_to_stop())?;
                self.optimizer_step(state, loss);

                let is_saving = is_stopping || state.saved.elapsed() >= self.checkpoint_interval;
                let point = self.record_update(state, began, is_saving || number + 1 == end)?;
                observer.updated(point)?;
                if is_saving {
                    self.save(state, None)?;
                }
                if is_stopping {
                    return Ok(false);
                }
                began = Instant::now();
            }
            Ok(true)
        })
    }

    /// Nothing here synchronizes with the device.
    fn optimizer_step(&self, state: &mut State, loss: Tensor) {
        state.position.steps += 1;
        let norm = state.optimizer.step(self.settings, state.position.steps, state.progress());
        self.method.after_update();
        state.unread.push(Tensor::stack(&[loss, norm], 0));
    }

    /// Records the update that started at `began`, and returns the point that it adds to the curve, if any. Losses are
    /// read from the device only for a point, or if `flush_losses` is set.
    fn record_update<'s>(
        &self,
        state: &'s mut State,
        began: Instant,
        flush_losses: bool,
    ) -> Result<Option<&'s StepReport>> {
        let is_point =
            state.position.in_point.count + state.unread.len() == CURVE_INTERVAL || state.position.steps == state.total;
        let last_norm = (is_point || flush_losses).then(|| state.read_losses()).transpose()?;
        state.position.seconds += began.elapsed().as_secs_f64();
        let Some(gradient_norm) = last_norm.filter(|_| is_point) else { return Ok(None) };
        let point = StepReport {
            steps: state.position.steps,
            loss: state.position.in_point.take_mean(),
            gradient_norm,
            rate_factor: rate_factor(self.settings, state.position.steps, state.progress()),
            seconds: state.position.seconds,
        };
        Ok(Some(state.position.history.curve.push_mut(point)))
    }

    /// On rank 0, returns the weights to write if this epoch is the best so far.
    fn validate(&self, position: &mut TrainPosition, observer: &mut dyn Observer) -> Result<Option<Pending>> {
        let on_batch = |more| observer.validating(more, self.validation.examples.count());
        let scoring = Scoring::new(self.method, self.compute()).distributed(self.group);
        let mut outcomes = scoring.evaluate(self.validation, on_batch)?;
        let calibration_state = CalibrationState::fit(&outcomes);
        outcomes.iter_mut().for_each(|outcome| outcome.prediction.calibration = calibration_state.calibration);
        let report = EpochReport {
            epoch: position.history.epochs.len() + 1,
            steps: position.steps,
            loss: self.method.learns().then(|| position.in_epoch.take_mean()),
            seconds: position.seconds,
            seconds_waiting: position.seconds_waiting,
            validation: Scores::of(&outcomes),
            calibration_state,
        };
        let epoch = position.history.epochs.push_mut(report).epoch;
        observer.validated(&position.history.epochs[epoch - 1])?;
        let is_best = position.history.best().is_some_and(|best| best.epoch == epoch);
        Ok((is_best && self.group.rank_info().is_rank_zero()).then(|| (self.best.to_owned(), self.weights.model())))
    }

    fn tensors(&self, optimizer: &AdamW) -> Vec<(String, Tensor)> {
        self.weights.select(|_| true).into_iter().chain(optimizer.state()).collect()
    }

    /// The `best` weights are written first, so that no checkpoint names an epoch whose weights are missing.
    fn save(&self, state: &mut State, best: Option<Pending>) -> Result<()> {
        if self.group.rank_info().is_rank_zero() {
            let tensors = checkpoint::with_position(self.tensors(&state.optimizer), &state.position)?;
            let files = best.into_iter().chain([(self.checkpoint.to_owned(), tensors)]).collect();
            state.writer.write(files, self.weights.device())?;
        }
        state.saved = Instant::now();
        Ok(())
    }
}

fn finish(history: History, best: Option<Pending>) -> Result<TrainOutcome> {
    if let Some((path, weights)) = best {
        checkpoint::write_checked(&path, &weights)?;
    }
    Ok(TrainOutcome::Finished(history))
}

impl State<'_> {
    /// The fraction of training that is done at the middle of the latest update, so that neither the first nor the last
    /// has a learning rate of zero.
    fn progress(&self) -> f64 {
        (self.position.steps as f64 - 0.5) / self.total as f64
    }

    /// Waits for the device, and returns the latest gradient's norm. Every checkpoint follows this, so none holds the
    /// weights of a run that has diverged.
    fn read_losses(&mut self) -> Result<f64> {
        let first_step = self.position.steps + 1 - self.unread.len();
        let values = read(&Tensor::stack(&std::mem::take(&mut self.unread), 0));
        for (&[loss, norm], step) in values.as_chunks().0.iter().zip(first_step..) {
            ensure!(
                loss.is_finite() && norm.is_finite(),
                "training diverged at step {step}: the loss is {loss} and the gradient's norm {norm}. \
                 Start a new run with lower learning rates"
            );
            self.position.in_epoch.add(loss);
            self.position.in_point.add(loss);
        }
        Ok(values[values.len() - 1])
    }
}

#[cfg(test)]
mod tests;
