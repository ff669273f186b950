//! The gradients of one update: this process's share of each batch, in as many pieces as memory asks for.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Survey;
use super::batches::{self, Unit};
use crate::compute::{self, Compute, Device, Seat, Team};
use crate::input::{Collator, Lesson};
use crate::layers::{Pass, WholeBatch};
use crate::methods::{Method, Previewer};
use crate::random::Rng;
use crate::weights::Weights;

/// For each batch of an update, this process's share.
pub type Update = Vec<Share>;

pub struct Share {
    /// One if it fits in memory, and none if the batch has fewer units than there are processes.
    pub pieces: Vec<Lesson>,
    /// The steps of each unit of the whole batch.
    lengths: Vec<usize>,
    /// Which of those units it has.
    units: Range<usize>,
}

impl Share {
    /// Among the steps of the whole batch.
    fn first_step(&self) -> i64 {
        self.lengths[..self.units.start].iter().sum::<usize>() as i64
    }
}

/// Makes updates, on any thread.
pub struct Loader<'a> {
    survey: &'a Survey<'a>,
    collator: Collator,
    device: Device,
    seat: Seat,
    seed: u64,
    window: usize,
    /// The most bulk in a piece of several units. It falls whenever memory runs out.
    limit: AtomicUsize,
}

impl<'a> Loader<'a> {
    pub fn new(survey: &'a Survey, collator: Collator, device: Device, seat: Seat, seed: u64, window: usize) -> Self {
        Self { survey, collator, device, seat, seed, window, limit: AtomicUsize::new(usize::MAX) }
    }

    pub fn load(&self, batches: &[Vec<Unit>], epoch: usize) -> Result<Update> {
        let lesson = |units: &[Unit]| {
            let examples = batches::load(self.survey.examples, units, self.window, self.seed, epoch)?;
            Ok(self.collator.lesson(examples, self.device))
        };
        let share = |batch: &Vec<Unit>| {
            Ok(Share {
                pieces: self.pieces(batch).into_iter().map(lesson).collect::<Result<_>>()?,
                lengths: batch.iter().map(|unit| self.steps_of(unit)).collect(),
                units: self.own_units(batch),
            })
        };
        batches.iter().map(share).collect()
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

    /// The batch is laid out by bulk and cut into equal lengths. A unit goes to the process that has its middle.
    fn own_units(&self, batch: &[Unit]) -> Range<usize> {
        let whole = self.bulk_of(batch);
        let mut start = 0;
        let mut owners = Vec::new();
        for &unit in batch {
            let end = start + self.bulk_of(&[unit]);
            owners.push((start + end) * self.seat.of / (2 * whole));
            start = end;
        }
        owners.partition_point(|&owner| owner < self.seat.number)
            ..owners.partition_point(|&owner| owner <= self.seat.number)
    }

    /// Of this process's share.
    fn pieces<'b>(&self, batch: &'b [Unit]) -> Vec<&'b [Unit]> {
        let share = &batch[self.own_units(batch)];
        let limit = self.limit.load(Ordering::Relaxed);
        let mut pieces = Vec::new();
        let mut start = 0;
        let mut bulk = 0;
        for at in 0..share.len() {
            let own = self.bulk_of(&share[at..=at]);
            if at > start && bulk + own > limit {
                pieces.push(&share[start..at]);
                start = at;
                bulk = 0;
            }
            bulk += own;
        }
        pieces.extend(Some(&share[start..]).filter(|last| !last.is_empty()));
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
    pub weights: &'a Weights,
    pub compute: Compute,
    pub team: &'a Team,
    pub seed: u64,
    /// Updates made so far, and epochs with the fraction of this one.
    pub steps: usize,
    pub epochs: f64,
    pub drops_attention: bool,
    /// Those of each whole batch so far. They outlast an attempt that runs out of memory, since the other processes do
    /// not repeat their exchange.
    pub previews: Vec<Tensor>,
}

impl Passes<'_> {
    /// Adds up the gradients, and returns the loss as a scalar on the device. Each piece weighs by its part of the whole
    /// update, so that the sums over all processes do not depend on where the batches were cut.
    pub fn run(&mut self, update: &Update) -> Result<Tensor> {
        self.method.before_update();
        let update_size: f64 = update.iter().map(|share| self.size_of(share.lengths.iter().copied())).sum();
        let is_cut = self.team.seat() != Seat::ALONE || update.iter().any(|share| share.pieces.len() > 1);
        let mut losses = Vec::new();
        for (batch, share) in update.iter().enumerate() {
            let mut begun = None;
            if let Some(previewer) = self.method.previewer().filter(|_| is_cut) {
                if batch == self.previews.len() {
                    begun = self.preview(previewer, share, batch)?;
                }
                previewer.remember(&self.previews[batch]);
            }
            let batch_size = self.size_of(share.lengths.iter().copied());
            let mut first_step = share.first_step();
            for (number, piece) in share.pieces.iter().enumerate() {
                let size = self.size_of(piece.batch.steps.lengths());
                let mut pass = begun.take().unwrap_or_else(|| self.start_pass(batch, number));
                let whole =
                    |all: &Tensor| WholeBatch { previews: all.shallow_clone(), first_step, share: size / batch_size };
                pass.whole = self.previews.get(batch).map(whole);
                let loss =
                    self.weights.autocast(self.compute, || self.method.loss(piece, &pass)) * (size / update_size);
                loss.backward();
                losses.push(loss.detach());
                first_step += piece.batch.all_steps().count() as i64;
            }
        }
        Ok(losses.into_iter().reduce(|sum, loss| sum + loss).unwrap_or_else(|| self.zeros(&[])))
    }

    /// Adds a batch's previews to [`Self::previews`]. Each process gives its own rows, and zeros for the rest.
    ///
    /// A share of one piece gets its pass back, to go on with. Several pieces do not fit in memory together, so each
    /// will begin again, with the same dropout.
    fn preview(&mut self, previewer: &dyn Previewer, share: &Share, batch: usize) -> Result<Option<Pass>> {
        let goes_on = share.pieces.len() == 1;
        let _guard = (!goes_on).then(tch::no_grad_guard);
        let of_others = |lengths: &[usize]| self.zeros(&[lengths.iter().sum::<usize>() as i64, previewer.width()]);
        let mut rows = vec![of_others(&share.lengths[..share.units.start])];
        let mut begun = None;
        for (number, piece) in share.pieces.iter().enumerate() {
            let mut pass = self.start_pass(batch, number);
            rows.push(self.weights.autocast(self.compute, || previewer.preview(&piece.batch, &mut pass)));
            begun = goes_on.then_some(pass);
        }
        rows.push(of_others(&share.lengths[share.units.end..]));
        let previews = Tensor::cat(&rows, 0);
        self.team.add_up(&previews)?;
        self.previews.push(previews);
        Ok(begun)
    }

    fn zeros(&self, shape: &[i64]) -> Tensor {
        Tensor::zeros(shape, (Kind::Float, self.compute.device))
    }

    fn size_of(&self, lengths: impl Iterator<Item = usize>) -> f64 {
        lengths.map(|steps| self.method.batch_share(steps)).sum::<usize>() as f64
    }

    /// All randomness follows from the seed and the step. A GPU's generator cannot follow the names of sequences, so it
    /// has a stream for each piece.
    fn start_pass(&self, batch: usize, piece: usize) -> Pass {
        let key = format!("step/{}/{batch}", self.steps);
        let process = self.team.seat().number;
        compute::seed(self.compute.device, Rng::keyed(self.seed, &format!("{key}/{process}/{piece}")));
        Pass::train(Rng::keyed(self.seed, &key), self.epochs, self.drops_attention)
    }
}
