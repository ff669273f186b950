//! Scoring each step as the next one.

use anyhow::Result;
use tch::Tensor;

use crate::input::Packed;
use crate::layers::Linear;
use crate::weights::Scope;

/// `g . tanh(W_d state + W_x candidate)` (VOTA, equation 16).
pub struct Scorer {
    state: Linear,
    candidate: Linear,
    /// A further term, of the step's vector as it was before it met the others.
    own: Option<Linear>,
    score: Linear,
}

impl Scorer {
    pub fn new(scope: &Scope, width: i64, has_own_term: bool) -> Result<Self> {
        let matrix = |name, outputs| Linear::without_bias(&scope.at(name), width, outputs);
        Ok(Self {
            state: matrix("state", width)?,
            candidate: matrix("candidate", width)?,
            own: has_own_term.then(|| matrix("own", width)).transpose()?,
            score: matrix("score", 1)?,
        })
    }

    /// `[procedures, steps, width]`: the terms that do not depend on the decoder.
    pub fn keys(&self, own: &Tensor, in_context: &Packed) -> Tensor {
        let keys = self.candidate.forward(&in_context.rows);
        in_context.packing.pad(&self.own.iter().fold(keys, |keys, layer| keys + layer.forward(own)))
    }

    /// `[states, steps]`. `states` has a sequence for each procedure of `keys`. `relations` is a further term,
    /// `[procedures, most states, steps * width]`.
    pub fn logits(&self, states: &Packed, keys: &Tensor, relations: Option<Tensor>) -> Tensor {
        let queries = states.packing.pad(&self.state.forward(&states.rows));
        let mut terms = queries.unsqueeze(2) + keys.unsqueeze(1);
        if let Some(relations) = relations {
            terms += relations.view_as(&terms);
        }
        states.packing.unpad(&self.score.forward(&terms.tanh_()).squeeze_dim(3))
    }
}
