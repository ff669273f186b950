//! The gradients of one update, found in as many pieces as memory asks for.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tch::Tensor;

use super::Survey;
use super::batches::{self, Unit};
use crate::compute::{self, Compute, Device};
use crate::input::{Collator, Lesson};
use crate::layers::{Pass, WholeBatch};
use crate::methods::Method;
use crate::random::Rng;

/// For each batch of an update, its pieces. A batch that fits is one piece.
pub type Update = Vec<Vec<Lesson>>;

/// Makes updates, on any thread.
pub struct Loader<'a> {
    survey: &'a Survey<'a>,
    collator: Collator,
    device: Device,
    seed: u64,
    window: usize,
    /// The most bulk in a piece of several units. It falls whenever memory runs out.
    limit: AtomicUsize,
}

impl<'a> Loader<'a> {
    pub fn new(survey: &'a Survey, collator: Collator, device: Device, seed: u64, window: usize) -> Self {
        Self { survey, collator, device, seed, window, limit: AtomicUsize::new(usize::MAX) }
    }

    pub fn load(&self, batches: &[Vec<Unit>], epoch: usize) -> Result<Update> {
        let lesson = |units: &[Unit]| {
            let examples = batches::load(self.survey.examples, units, self.window, self.seed, epoch)?;
            Ok(self.collator.lesson(examples, self.device))
        };
        batches.iter().map(|batch| self.pieces(batch).into_iter().map(lesson).collect()).collect()
    }

    /// The steps of it that training meets.
    pub fn steps_of(&self, unit: &Unit) -> usize {
        unit.steps(self.survey).min(self.window)
    }

    pub fn bulk_of(&self, units: &[Unit]) -> usize {
        let bulk = |unit: &Unit| {
            let whole = self.survey.footprints[unit.procedure];
            whole.bulk() * self.steps_of(unit) / whole.steps
        };
        units.iter().map(bulk).sum()
    }

    fn pieces<'b>(&self, batch: &'b [Unit]) -> Vec<&'b [Unit]> {
        let limit = self.limit.load(Ordering::Relaxed);
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut bulk = 0;
        for at in 0..batch.len() {
            let own = self.bulk_of(&batch[at..=at]);
            if at > start && bulk + own > limit {
                pieces.push(&batch[start..at]);
                start = at;
                bulk = 0;
            }
            bulk += own;
        }
        pieces.push(&batch[start..]);
        pieces
    }

    pub fn has_shrunk(&self) -> bool {
        self.limit.load(Ordering::Relaxed) < usize::MAX
    }

    /// Halves the largest piece of these batches, and all that are as large from now on. False if each is one unit.
    pub fn shrink(&self, batches: &[Vec<Unit>]) -> bool {
        let divisible = batches.iter().flat_map(|batch| self.pieces(batch)).filter(|piece| piece.len() > 1);
        let largest = divisible.map(|piece| self.bulk_of(piece)).max();
        largest.inspect(|bulk| self.limit.store(bulk / 2, Ordering::Relaxed)).is_some()
    }
}

/// One update's forward and backward passes.
pub struct Passes<'a> {
    pub method: &'a dyn Method,
    pub compute: Compute,
    pub seed: u64,
    /// Updates made so far, and epochs with the fraction of this one.
    pub steps: usize,
    pub epochs: f64,
    pub drops_attention: bool,
}

impl Passes<'_> {
    /// Adds up the gradients, and returns the loss as a scalar on the device. Each piece weighs by its size, so that
    /// neither depends on where the batches were cut.
    pub fn run(&self, update: &Update) -> Tensor {
        self.method.before_update();
        let update_size: f64 = update.iter().flatten().map(|piece| self.size_of(piece)).sum();
        let mut losses = Vec::new();
        for pieces in update {
            let previews = self.previews(pieces, losses.len());
            let batch_size: f64 = pieces.iter().map(|piece| self.size_of(piece)).sum();
            let mut first_step = 0;
            for piece in pieces {
                let mut pass = self.start_pass(losses.len());
                let share = self.size_of(piece) / batch_size;
                pass.whole =
                    previews.as_ref().map(|all| WholeBatch { previews: all.shallow_clone(), first_step, share });
                let loss =
                    self.compute.forward(|| self.method.loss(piece, &pass)) * (self.size_of(piece) / update_size);
                loss.backward();
                losses.push(loss.detach());
                first_step += piece.batch.all_steps().count() as i64;
            }
        }
        losses.into_iter().reduce(|sum, loss| sum + loss).expect("an update has a batch")
    }

    fn size_of(&self, piece: &Lesson) -> f64 {
        piece.batch.steps.lengths().map(|steps| self.method.batch_share(steps)).sum::<usize>() as f64
    }

    /// `None` for a batch that is whole. Each piece has the dropout that it will have in its own pass.
    fn previews(&self, pieces: &[Lesson], first_number: usize) -> Option<Tensor> {
        if pieces.len() == 1 {
            return None;
        }
        let _guard = tch::no_grad_guard();
        let preview = |(piece, number): (&Lesson, usize)| {
            let pass = self.start_pass(number);
            self.compute.forward(|| self.method.preview(&piece.batch, &pass))
        };
        let previews: Vec<Tensor> = pieces.iter().zip(first_number..).map(preview).collect::<Option<_>>()?;
        Some(Tensor::cat(&previews, 0))
    }

    /// For the piece with this number in the update. All its randomness follows from the seed, the step and the number.
    fn start_pass(&self, number: usize) -> Pass {
        let key = match number {
            0 => format!("step/{}", self.steps),
            _ => format!("step/{}/{number}", self.steps),
        };
        let mut rng = Rng::keyed(self.seed, &key);
        compute::seed(self.compute.device, &mut rng);
        Pass::train(rng, self.epochs, self.drops_attention)
    }
}
