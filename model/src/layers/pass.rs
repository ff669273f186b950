//! Whether a forward pass trains, and where its randomness comes from.

use std::cell::{RefCell, RefMut};

use tch::Tensor;

use crate::compute;
use crate::random::Rng;

#[derive(Default)]
pub struct Pass {
    /// `None` outside training.
    rng: Option<RefCell<Rng>>,
    /// Epochs of training so far, with the fraction of this one.
    pub epochs: f64,
    pub drops_attention: bool,
    /// Given if the pass is over a piece of a batch, and the method's procedures meet in its loss.
    pub whole: Option<WholeBatch>,
}

/// What a piece knows of the batch that it was cut from.
pub struct WholeBatch {
    /// The method's previews of all the pieces, with a row for each step.
    pub previews: Tensor,
    /// The row of this piece's first step.
    pub first_step: i64,
    /// By which the trainer will multiply this piece's loss, beside the others'.
    pub share: f64,
}

impl Pass {
    pub fn eval() -> Self {
        Self::default()
    }

    pub fn train(rng: Rng, epochs: f64, drops_attention: bool) -> Self {
        Self { rng: Some(RefCell::new(rng)), epochs, drops_attention, whole: None }
    }

    pub fn is_training(&self) -> bool {
        self.rng.is_some()
    }

    pub fn rng(&self) -> Option<RefMut<'_, Rng>> {
        self.rng.as_ref().map(RefCell::borrow_mut)
    }

    pub fn dropout(&self, x: Tensor, rate: f64) -> Tensor {
        match self.rng() {
            Some(mut rng) if rate > 0.0 => compute::dropout(x, rate, &mut rng),
            _ => x,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::{Device, Kind};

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
