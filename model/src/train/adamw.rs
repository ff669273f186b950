//! AdamW over named tensors. tch's own optimizer cannot save its state, so it cannot resume.

use tch::Tensor;

use crate::compute::{self, AdamWState, AdamWStep};
use crate::settings::{Schedule, TrainSettings};
use crate::weights::{ParamGroup, TensorRole, Weights};

struct GroupState {
    param_group: ParamGroup,
    names: Vec<String>,
    states: Vec<AdamWState>,
}

pub struct AdamW([GroupState; 3]);

impl AdamW {
    pub fn new(weights: &Weights) -> Self {
        Self([ParamGroup::Encoder, ParamGroup::Fusion, ParamGroup::Ordering].map(|param_group| {
            let learned = weights.select(|role| role == TensorRole::Trainable(param_group));
            let (names, states) = learned.into_iter().map(|(name, weight)| (name, AdamWState::new(&weight))).unzip();
            GroupState { param_group, names, states }
        }))
    }

    /// Views of the moments, for a checkpoint to save or fill.
    pub fn state(&self) -> Vec<(String, Tensor)> {
        let moments = |(name, state): (&String, &AdamWState)| {
            [("mean", &state.exp_avg), ("mean_square", &state.exp_avg_sq)]
                .map(|(kind, moment)| (format!("adamw.{kind}.{name}"), moment.shallow_clone()))
        };
        self.0.iter().flat_map(|group| group.names.iter().zip(&group.states)).flat_map(moments).collect()
    }

    pub fn weights(&self) -> impl Iterator<Item = &Tensor> {
        self.0.iter().flat_map(|group| &group.states).map(|state| &state.weight)
    }

    pub fn zero_grad(&self) {
        compute::zero_grad(self.weights());
    }

    /// Clips the gradients, makes update `number` (from 1), and clears them. `progress` is the fraction of training
    /// that is done. Returns the gradient norm before clipping, as a scalar on the device.
    pub fn step(&self, settings: &TrainSettings, number: usize, progress: f64) -> Tensor {
        let norm = compute::gradient_norm(self.weights());
        let gradient_divisor = ((&norm + 1e-6) / settings.clip).clamp_min(1.0);
        for GroupState { param_group, states, .. } in &self.0 {
            let step = AdamWStep {
                number: number as f64,
                learning_rate: learning_rate_of(settings, *param_group) * rate_factor(settings, number, progress),
                beta1: 0.9,
                beta2: 0.999,
                weight_decay: settings.weight_decay,
                epsilon: 1e-8,
            };
            compute::adamw(states, &step, &gradient_divisor);
        }
        self.zero_grad();
        norm
    }
}

fn learning_rate_of(settings: &TrainSettings, param_group: ParamGroup) -> f64 {
    match param_group {
        ParamGroup::Encoder => settings.encoder_rate,
        ParamGroup::Fusion => settings.fusion_rate,
        ParamGroup::Ordering => settings.ordering_rate,
    }
}

pub fn rate_factor(settings: &TrainSettings, update: usize, progress: f64) -> f64 {
    let by_share = if progress < settings.warmup { progress / settings.warmup } else { 1.0 };
    let by_updates = settings.min_warmup.map_or(1.0, |updates| (update as f64 / updates.0 as f64).max(2.0 * progress));
    by_share.min(by_updates)
        * match settings.schedule {
            Schedule::Linear => 1.0 - progress,
            Schedule::Steps => 0.1f64.powi(i32::from(progress >= 20.0 / 30.0) + i32::from(progress >= 25.0 / 30.0)),
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::tests::train_settings;
    use crate::weights::Init;
    use tch::nn::{self, OptimizerConfig};
    use tch::{Device, Kind};

    #[test]
    fn warm_up_takes_its_fewest_updates_but_no_more_than_half_of_training() {
        let min_warmup = Some(hvo_core::settings::Count(60));
        let settings = TrainSettings { schedule: Schedule::Steps, warmup: 0.1, min_warmup, ..train_settings(1) };
        let factor = |update: usize, of: f64| rate_factor(&settings, update, update as f64 / of);
        assert_eq!([factor(30, 200.0), factor(60, 200.0), factor(50, 1_000.0), factor(5, 20.0)], [0.5, 1.0, 0.5, 0.5]);
    }

    #[test]
    fn follows_the_adamw_of_libtorch() {
        let settings = TrainSettings { weight_decay: 0.1, schedule: Schedule::Steps, ..train_settings(1) };
        let weights = Weights::new(Device::Cpu);
        let ours = weights.fresh(1).tensor("w", &[50], Init::Normal(1.0)).unwrap();
        let store = nn::VarStore::new(Device::Cpu);
        let theirs = store.root().var_copy("w", &ours);
        let start = ours.detach().copy();
        let mut reference = nn::AdamW::default().wd(0.1).build(&store, settings.ordering_rate).unwrap();
        let adamw = AdamW::new(&weights);
        let loss = |w: &Tensor| (w.sin() * w).sum(Kind::Float);
        for number in 1..=20 {
            loss(&ours).backward();
            let _norm = adamw.step(&settings, number, 0.0);
            reference.backward_step_clip_norm(&loss(&theirs), settings.clip);
        }
        assert!(!ours.allclose(&start, 0.0, 1e-2, false));
        assert!(ours.allclose(&theirs, 0.0, 1e-5, false));
    }

    #[test]
    fn schedules_follow_the_papers() {
        let factors = |schedule, warmup, at: [f64; 3]| {
            at.map(|progress| {
                (rate_factor(&TrainSettings { schedule, warmup, ..train_settings(1) }, 1, progress) * 1e3).round()
            })
        };
        assert_eq!(factors(Schedule::Steps, 0.0, [19.9 / 30.0, 20.0 / 30.0, 25.0 / 30.0]), [1000.0, 100.0, 10.0]);
        assert_eq!(factors(Schedule::Linear, 0.2, [0.1, 0.2, 0.75]), [450.0, 800.0, 250.0]);
    }
}
