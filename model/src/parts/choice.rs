//! Choosing the next step among those that are not yet placed.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use crate::layers::{Linear, Packed, indices};
use crate::ordering::Order;
use crate::weights::Scope;

/// `g . tanh(W_d state + W_x candidate)` (VOTA, equation 16).
pub struct Scorer {
    pub state: Linear,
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

    /// `[steps, width]`: the terms that do not depend on the decoder.
    pub fn keys(&self, own: &Tensor, in_context: &Tensor) -> Tensor {
        self.own.iter().fold(self.candidate.forward(in_context), |keys, layer| keys + layer.forward(own))
    }

    /// `[queries, steps]`, for queries that have passed [`Self::state`]. `relations` is a further term for each query
    /// and step, `[queries, steps * width]`.
    pub fn logits(&self, queries: &Tensor, keys: &Tensor, relations: Option<Tensor>) -> Tensor {
        let mut terms = queries.unsqueeze(1) + keys;
        if let Some(relations) = relations {
            terms += relations.view_as(&terms);
        }
        self.score.forward(&terms.tanh()).squeeze_dim(2)
    }
}

/// What is placed before each choice of the true order. The last step is forced, so there is one fewer than steps.
pub fn true_prefixes(truth: &Order) -> Vec<&[usize]> {
    (0..truth.positions().len() - 1).map(|placed| &truth.positions()[..placed]).collect()
}

pub fn as_slices(prefixes: &[Vec<usize>]) -> Vec<&[usize]> {
    prefixes.iter().map(Vec::as_slice).collect()
}

/// A decoder's input for each prefix: `start`, `[s, width]`, then the prefix's rows of `steps`. So a prefix of k steps
/// gets s + k states.
pub fn after_start(start: &Tensor, steps: &Tensor, prefixes: &[impl AsRef<[usize]>]) -> Packed {
    let first = start.size()[0] as usize;
    let rows = |prefix: &[usize]| (0..first).chain(prefix.iter().map(|row| first + row)).collect();
    let sequences: Vec<Vec<usize>> = prefixes.iter().map(|prefix| rows(prefix.as_ref())).collect();
    Packed::gather(&Tensor::cat(&[start, steps], 0), &sequences)
}

/// `[prefixes, steps]`: whether the prefix holds the step.
pub fn placed_mask(prefixes: &[&[usize]], steps: i64, device: Device) -> Tensor {
    let is_placed = |prefix: &&[usize]| (0..steps as usize).map(|step| prefix.contains(&step)).collect::<Vec<_>>();
    Tensor::from_slice(&prefixes.iter().flat_map(is_placed).collect::<Vec<_>>()).view([-1, steps]).to(device)
}

/// `[prefixes, steps]`: the log-probability of each step coming next.
pub fn among_unplaced(logits: &Tensor, prefixes: &[&[usize]]) -> Tensor {
    let is_placed = placed_mask(prefixes, logits.size()[1], logits.device());
    logits.masked_fill(&is_placed, f64::NEG_INFINITY).log_softmax(1, Kind::Float)
}

/// For each row of `log_probabilities`, the negative of its entry for the same-numbered of `chosen`.
pub fn losses_of_choices(log_probabilities: &Tensor, chosen: &[usize]) -> Tensor {
    let chosen = chosen.iter().copied().take(log_probabilities.size()[0] as usize);
    -log_probabilities.gather(1, &indices(chosen, log_probabilities.device()).unsqueeze(1), false)
}

/// The mean of scalars, such as each procedure's loss.
pub fn mean_of(losses: impl Iterator<Item = Tensor>) -> Tensor {
    Tensor::stack(&losses.collect::<Vec<_>>(), 0).mean(Kind::Float)
}
