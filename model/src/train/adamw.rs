//! AdamW over named tensors. tch's own optimizer cannot save its state, so it cannot resume.

use tch::{Kind, Tensor};

use crate::settings::{Schedule, TrainSettings};
use crate::weights::{Part, Role, Weights};

const BETAS: (f64, f64) = (0.9, 0.999);
const EPSILON: f64 = 1e-8;

struct Slot {
    name: String,
    part: Part,
    weight: Tensor,
    mean: Tensor,
    mean_square: Tensor,
}

pub struct AdamW(Vec<Slot>);

impl AdamW {
    pub fn new(weights: &Weights) -> Self {
        let slots = [Part::Encoder, Part::Fusion, Part::Ordering].into_iter().flat_map(|part| {
            weights.select(|role| role == Role::Learned(part)).into_iter().map(move |(name, weight)| Slot {
                name,
                part,
                mean: weight.zeros_like(),
                mean_square: weight.zeros_like(),
                weight,
            })
        });
        Self(slots.collect())
    }

    /// Views of the moments, for a checkpoint to save or fill.
    pub fn state(&self) -> Vec<(String, Tensor)> {
        let moments = self
            .0
            .iter()
            .flat_map(|slot| [("mean", &slot.mean), ("mean_square", &slot.mean_square)].map(|m| (slot, m)));
        moments.map(|(slot, (kind, moment))| (format!("adamw.{kind}.{}", slot.name), moment.shallow_clone())).collect()
    }

    pub fn gradient_norm(&self) -> f64 {
        let gradients = self.0.iter().map(|slot| slot.weight.grad()).filter(Tensor::defined);
        Tensor::stack(&gradients.map(|gradient| gradient.norm()).collect::<Vec<_>>(), 0)
            .to_kind(Kind::Double)
            .norm()
            .double_value(&[])
    }

    /// Makes update `number`, from 1, out of gradients whose norm is `norm`, and clears them. `progress` is the share
    /// of training that is done.
    pub fn update(&mut self, settings: &TrainSettings, number: usize, progress: f64, norm: f64) {
        let _guard = tch::no_grad_guard();
        let clip = (settings.clip / (norm + 1e-6)).min(1.0);
        let mean_bias = 1.0 - BETAS.0.powf(number as f64);
        let root_bias = (1.0 - BETAS.1.powf(number as f64)).sqrt();
        for Slot { part, weight, mean, mean_square, .. } in &mut self.0 {
            let mut gradient = weight.grad();
            if !gradient.defined() {
                continue;
            }
            let rate = rate_of(settings, *part) * rate_factor(settings, progress);
            if clip < 1.0 {
                gradient *= clip;
            }
            let _ = mean.lerp_(&gradient, 1.0 - BETAS.0);
            // From here the gradient is scratch space: a temporary as large as a word table costs more than its sums.
            let _ = mean_square.lerp_(&gradient.square_(), 1.0 - BETAS.1);
            if rate > 0.0 {
                if settings.weight_decay > 0.0 {
                    *weight *= 1.0 - rate * settings.weight_decay;
                }
                let mut divisor = mean_square.sqrt_out(&gradient);
                divisor += EPSILON * root_bias;
                divisor *= -mean_bias / (rate * root_bias);
                let _ = weight.addcdiv_(mean, &divisor);
            }
            let _ = gradient.zero_();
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

fn rate_factor(settings: &TrainSettings, progress: f64) -> f64 {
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
