//! Whether a forward pass trains, and where its randomness comes from.

use std::cell::RefCell;

use tch::Tensor;

use crate::compute;
use crate::input::{Packed, Packing};
use crate::random::{Rng, mix};

#[derive(Default)]
pub struct Pass {
    /// `None` means evaluation mode.
    rng: Option<RefCell<Rng>>,
    /// Epochs of training so far, with the fraction of this one.
    pub epochs: f64,
    pub drops_attention: bool,
    /// Set if this pass covers only part of a batch, and the method's loss has in-batch negatives.
    pub global: Option<GlobalBatch>,
    /// The text encoder's output, if computing the contrastive keys has already produced it.
    pub encoded_text: Option<Packed>,
}

/// What a micro-batch needs to know about the whole batch, across all ranks.
pub struct GlobalBatch {
    /// The contrastive keys of the whole batch, with a row for each step.
    pub keys: Tensor,
    /// The row of this micro-batch's first step.
    pub first_step: i64,
    /// This micro-batch's fraction of the whole batch, by which the trainer will multiply its loss.
    pub fraction: f64,
}

impl Pass {
    pub fn eval() -> Self {
        Self::default()
    }

    pub fn train(rng: Rng, epochs: f64, drops_attention: bool) -> Self {
        Self { rng: Some(RefCell::new(rng)), epochs, drops_attention, ..Self::default() }
    }

    pub fn is_training(&self) -> bool {
        self.rng.is_some()
    }

    /// In training, returns a new generator for each sequence. It depends on the sequence's seed and on the number of
    /// earlier calls, and not on the rest of the batch.
    pub fn rngs(&self, sequences: &Packing) -> Option<Vec<Rng>> {
        let draw = self.rng.as_ref()?.borrow_mut().next_u64();
        Some(sequences.seeds().iter().map(|seed| Rng::new(mix(draw ^ seed.0))).collect())
    }

    /// `rows`, `[rows, width]`, are those of `sequences`.
    pub fn dropout(&self, rows: Tensor, sequences: &Packing, rate: f64) -> Tensor {
        let Some(rngs) = self.rngs(sequences).filter(|_| rate > 0.0) else { return rows };
        let width = rows.size()[1] as usize;
        compute::dropout(rows, rate, |kept| {
            for (span, mut rng) in sequences.spans().iter().zip(rngs) {
                fill_dropout_mask(&mut kept[span.start * width..span.end * width], rate, &mut rng);
            }
        })
    }
}

/// Sets each byte to 0 at `rate`, and else to 1. It takes 16 bits for each.
pub(super) fn fill_dropout_mask(kept: &mut [u8], rate: f64, rng: &mut Rng) {
    let threshold = (rate * 65_536.0) as u16;
    let mut draw_four = || {
        let bits = rng.next_u64();
        [0, 16, 32, 48].map(|shift| u8::from((bits >> shift) as u16 >= threshold))
    };
    let (fours, rest) = kept.as_chunks_mut();
    fours.fill_with(&mut draw_four);
    rest.copy_from_slice(&draw_four()[..rest.len()]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use tch::{Device, Kind};

    #[test]
    fn dropout_drops_its_share_keeps_the_mean_and_rests_outside_training() {
        let ones = || Tensor::ones([333, 301], (Kind::Float, Device::Cpu));
        let mean = |x: Tensor| x.mean(Kind::Float).double_value(&[]);
        let sequences = &Packing::new([111; 3], Device::Cpu);
        let dropped = Pass::train(Rng::new(1), 0.0, true).dropout(ones(), sequences, 0.25);
        assert!(!dropped.get(0).equal(&dropped.get(111)), "each sequence has a mask of its own");
        assert!((mean(dropped.eq(0.0)) - 0.25).abs() < 0.005);
        assert!((mean(dropped) - 1.0).abs() < 0.01);
        assert!(Pass::eval().dropout(ones(), sequences, 0.25).equal(&ones()));
    }
}
