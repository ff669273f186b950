//! Whether a forward pass trains, and where its randomness comes from.

use std::cell::RefCell;

use tch::Tensor;

use crate::compute;
use crate::input::{Packed, Packing};
use crate::random::{Rng, mix};

#[derive(Default)]
pub struct Pass {
    /// `None` outside training.
    rng: Option<RefCell<Rng>>,
    /// Epochs of training so far, with the fraction of this one.
    pub epochs: f64,
    pub drops_attention: bool,
    /// Given if the pass is over only some of a batch, and the method's procedures meet in its loss.
    pub whole: Option<WholeBatch>,
    /// The encoded text, if a preview in this pass has read it already.
    pub tokens: Option<Packed>,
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
        Self { rng: Some(RefCell::new(rng)), epochs, drops_attention, ..Self::default() }
    }

    pub fn is_training(&self) -> bool {
        self.rng.is_some()
    }

    /// In training, a new generator for each sequence. It follows from the sequence's name and from the draws that the
    /// pass has made, and not from what shares the batch.
    pub fn draws(&self, sequences: &Packing) -> Option<Vec<Rng>> {
        let draw = self.rng.as_ref()?.borrow_mut().next_u64();
        Some(sequences.names().iter().map(|name| Rng::new(mix(draw ^ name.0))).collect())
    }

    /// `rows`, `[rows, width]`, are those of `sequences`.
    pub fn dropout(&self, rows: Tensor, sequences: &Packing, rate: f64) -> Tensor {
        let Some(draws) = self.draws(sequences).filter(|_| rate > 0.0) else { return rows };
        let width = rows.size()[1] as usize;
        compute::dropout(rows, rate, |kept| {
            for (span, mut rng) in sequences.spans().iter().zip(draws) {
                draw_kept(&mut kept[span.start * width..span.end * width], rate, &mut rng);
            }
        })
    }
}

/// Sets each byte to 0 at `rate`, and else to 1. It takes 16 bits for each.
pub(super) fn draw_kept(kept: &mut [u8], rate: f64, rng: &mut Rng) {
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
