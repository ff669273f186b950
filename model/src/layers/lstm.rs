//! One LSTM layer. It is written out, since libtorch's own wants its weights in one buffer on a GPU.

use anyhow::Result;
use tch::Tensor;

use super::Linear;
use crate::input::Packed;
use crate::weights::Scope;

pub struct Lstm {
    /// Each gives the input, forget, cell and output gates side by side.
    input: Linear,
    recurrent: Linear,
    width: i64,
}

impl Lstm {
    pub fn new(scope: &Scope, inputs: i64, width: i64) -> Result<Self> {
        let input = Linear::new(&scope.at("input"), inputs, 4 * width)?;
        Ok(Self { input, recurrent: Linear::without_bias(&scope.at("recurrent"), width, 4 * width)?, width })
    }

    /// The state after each row. It begins as `start`, `[sequences, width]`, or as zeros; the cell always as zeros.
    pub fn forward(&self, x: &Packed, start: Option<&Tensor>) -> Packed {
        let inputs = x.packing.pad(&self.input.forward(&x.rows));
        let mut cell = Tensor::zeros([inputs.size()[0], self.width], (inputs.kind(), inputs.device()));
        let mut state = start.unwrap_or(&cell).shallow_clone();
        let advance = |input: Tensor| {
            let gates = (input + self.recurrent.forward(&state)).chunk(4, 1);
            cell = gates[1].sigmoid() * &cell + gates[0].sigmoid() * gates[2].tanh();
            state = gates[3].sigmoid() * cell.tanh();
            state.shallow_clone()
        };
        let states: Vec<Tensor> = inputs.unbind(1).into_iter().map(advance).collect();
        x.with_rows(x.packing.unpad(&Tensor::stack(&states, 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::weights::Weights;
    use tch::{Device, Kind};

    #[test]
    fn follows_the_lstm_of_libtorch_whatever_else_is_in_the_batch() {
        let weights = Weights::new(Device::Cpu);
        let lstm = Lstm::new(&weights.fresh(0), 3, 5).unwrap();
        let waves = |rows, width| Tensor::arange(rows * width, (Kind::Float, Device::Cpu)).sin().view([rows, width]);
        let rows = waves(6, 3);
        let start = waves(2, 5);
        let found = lstm.forward(&Packed::new(rows.copy(), [2, 4]), Some(&start)).rows.narrow(0, 0, 2);

        let [bias, input, recurrent] = <[Tensor; 3]>::try_from(weights.fresh(0).tensors()).unwrap();
        let first = [start.get(0).view([1, 1, 5]), start.get(0).zeros_like().view([1, 1, 5])];
        let tensors = [input, recurrent, bias.zeros_like(), bias];
        let expected = rows.narrow(0, 0, 2).unsqueeze(0).lstm(&first, &tensors, true, 1, 0.0, false, false, true).0;
        assert!(found.allclose(&expected.get(0), 0.0, 1e-6, false));
    }
}
