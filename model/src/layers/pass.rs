//! Whether a forward pass trains, and where its randomness comes from.

use std::cell::{RefCell, RefMut};

use tch::{Device, Tensor};

use crate::random::Rng;

pub struct Pass {
    /// `None` outside training.
    rng: Option<RefCell<Rng>>,
    /// Epochs of training so far, with the fraction of this one.
    pub epochs: f64,
    pub drops_attention: bool,
}

impl Pass {
    pub fn eval() -> Self {
        Self { rng: None, epochs: 0.0, drops_attention: false }
    }

    pub fn train(rng: Rng, epochs: f64, drops_attention: bool) -> Self {
        Self { rng: Some(RefCell::new(rng)), epochs, drops_attention }
    }

    pub fn is_training(&self) -> bool {
        self.rng.is_some()
    }

    pub fn rng(&self) -> Option<RefMut<'_, Rng>> {
        self.rng.as_ref().map(RefCell::borrow_mut)
    }

    /// On the CPU the mask comes from this pass's own stream, 16 bits an element: libtorch's generator is shared by
    /// the whole process, and can cost more than the matrix product before it.
    pub fn dropout(&self, x: Tensor, rate: f64) -> Tensor {
        let Some(mut rng) = self.rng().filter(|_| rate > 0.0) else { return x };
        if x.device() != Device::Cpu {
            return x.dropout(rate, true);
        }
        let threshold = (rate * 65_536.0) as u16;
        // Bytes, since the mask is kept until the backward pass, and attention's are the largest tensors there are.
        let mut kept = vec![0u8; x.numel().next_multiple_of(4)];
        for four in kept.chunks_exact_mut(4) {
            let bits = rng.next_u64();
            for (lane, value) in four.iter_mut().enumerate() {
                *value = u8::from((bits >> (16 * lane)) as u16 >= threshold);
            }
        }
        (Tensor::from_slice(&kept[..x.numel()]).view_as(&x) * x).g_mul_scalar_(1.0 / (1.0 - rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::Kind;

    #[test]
    fn dropout_drops_its_share_keeps_the_mean_and_rests_outside_training() {
        let ones = || Tensor::ones([333, 301], (Kind::Float, Device::Cpu));
        let mean = |x: Tensor| x.mean(Kind::Float).double_value(&[]);
        let dropped = Pass::train(Rng::new(1), 0.0, true).dropout(ones(), 0.25);
        assert!((mean(dropped.eq(0.0)) - 0.25).abs() < 0.005);
        assert!((mean(dropped) - 1.0).abs() < 0.01);
        assert!(Pass::eval().dropout(ones(), 0.25).equal(&ones()));
    }
}
