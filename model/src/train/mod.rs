//! The one training loop, and scoring.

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
use self::batches::Unit;
use self::checkpoint::{Pending, Position, Writer};
pub use self::examples::{Cuts, Examples, Survey};
use self::gradients::Loader;
pub use self::history::{EpochReport, History, StepReport};
pub use self::scoring::Scoring;
pub use self::trial::{Trial, try_all_reduce, try_training};
use crate::compute::{Compute, Seat, Team, read};
use crate::input::load_ahead;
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
    /// After each update. Some add a point to the curve.
    fn updated(&mut self, point: Option<&StepReport>) -> Result<()>;
    /// The first time that a batch has to be cut into pieces.
    fn ran_out_of_memory(&mut self);
    /// Validation has scored so many `more` of its `total` procedures.
    fn validating(&mut self, _more: usize, _total: usize) {}
    fn validated(&mut self, report: &EpochReport) -> Result<()>;
    /// Asked in each update. If any process does, training saves after that update, and returns.
    fn wants_to_stop(&self) -> bool;
}

#[derive(Debug)]
pub enum Ending {
    Finished(History),
    Stopped { steps: usize },
}

pub struct Training<'a> {
    /// That of the method's settings, for messages.
    pub name: &'a str,
    pub method: &'a dyn Method,
    pub weights: &'a Weights,
    /// Each of its processes runs the same training, and the leader alone writes.
    pub team: &'a Team,
    pub settings: &'a TrainSettings,
    pub seed: u64,
    pub train: &'a Survey<'a>,
    pub validation: &'a Survey<'a>,
    /// Training continues from this file if it exists. It is written after each epoch, and at this interval.
    pub checkpoint: &'a Path,
    pub checkpoint_interval: Duration,
    /// Receives the best epoch's weights.
    pub best: &'a Path,
}

/// A run under way.
struct State<'a> {
    compute: Compute,
    loader: &'a Loader<'a>,
    optimizer: AdamW,
    at: Position,
    /// The loss and the gradient's norm of each update that `at` has no loss of yet. They are still on the device.
    unread: Vec<Tensor>,
    /// Updates in the whole run.
    total: usize,
    saved: Instant,
    writer: Writer,
}

impl Training<'_> {
    /// On a CPU with the same number of threads, a run that is stopped anywhere and continued ends with the same
    /// weights as an unbroken one.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<Ending> {
        ensure!(self.train.examples.count() > 0 || !self.method.learns(), "there is nothing to train on");
        if self.weights.learned_count() == 0 {
            return self.solve(observer);
        }
        let optimizer = AdamW::new(self.weights);
        let at = if self.checkpoint.exists() {
            checkpoint::restore(self.checkpoint, self.tensors(&optimizer))?
        } else {
            Position::default()
        };
        ensure!(
            self.team.gather(&at.steps)?.iter().all(|&steps| steps == at.steps),
            "the processes have read different checkpoints: all must see the same {}",
            self.checkpoint.display()
        );
        let mut state = State {
            compute: self.compute(),
            loader: &self.loader(),
            optimizer,
            at,
            unread: Vec::new(),
            total: self.total_steps(),
            saved: Instant::now(),
            writer: Writer::default(),
        };
        observer.started(state.at.steps, state.total, &state.at.history)?;
        loop {
            if !self.train_epoch(&mut state, observer)? {
                state.writer.wait()?;
                return Ok(Ending::Stopped { steps: state.at.steps });
            }
            let best = self.validate(&mut state.at, observer)?;
            if state.at.steps == state.total || state.at.history.has_stalled(self.settings.patience) {
                state.writer.wait()?;
                return finish(state.at.history, best);
            }
            self.save(&mut state, best)?;
        }
    }

    /// A method without gradients has one epoch of no updates.
    fn solve(&self, observer: &mut dyn Observer) -> Result<Ending> {
        let mut at = Position::default();
        observer.started(0, 0, &at.history)?;
        if self.method.learns() {
            let examples = self.train.examples;
            let began = Instant::now();
            self.method.solve(&mut (0..examples.count()).map(|procedure| examples.load(procedure)))?;
            at.seconds = began.elapsed().as_secs_f64();
            let loader = Loader::new(
                self.train,
                self.method.collator(),
                self.weights.device(),
                Seat::ALONE,
                self.seed,
                usize::MAX,
            );
            for batches in self.plan(0) {
                for lesson in loader.load(&batches, 0)?.iter().flat_map(|share| &share.pieces) {
                    at.in_epoch.add(read(&self.method.loss(lesson, &Pass::eval()))[0]);
                }
            }
        }
        let best = self.validate(&mut at, observer)?;
        finish(at.history, best)
    }

    pub fn compute(&self) -> Compute {
        Compute::for_training(self.weights.device(), self.settings.precision)
    }

    fn loader(&self) -> Loader<'_> {
        let window = self.settings.window.map_or(usize::MAX, Count::get);
        Loader::new(self.train, self.method.collator(), self.weights.device(), self.team.seat(), self.seed, window)
    }

    /// The batches of each update of an epoch.
    fn plan(&self, epoch: usize) -> Vec<Vec<Vec<Unit>>> {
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
        let epoch = state.at.history.epochs.len();
        let plan = self.plan(epoch);
        let first = state.at.in_epoch.count.min(plan.len());
        let end = plan.len().min(first + state.total.saturating_sub(state.at.steps));
        let loader = state.loader;
        let load = |batches: &Vec<Vec<Unit>>| loader.load(batches, epoch);
        load_ahead(&plan[first..end], load, |updates| {
            let mut began = Instant::now();
            for (number, update) in (first..end).zip(updates) {
                state.at.seconds_waiting += began.elapsed().as_secs_f64();
                let epochs = epoch as f64 + number as f64 / plan.len() as f64;
                let own_loss = self.find_gradients(state, update, &plan[number], epochs, observer)?;
                let (loss, is_stopping) = self.pool_gradients(state, own_loss, observer.wants_to_stop())?;
                self.apply_gradients(state, loss);

                let is_saving = is_stopping || state.saved.elapsed() >= self.checkpoint_interval;
                let point = self.account(state, began, is_saving || number + 1 == end)?;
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

    /// Nothing here waits for the device.
    fn apply_gradients(&self, state: &mut State, loss: Tensor) {
        state.at.steps += 1;
        let norm = state.optimizer.update(self.settings, state.at.steps, state.progress());
        self.method.after_update();
        state.unread.push(Tensor::stack(&[loss, norm], 0));
    }

    /// Counts the update that `began` then, and returns the point that it adds to the curve, if any. The losses are read
    /// for a point, or if the position `must_be_whole`.
    fn account<'s>(&self, state: &'s mut State, began: Instant, must_be_whole: bool) -> Result<Option<&'s StepReport>> {
        let is_point = state.at.in_point.count + state.unread.len() == CURVE_INTERVAL || state.at.steps == state.total;
        let last_norm = (is_point || must_be_whole).then(|| state.read_losses()).transpose()?;
        state.at.seconds += began.elapsed().as_secs_f64();
        let Some(gradient_norm) = last_norm.filter(|_| is_point) else { return Ok(None) };
        let point = StepReport {
            steps: state.at.steps,
            loss: state.at.in_point.take_mean(),
            gradient_norm,
            rate_factor: rate_factor(self.settings, state.progress()),
            seconds: state.at.seconds,
        };
        Ok(Some(state.at.history.curve.push_mut(point)))
    }

    /// Gives the leader the weights to write, if this epoch is the best so far.
    fn validate(&self, at: &mut Position, observer: &mut dyn Observer) -> Result<Option<Pending>> {
        let on_batch = |more| observer.validating(more, self.validation.examples.count());
        let scoring = Scoring::new(self.method, self.compute()).among(self.team);
        let mut outcomes = scoring.evaluate(self.validation, on_batch)?;
        let gauge = CalibrationState::fit(&outcomes);
        outcomes.iter_mut().for_each(|outcome| outcome.prediction.calibration = gauge.calibration);
        let report = EpochReport {
            epoch: at.history.epochs.len() + 1,
            steps: at.steps,
            loss: self.method.learns().then(|| at.in_epoch.take_mean()),
            seconds: at.seconds,
            seconds_waiting: at.seconds_waiting,
            validation: Scores::of(&outcomes),
            gauge,
        };
        let epoch = at.history.epochs.push_mut(report).epoch;
        observer.validated(&at.history.epochs[epoch - 1])?;
        let is_best = at.history.best().is_some_and(|best| best.epoch == epoch);
        Ok((is_best && self.team.seat().leads()).then(|| (self.best.to_owned(), self.weights.model())))
    }

    fn tensors(&self, optimizer: &AdamW) -> Vec<(String, Tensor)> {
        self.weights.select(|_| true).into_iter().chain(optimizer.state()).collect()
    }

    /// The `best` weights are written first, so that no checkpoint names an epoch whose weights are missing.
    fn save(&self, state: &mut State, best: Option<Pending>) -> Result<()> {
        if self.team.seat().leads() {
            let tensors = checkpoint::with_position(self.tensors(&state.optimizer), &state.at)?;
            let files = best.into_iter().chain([(self.checkpoint.to_owned(), tensors)]).collect();
            state.writer.write(files, self.weights.device())?;
        }
        state.saved = Instant::now();
        Ok(())
    }
}

fn finish(history: History, best: Option<Pending>) -> Result<Ending> {
    if let Some((path, weights)) = best {
        checkpoint::write_checked(&path, &weights)?;
    }
    Ok(Ending::Finished(history))
}

impl State<'_> {
    /// The share of training that is done at the middle of the latest update, so that neither the first nor the last
    /// has a rate of zero.
    fn progress(&self) -> f64 {
        (self.at.steps as f64 - 0.5) / self.total as f64
    }

    /// Waits for the device, and returns the latest gradient's norm. Every checkpoint follows this, so none holds the
    /// weights of a run that has diverged.
    fn read_losses(&mut self) -> Result<f64> {
        let first_step = self.at.steps + 1 - self.unread.len();
        let values = read(&Tensor::stack(&std::mem::take(&mut self.unread), 0));
        for (&[loss, norm], step) in values.as_chunks().0.iter().zip(first_step..) {
            ensure!(
                loss.is_finite() && norm.is_finite(),
                "training diverged at step {step}: the loss is {loss} and the gradient's norm {norm}. \
                 Start a new run with lower learning rates"
            );
            self.at.in_epoch.add(loss);
            self.at.in_point.add(loss);
        }
        Ok(values[values.len() - 1])
    }
}

#[cfg(test)]
mod tests;
