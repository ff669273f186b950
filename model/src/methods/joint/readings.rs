//! Test-time augmentation. The encoder sees positions, so a step's state varies with the order in which it is read.

use tch::Tensor;

use crate::encoders::TextEncoder;
use crate::input::{Batch, Packed, Step};
use crate::layers::Pass;
use crate::random::Rng;

/// A procedure is read again only while all its readings together stay within this many tokens.
const MAX_TOKENS: usize = 512;

/// `[steps, width]`: each step's mean state over up to `most` orders of its procedure.
pub fn mean_states(encoder: &TextEncoder, batch: &Batch, most: usize) -> Tensor {
    let mut readings: Vec<Vec<Step>> = Vec::new();
    let mut rows_of_step = vec![Vec::new(); batch.all_steps().count()];
    let mut rows = 0..;
    for (steps, span) in batch.procedures.iter().zip(batch.steps.spans()) {
        let tokens = steps[0].title.len() + steps.iter().map(|step| step.tokens.len() + 1).sum::<usize>();
        for order in orders(steps.len()).take((MAX_TOKENS / tokens).clamp(1, most)) {
            order.iter().zip(&mut rows).for_each(|(&step, row)| rows_of_step[span.start + step].push(row));
            readings.push(order.iter().map(|&step| steps[step].clone()).collect());
        }
    }
    let layout = encoder.format.under_titles()(&readings, batch.device());
    Packed::gather(&encoder.encode(&layout, &Pass::eval()).mean(), rows_of_step).mean()
}

/// The order as shown, and then shuffles. Each is followed by its reverse, which cancels a bias of position.
fn orders(steps: usize) -> impl Iterator<Item = Vec<usize>> {
    let mut rng = Rng::keyed(0, "readings");
    let shuffled = move |order: &Vec<usize>| {
        let mut next = order.clone();
        rng.shuffle(&mut next);
        Some(next)
    };
    let forwards = std::iter::successors(Some((0..steps).collect()), shuffled);
    forwards.flat_map(|order| [order.clone(), order.into_iter().rev().collect()])
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::encoders::miniature;
    use crate::input::Collator;
    use crate::weights::Weights;

    #[test]
    fn two_readings_give_a_step_the_same_state_in_an_order_and_in_its_reverse() {
        let folder = tempfile::tempdir().unwrap();
        miniature::write_bert(folder.path(), 0.1).unwrap();
        let encoder = TextEncoder::open(&Weights::new(Device::Cpu).fresh(0), folder.path()).unwrap();
        let steps = |tokens: [u32; 3]| tokens.map(|token| Step { tokens: vec![token], ..Step::default() }).into();
        let batch = Collator::default().batch(vec![steps([7, 8, 9]), steps([9, 8, 7])], Device::Cpu);
        let agree = |readings| {
            let states = mean_states(&encoder, &batch, readings).chunk(2, 0);
            states[0].allclose(&states[1].flip(0), 1e-5, 1e-5, false)
        };
        assert!(agree(2) && !agree(1));
    }
}
