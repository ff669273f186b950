//! AdamW over named tensors. tch's own optimizer cannot save its state, so it cannot resume.

use tch::{Kind, Tensor};

use crate::settings::{Schedule, TrainSettings};
use crate::shim::{self, AdamWStep};
use crate::weights::{Part, Role, Weights};

/// The weights that share a learning rate.
struct Group {
    part: Part,
    names: Vec<String>,
    /// Each weight, with the running means of its gradient and of that gradient's square.
    slots: Vec<[Tensor; 3]>,
}

pub struct AdamW([Group; 3]);

impl AdamW {
    pub fn new(weights: &Weights) -> Self {
        Self([Part::Encoder, Part::Fusion, Part::Ordering].map(|part| {
            let slot = |(name, weight): (_, Tensor)| {
                (name, [weight.shallow_clone(), weight.zeros_like(), weight.zeros_like()])
            };
            let (names, slots) = weights.select(|role| role == Role::Learned(part)).into_iter().map(slot).unzip();
            Group { part, names, slots }
        }))
    }

    /// Views of the moments, for a checkpoint to save or fill.
    pub fn state(&self) -> Vec<(String, Tensor)> {
        let moments = |(name, [_, mean, mean_square]): (&String, &[Tensor; 3])| {
            [("mean", mean), ("mean_square", mean_square)]
                .map(|(kind, moment)| (format!("adamw.{kind}.{name}"), moment.shallow_clone()))
        };
        self.0.iter().flat_map(|group| group.names.iter().zip(&group.slots)).flat_map(moments).collect()
    }

    pub fn gradient_norm(&self) -> f64 {
        let gradients = self.0.iter().flat_map(|group| &group.slots).map(|[weight, ..]| weight.grad());
        let squares =
            gradients.filter(Tensor::defined).map(|gradient| gradient.reshape(-1)).map(|flat| flat.dot(&flat));
        Tensor::stack(&squares.collect::<Vec<_>>(), 0).sum(Kind::Double).double_value(&[]).sqrt()
    }

    /// Makes update `number`, from 1, out of gradients whose norm is `norm`, and takes them away. `progress` is the
    /// share of training that is done.
    pub fn update(&mut self, settings: &TrainSettings, number: usize, progress: f64, norm: f64) {
        for Group { part, slots, .. } in &self.0 {
            let step = AdamWStep {
                number: number as f64,
                rate: rate_of(settings, *part) * rate_factor(settings, progress),
                beta1: 0.9,
                beta2: 0.999,
                weight_decay: settings.weight_decay,
                epsilon: 1e-8,
                gradient_divisor: ((norm + 1e-6) / settings.clip).max(1.0),
            };
            shim::adamw(slots, &step).expect("`guarded` makes this an error, as it does all of libtorch's failures");
        }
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
    use tch::Device;
    use tch::nn::{self, OptimizerConfig};

    #[test]
    fn follows_the_adamw_of_libtorch() {
        let settings = TrainSettings { weight_decay: 0.1, schedule: Schedule::Steps, ..train_settings(1) };
        let weights = Weights::new(Device::Cpu);
        let ours = weights.fresh(1).tensor("w", &[50], Init::Normal(1.0)).unwrap();
        let store = nn::VarStore::new(Device::Cpu);
        let theirs = store.root().var_copy("w", &ours);
        let start = ours.detach().copy();
        let mut reference = nn::AdamW::default().wd(0.1).build(&store, settings.ordering_rate).unwrap();
        let mut adamw = AdamW::new(&weights);
        let loss = |w: &Tensor| (w.sin() * w).sum(Kind::Float);
        for number in 1..=20 {
            loss(&ours).backward();
            adamw.update(&settings, number, 0.0, adamw.gradient_norm());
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
