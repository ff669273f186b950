//! AdamW over named tensors. tch's own optimizer cannot save its state, so it cannot resume.

use tch::Tensor;

use crate::compute::{self, AdamWStep, Slot};
use crate::settings::{Schedule, TrainSettings};
use crate::weights::{Part, Role, Weights};

/// The weights that share a learning rate.
struct Group {
    part: Part,
    names: Vec<String>,
    slots: Vec<Slot>,
}

pub struct AdamW([Group; 3]);

impl AdamW {
    pub fn new(weights: &Weights) -> Self {
        Self([Part::Encoder, Part::Fusion, Part::Ordering].map(|part| {
            let learned = weights.select(|role| role == Role::Learned(part));
            let (names, slots) = learned.into_iter().map(|(name, weight)| (name, Slot::new(&weight))).unzip();
            Group { part, names, slots }
        }))
    }

    /// Views of the moments, for a checkpoint to save or fill.
    pub fn state(&self) -> Vec<(String, Tensor)> {
        let moments = |(name, slot): (&String, &Slot)| {
            [("mean", &slot.mean), ("mean_square", &slot.mean_square)]
                .map(|(kind, moment)| (format!("adamw.{kind}.{name}"), moment.shallow_clone()))
        };
        self.0.iter().flat_map(|group| group.names.iter().zip(&group.slots)).flat_map(moments).collect()
    }

    pub fn weights(&self) -> impl Iterator<Item = &Tensor> {
        self.0.iter().flat_map(|group| &group.slots).map(|slot| &slot.weight)
    }

    pub fn forget_gradients(&self) {
        compute::forget_gradients(self.weights());
    }

    /// Makes update `number`, from 1, and takes the gradients away. `progress` is the share of training that is done.
    /// Returns their norm before clipping, as a scalar on the device.
    pub fn update(&self, settings: &TrainSettings, number: usize, progress: f64) -> Tensor {
        let norm = compute::gradient_norm(self.weights());
        let gradient_divisor = ((&norm + 1e-6) / settings.clip).clamp_min(1.0);
        for Group { part, slots, .. } in &self.0 {
            let step = AdamWStep {
                number: number as f64,
                rate: rate_of(settings, *part) * rate_factor(settings, progress),
                beta1: 0.9,
                beta2: 0.999,
                weight_decay: settings.weight_decay,
                epsilon: 1e-8,
            };
            compute::adamw(slots, &step, &gradient_divisor);
        }
        self.forget_gradients();
        norm
    }
}

fn rate_of(settings: &TrainSettings, part: Part) -> f64 {
    match part {
        Part::Encoder => settings.encoder_rate,
        Part::Fusion => settings.fusion_rate,
        Part::Ordering => settings.ordering_rate,
    }
}

pub fn rate_factor(settings: &TrainSettings, progress: f64) -> f64 {
    let warmth = if progress < settings.warmup { progress / settings.warmup } else { 1.0 };
    warmth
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
            let _norm = adamw.update(&settings, number, 0.0);
            reference.backward_step_clip_norm(&loss(&theirs), settings.clip);
        }
        assert!(!ours.allclose(&start, 0.0, 1e-2, false));
        assert!(ours.allclose(&theirs, 0.0, 1e-5, false));
    }

    #[test]
    fn schedules_follow_the_papers() {
        let factors = |schedule, warmup, at: [f64; 3]| {
            at.map(|progress| {
                (rate_factor(&TrainSettings { schedule, warmup, ..train_settings(1) }, progress) * 1e3).round()
            })
        };
        assert_eq!(factors(Schedule::Steps, 0.0, [19.9 / 30.0, 20.0 / 30.0, 25.0 / 30.0]), [1000.0, 100.0, 10.0]);
        assert_eq!(factors(Schedule::Linear, 0.2, [0.1, 0.2, 0.75]), [450.0, 800.0, 250.0]);
    }
}
