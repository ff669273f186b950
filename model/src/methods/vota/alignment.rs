//! The contrastive loss between a step's clip and its text, with momentum encoders and queues (equations 5 to 8).

use std::cell::RefCell;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Towers;
use super::settings::Settings;
use crate::compute::lerp;
use crate::input::Packed;
use crate::layers::Pass;
use crate::weights::{Init, Scope, TensorRole};

pub struct Alignment {
    momentum_towers: Towers,
    /// The momentum towers' weights are an exponential moving average of the trained ones.
    momentum_weights: Vec<Tensor>,
    online_weights: Vec<Tensor>,
    /// `[entries, width]` for video and for text: ring buffers of unit vectors, as in MoCo.
    queues: [Tensor; 2],
    /// `[1]`: the index of the queues' oldest entry. It is a tensor so that checkpoints hold it.
    oldest: Tensor,
    /// The keys of this update's batches. They join the queues after it, since its gradients read the queues.
    pending: RefCell<Vec<Tensor>>,
    momentum: f64,
    temperature: f64,
    soft_targets: f64,
}

impl Alignment {
    /// `learned` is the scope in which `build` made the trainable towers.
    pub fn new(
        scope: &Scope,
        learned: &Scope,
        build: impl Fn(&Scope) -> Result<Towers>,
        width: i64,
        settings: &Settings,
    ) -> Result<Self> {
        let scope = scope.with_role(TensorRole::TrainingState);
        let _guard = tch::no_grad_guard();
        let momentum_towers = build(&scope.at("momentum"))?;
        let mut momentum_weights = scope.at("momentum").tensors();
        let online_weights = learned.tensors();
        for (momentum_weight, online_weight) in momentum_weights.iter_mut().zip(&online_weights) {
            momentum_weight.copy_(online_weight);
        }
        let queue = |name| -> Result<Tensor> {
            let mut queue = scope.tensor(name, &[settings.queue.dim(), width], Init::Normal(1.0))?;
            queue.copy_(&unit_rows(&queue));
            Ok(queue)
        };
        Ok(Self {
            momentum_towers,
            momentum_weights,
            online_weights,
            queues: [queue("video_queue")?, queue("text_queue")?],
            oldest: scope.tensor("oldest", &[1], Init::Constant(0.0))?,
            pending: RefCell::default(),
            momentum: settings.momentum,
            temperature: settings.sigma,
            soft_targets: settings.soft_targets,
        })
    }

    pub fn width_of_keys(&self) -> i64 {
        2 * self.queues[0].size()[1]
    }

    /// `[steps, 2 * width]`: what the momentum towers make of each step's video, and then of its text.
    pub fn keys(&self, frames: &Packed, tokens: &Packed) -> Tensor {
        let _guard = tch::no_grad_guard();
        let states = self.momentum_towers.forward(frames, tokens, &Pass::eval());
        Tensor::cat(&self.momentum_towers.summaries(&states), 1)
    }

    /// Holds a whole batch's keys until the update succeeds.
    pub fn stage_keys(&self, keys: &Tensor) {
        self.pending.borrow_mut().push(by_modality(keys));
    }

    /// `summaries` is what the learned towers made of `frames` and `tokens`: video, then text.
    pub fn loss(&self, summaries: &[Tensor; 2], frames: &Packed, tokens: &Packed, pass: &Pass) -> Tensor {
        // A micro-batch is contrasted with its whole batch, so that the micro-batches' losses sum to the batch's.
        let (batch_keys, first_step, fraction) = match &pass.global {
            Some(global) => (global.keys.shallow_clone(), global.first_step, global.fraction),
            None => (self.keys(frames, tokens), 0, 1.0),
        };
        if pass.global.is_none() {
            self.stage_keys(&batch_keys);
        }
        let batch_keys = by_modality(&batch_keys);
        let own_keys = batch_keys.narrow(0, first_step, frames.packing.count() as i64);
        // [steps, steps of the batch + queue]: a step's positive is its own key in the other modality.
        let similarities = |queries: &Tensor, to: usize| {
            let queries = queries / self.temperature;
            let in_batch = queries.matmul(&batch_keys.select(1, to as i64).tr());
            Tensor::cat(&[in_batch, queries.matmul(&self.queues[to].tr())], 1)
        };
        let softness = self.soft_targets * pass.epochs.min(1.0);
        let direction = |from: usize, to: usize| {
            let log_probabilities = similarities(&summaries[from], to).log_softmax(1, Kind::Float);
            let hard = -log_probabilities.diagonal(first_step, 0, 1).sum(Kind::Float);
            if softness == 0.0 {
                return hard;
            }
            let targets = similarities(&own_keys.select(1, from as i64), to).softmax(1, Kind::Float);
            let soft = -(&log_probabilities * targets).sum(Kind::Float);
            hard * (1.0 - softness) + soft * softness
        };
        let summed = direction(0, 1) + direction(1, 0);
        summed / (2.0 * fraction * batch_keys.size()[0] as f64)
    }

    /// Drops the keys of an attempt that ran out of memory.
    pub fn start_update(&self) {
        self.pending.take();
    }

    /// Moves the momentum towers towards the learned ones, and this update's keys into the queues.
    pub fn advance(&self) {
        let _guard = tch::no_grad_guard();
        lerp(&self.momentum_weights, &self.online_weights, 1.0 - self.momentum);
        let keys = Tensor::cat(&self.pending.take(), 0);
        let entries = self.queues[0].size()[0];
        let count = keys.size()[0].min(entries);
        let offsets = Tensor::arange(count, (Kind::Int64, self.oldest.device()));
        let slots = (offsets + self.oldest.to_kind(Kind::Int64)).remainder(entries);
        for (queue, keys) in self.queues.iter().zip(keys.narrow(0, 0, count).unbind(1)) {
            let _ = queue.shallow_clone().index_copy_(0, &slots, &keys);
        }
        self.oldest.shallow_clone().copy_(&(&self.oldest + count).remainder(entries));
    }
}

/// `[steps, 2, width]`
fn by_modality(keys: &Tensor) -> Tensor {
    keys.unflatten(1, [2, -1])
}

pub fn unit_rows(x: &Tensor) -> Tensor {
    let x = &x.to_kind(Kind::Float);
    x / x.norm_scalaropt_dim(2.0, [1], true).clamp_min(1e-12)
}
