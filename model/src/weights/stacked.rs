//! The weights of linear layers, and their copies in bfloat16.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tch::{Kind, Tensor};

use crate::compute::cast_and_stack;

/// One or more named tensors that a layer uses as one, as attention does the weights of its queries, keys and values.
/// Files and the optimizer see them apart, under the names that checkpoints give them.
#[derive(Clone)]
pub struct Stacked(Arc<Mutex<Tensors>>);

struct Tensors {
    whole: Tensor,
    /// Equal slices of `whole` along its first dimension, which share its storage.
    chunks: Vec<Tensor>,
    /// Set during a forward pass in bfloat16.
    cast: Option<Tensor>,
}

impl Stacked {
    pub(super) fn new(whole: Tensor, chunks: Vec<Tensor>) -> Self {
        Self(Arc::new(Mutex::new(Tensors { whole, chunks, cast: None })))
    }

    /// The whole, through which gradients reach the chunks.
    pub fn get(&self) -> Tensor {
        let tensors = self.lock();
        match (&tensors.cast, &tensors.chunks[..]) {
            (Some(only), _) | (None, [only]) => only.shallow_clone(),
            (None, chunks) if chunks[0].requires_grad() => Tensor::cat(chunks, 0),
            (None, _) => tensors.whole.shallow_clone(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Tensors> {
        // Running out of memory is a panic that training recovers from.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// While it lives, these weights give their copies in bfloat16. Autocast would launch a kernel for each of them.
pub(super) struct Cast(Vec<Stacked>);

impl Cast {
    pub fn of(weights: &[Stacked]) -> Self {
        let guard = Self(weights.to_vec());
        let in_float32 = weights.iter().map(Stacked::lock).filter(|one| one.whole.kind() == Kind::Float);
        let (learned, others): (Vec<_>, Vec<_>) = in_float32.partition(|one| one.chunks[0].requires_grad());
        // Cast with the learned ones, the others would take gradients too.
        for mut group in [learned, others] {
            let casts = cast_and_stack(&group.iter().map(|one| &one.chunks[..]).collect::<Vec<_>>());
            for (one, cast) in group.iter_mut().zip(casts) {
                one.cast = Some(cast);
            }
        }
        guard
    }
}

impl Drop for Cast {
    fn drop(&mut self) {
        for weight in &self.0 {
            weight.lock().cast = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::compute::{Compute, linear, zero_grad};
    use crate::weights::{Init, TensorRole, Weights};

    const BF16: Compute = Compute { uses_bf16: true, ..Compute::CPU };

    #[test]
    fn one_cast_gives_autocasts_gradients_and_none_to_an_unused_weight() {
        let weights = Weights::new(Device::Cpu);
        let stacked = |names: &[Option<&str>]| weights.fresh(0).stacked(names, &[3, 5], Init::Normal(1.0)).unwrap();
        let used = stacked(&[Some("a"), Some("b")]);
        stacked(&[Some("unused")]);
        let named = weights.model();
        let x = Tensor::arange(20, (Kind::Float, Device::Cpu)).sin().view([4, 5]);
        let loss = || linear(&x, &used.get(), None).square().sum(Kind::Float);

        BF16.forward(loss).backward();
        let expected = [0, 1].map(|which| named[which].1.grad());
        zero_grad(named.iter().map(|(_, weight)| weight));
        weights.autocast(BF16, loss).backward();
        assert!(named[0].1.grad().equal(&expected[0]) && named[1].1.grad().equal(&expected[1]));
        assert!(!named[2].1.grad().defined());
        assert_eq!([weights.autocast(BF16, || used.get()).kind(), used.get().kind()], [Kind::BFloat16, Kind::Float]);
    }

    #[test]
    fn only_frozen_weights_are_kept_in_bfloat16() {
        for (role, kind) in [(TensorRole::Frozen, Kind::BFloat16), (TensorRole::TrainingState, Kind::Float)] {
            let weights = Weights::for_inference(BF16);
            let stacked = weights.fresh(0).with_role(role).stacked(&[Some("a"), None], &[2], Init::Constant(1.0));
            let whole = stacked.unwrap().get();
            assert_eq!(whole.kind(), kind);
            assert_eq!(crate::compute::read(&whole), [1.0, 1.0, 0.0, 0.0]);
        }
    }
}
