//! The forward and backward passes of one update. Each rank takes its part of every batch, and splits that into
//! micro-batches if memory requires it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tch::{Kind, Tensor};

use super::LengthIndex;
use super::batches::{self, SampleId};
use crate::compute::{self, Compute, Device, ProcessGroup, RankInfo};
use crate::input::{Collator, TrainBatch};
use crate::layers::{GlobalBatch, Pass};
use crate::methods::{ContrastiveKeys, Method};
use crate::random::Rng;
use crate::weights::Weights;

/// This rank's part of each batch that the update accumulates.
pub type Update = Vec<LocalBatch>;

pub struct LocalBatch {
    /// There is one if memory allows, and there may be none if the batch has fewer samples than there are ranks.
    pub micro_batches: Vec<TrainBatch>,
    /// The number of steps in each sample of the global batch.
    lengths: Vec<usize>,
    /// The samples of the global batch that belong to this rank.
    samples: Range<usize>,
}

impl LocalBatch {
    /// The index of this rank's first step in the global batch.
    fn first_step(&self) -> i64 {
        self.lengths[..self.samples.start].iter().sum::<usize>() as i64
    }
}

/// Loads and collates the batches of an update, on any thread.
pub struct Loader<'a> {
    index: &'a LengthIndex<'a>,
    collator: Collator,
    device: Device,
    rank_info: RankInfo,
    seed: u64,
    window: usize,
    /// The largest cost of a micro-batch of several samples. It falls whenever memory runs out.
    limit: AtomicUsize,
}

impl<'a> Loader<'a> {
    pub fn new(
        index: &'a LengthIndex,
        collator: Collator,
        device: Device,
        rank_info: RankInfo,
        seed: u64,
        window: usize,
    ) -> Self {
        Self { index, collator, device, rank_info, seed, window, limit: AtomicUsize::new(usize::MAX) }
    }

    pub fn load(&self, batches: &[Vec<SampleId>], epoch: usize) -> Result<Update> {
        let train_batch = |samples: &[SampleId]| {
            let examples = batches::load(self.index.examples, samples, self.window, self.seed, epoch)?;
            Ok(self.collator.train_batch(examples, self.device))
        };
        let local = |batch: &Vec<SampleId>| {
            Ok(LocalBatch {
                micro_batches: self.micro_batches(batch).into_iter().map(train_batch).collect::<Result<_>>()?,
                lengths: batch.iter().map(|sample| self.steps_of(sample)).collect(),
                samples: self.local_samples(batch),
            })
        };
        batches.iter().map(local).collect()
    }

    /// The number of the sample's steps that training sees.
    pub fn steps_of(&self, sample: &SampleId) -> usize {
        sample.steps(self.index).min(self.window)
    }

    pub fn cost_of(&self, samples: &[SampleId]) -> usize {
        let cost = |sample: &SampleId| {
            let whole = self.index.sizes[sample.procedure];
            whole.cost() * self.steps_of(sample) / whole.steps
        };
        samples.iter().map(cost).sum()
    }

    /// Divides the batch into one run of samples for each rank, all of about equal cost.
    fn local_samples(&self, batch: &[SampleId]) -> Range<usize> {
        let total = self.cost_of(batch);
        let mut start = 0;
        let mut owners = Vec::new();
        for &sample in batch {
            let end = start + self.cost_of(&[sample]);
            owners.push((start + end) * self.rank_info.world_size / (2 * total));
            start = end;
        }
        owners.partition_point(|&owner| owner < self.rank_info.rank)
            ..owners.partition_point(|&owner| owner <= self.rank_info.rank)
    }

    /// Splits this rank's samples into micro-batches.
    fn micro_batches<'b>(&self, batch: &'b [SampleId]) -> Vec<&'b [SampleId]> {
        let local = &batch[self.local_samples(batch)];
        let limit = self.limit.load(Ordering::Relaxed);
        let mut micro_batches = Vec::new();
        let mut start = 0;
        let mut cost = 0;
        for at in 0..local.len() {
            let own = self.cost_of(&local[at..=at]);
            if at > start && cost + own > limit {
                micro_batches.push(&local[start..at]);
                start = at;
                cost = 0;
            }
            cost += own;
        }
        micro_batches.extend(Some(&local[start..]).filter(|last| !last.is_empty()));
        micro_batches
    }

    pub fn has_shrunk(&self) -> bool {
        self.limit.load(Ordering::Relaxed) < usize::MAX
    }

    /// Lowers the limit to half the largest micro-batch of these batches. Returns false if none can be split.
    pub fn shrink(&self, batches: &[Vec<SampleId>]) -> bool {
        let divisible =
            batches.iter().flat_map(|batch| self.micro_batches(batch)).filter(|micro_batch| micro_batch.len() > 1);
        let largest = divisible.map(|micro_batch| self.cost_of(micro_batch)).max();
        largest.inspect(|cost| self.limit.store(cost / 2, Ordering::Relaxed)).is_some()
    }
}

/// One update's forward and backward passes.
pub struct ForwardBackward<'a> {
    pub method: &'a dyn Method,
    pub weights: &'a Weights,
    pub compute: Compute,
    pub group: &'a ProcessGroup,
    pub seed: u64,
    /// The updates made so far. `epochs` includes the fraction of the current one.
    pub steps: usize,
    pub epochs: f64,
    pub drops_attention: bool,
    /// The contrastive keys of each global batch so far. They outlive an attempt that runs out of memory, because the
    /// other ranks do not repeat their all-reduce.
    pub global_keys: Vec<Tensor>,
}

impl ForwardBackward<'_> {
    /// Accumulates the gradients, and returns the loss as a scalar on the device. Each micro-batch is weighted by its
    /// fraction of the update, so that the sums over all ranks do not depend on how the batches were split.
    pub fn run(&mut self, update: &Update) -> Result<Tensor> {
        self.method.before_update();
        let update_size: f64 = update.iter().map(|local| self.size_of(local.lengths.iter().copied())).sum();
        let is_split =
            self.group.rank_info() != RankInfo::SINGLE || update.iter().any(|local| local.micro_batches.len() > 1);
        let mut losses = Vec::new();
        for (batch, local) in update.iter().enumerate() {
            let mut reused_pass = None;
            if let Some(contrastive) = self.method.contrastive().filter(|_| is_split) {
                if batch == self.global_keys.len() {
                    reused_pass = self.gather_keys(contrastive, local, batch)?;
                }
                contrastive.stage_keys(&self.global_keys[batch]);
            }
            let batch_size = self.size_of(local.lengths.iter().copied());
            let mut first_step = local.first_step();
            for (number, micro_batch) in local.micro_batches.iter().enumerate() {
                let size = self.size_of(micro_batch.batch.steps.lengths());
                let mut pass = reused_pass.take().unwrap_or_else(|| self.start_pass(batch, number));
                let global =
                    |all: &Tensor| GlobalBatch { keys: all.shallow_clone(), first_step, fraction: size / batch_size };
                pass.global = self.global_keys.get(batch).map(global);
                let loss =
                    self.weights.autocast(self.compute, || self.method.loss(micro_batch, &pass)) * (size / update_size);
                loss.backward();
                losses.push(loss.detach());
                first_step += micro_batch.batch.all_steps().count() as i64;
            }
        }
        Ok(losses.into_iter().reduce(|sum, loss| sum + loss).unwrap_or_else(|| self.zeros(&[])))
    }

    /// Appends a batch's keys to [`Self::global_keys`], by an all-reduce in which each rank fills only its own rows.
    ///
    /// With one micro-batch, the pass is returned so that the loss can reuse its activations. Those of several would
    /// not fit in memory together, so each is computed again, with the same dropout.
    fn gather_keys(
        &mut self,
        contrastive: &dyn ContrastiveKeys,
        local: &LocalBatch,
        batch: usize,
    ) -> Result<Option<Pass>> {
        let reuses_pass = local.micro_batches.len() == 1;
        let _guard = (!reuses_pass).then(tch::no_grad_guard);
        let of_others = |lengths: &[usize]| self.zeros(&[lengths.iter().sum::<usize>() as i64, contrastive.width()]);
        let mut rows = vec![of_others(&local.lengths[..local.samples.start])];
        let mut reused_pass = None;
        for (number, micro_batch) in local.micro_batches.iter().enumerate() {
            let mut pass = self.start_pass(batch, number);
            rows.push(self.weights.autocast(self.compute, || contrastive.compute_keys(&micro_batch.batch, &mut pass)));
            reused_pass = reuses_pass.then_some(pass);
        }
        rows.push(of_others(&local.lengths[local.samples.end..]));
        let global_keys = Tensor::cat(&rows, 0);
        self.group.all_reduce(&global_keys)?;
        self.global_keys.push(global_keys);
        Ok(reused_pass)
    }

    fn zeros(&self, shape: &[i64]) -> Tensor {
        Tensor::zeros(shape, (Kind::Float, self.compute.device))
    }

    fn size_of(&self, lengths: impl Iterator<Item = usize>) -> f64 {
        lengths.map(|steps| self.method.batch_weight(steps)).sum::<usize>() as f64
    }

    /// All randomness depends on the seed and the step. A GPU's generator cannot be seeded for each sequence, so it is
    /// seeded for each micro-batch.
    fn start_pass(&self, batch: usize, micro_batch: usize) -> Pass {
        let key = format!("step/{}/{batch}", self.steps);
        let rank = self.group.rank_info().rank;
        compute::seed(self.compute.device, Rng::keyed(self.seed, &format!("{key}/{rank}/{micro_batch}")));
        Pass::train(Rng::keyed(self.seed, &key), self.epochs, self.drops_attention)
    }
}
