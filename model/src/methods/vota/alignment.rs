//! The contrastive loss between a step's clip and its text, with momentum encoders and queues (equations 5 to 8).

use std::cell::RefCell;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Towers;
use crate::layers::{Packed, Pass};
use crate::methods::dim;
use crate::settings::VotaSettings;
use crate::weights::{Init, Role, Scope};

pub struct Alignment {
    momentum_towers: Towers,
    /// Each momentum tensor, with the learned one that it follows.
    followers: Vec<(Tensor, Tensor)>,
    /// `[entries, width]` for video and for text, as rings of unit vectors.
    queues: [Tensor; 2],
    /// `[1]`: the rings' oldest entry. A tensor, so that checkpoints hold it.
    oldest: Tensor,
    /// The keys of this update's batches. They join the queues after it, since its gradients read the queues.
    pending: RefCell<Vec<[Tensor; 2]>>,
    momentum: f64,
    temperature: f64,
    soft_targets: f64,
}

impl Alignment {
    /// `learned` is where `build` made the towers that learn.
    pub fn new(
        scope: &Scope,
        learned: &Scope,
        build: impl Fn(&Scope) -> Result<Towers>,
        width: i64,
        settings: &VotaSettings,
    ) -> Result<Self> {
        let scope = scope.with_role(Role::TrainingState);
        let _guard = tch::no_grad_guard();
        let momentum_towers = build(&scope.at("momentum"))?;
        let mut followers: Vec<_> = scope.at("momentum").tensors().into_iter().zip(learned.tensors()).collect();
        for (follower, leader) in &mut followers {
            follower.copy_(leader);
        }
        let queue = |name| -> Result<Tensor> {
            let mut queue = scope.tensor(name, &[dim(settings.queue), width], Init::Normal(1.0))?;
            queue.copy_(&unit_rows(&queue));
            Ok(queue)
        };
        Ok(Self {
            momentum_towers,
            followers,
            queues: [queue("video_queue")?, queue("text_queue")?],
            oldest: scope.tensor("oldest", &[1], Init::Constant(0.0))?,
            pending: RefCell::default(),
            momentum: settings.momentum,
            temperature: settings.sigma,
            soft_targets: settings.soft_targets,
        })
    }

    /// `summaries` is what the learned towers made of `frames` and `tokens`: video, then text.
    pub fn loss(&self, summaries: &[Tensor; 2], frames: &Packed, tokens: &Packed, pass: &Pass) -> Tensor {
        let keys = {
            let _guard = tch::no_grad_guard();
            self.momentum_towers.summaries(&self.momentum_towers.forward(frames, tokens, &Pass::eval()))
        };
        // [steps, steps + queue]: a step's positive is its own key in the other modality, on the diagonal.
        let similarities = |queries: &Tensor, to: usize| {
            let queries = queries / self.temperature;
            Tensor::cat(&[queries.matmul(&keys[to].tr()), queries.matmul(&self.queues[to].tr())], 1)
        };
        let softness = self.soft_targets * pass.epochs.min(1.0);
        let direction = |from: usize, to: usize| {
            let log_probabilities = similarities(&summaries[from], to).log_softmax(1, Kind::Float);
            let hard = -log_probabilities.diagonal(0, 0, 1).mean(Kind::Float);
            if softness == 0.0 {
                return hard;
            }
            let targets = similarities(&keys[from], to).softmax(1, Kind::Float);
            let soft = -(&log_probabilities * targets).sum(Kind::Float) / keys[from].size()[0];
            hard * (1.0 - softness) + soft * softness
        };
        let loss = (direction(0, 1) + direction(1, 0)) / 2.0;
        self.pending.borrow_mut().push(keys);
        loss
    }

    /// Moves the momentum towers towards the learned ones, and this update's keys into the queues.
    pub fn advance(&self) {
        let _guard = tch::no_grad_guard();
        for (follower, leader) in &self.followers {
            let _ = follower.shallow_clone().lerp_(leader, 1.0 - self.momentum);
        }
        let pending = self.pending.take();
        let keys = [0, 1].map(|side| Tensor::cat(&pending.iter().map(|keys| &keys[side]).collect::<Vec<_>>(), 0));
        let entries = self.queues[0].size()[0];
        let count = keys[0].size()[0].min(entries);
        let offsets = Tensor::arange(count, (Kind::Int64, self.oldest.device()));
        let slots = (offsets + self.oldest.to_kind(Kind::Int64)).remainder(entries);
        for (queue, keys) in self.queues.iter().zip(keys) {
            let _ = queue.shallow_clone().index_copy_(0, &slots, &keys.narrow(0, 0, count));
        }
        self.oldest.shallow_clone().copy_(&(&self.oldest + count).remainder(entries));
    }
}

pub fn unit_rows(x: &Tensor) -> Tensor {
    let x = &x.to_kind(Kind::Float);
    x / x.norm_scalaropt_dim(2.0, [1], true).clamp_min(1e-12)
}
