//! The sequence-level encoder and the pointer decoder (equations 13 to 17).

use std::iter::once;
use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::layers::{
    Activation, BlockNames, BlockShape, Decoder, Encoder, LayerNorm, Linear, NormPlace, Packed, Pass, indices,
    sinusoids,
};
use crate::methods::{dim, to_f64s};
use crate::ordering::{Order, Prediction, pointer_search};
use crate::settings::VotaSettings;
use crate::weights::{Part, Role, Scope};

pub struct StepVectors {
    /// For each procedure, its steps' vectors (equation 11).
    pub vectors: Packed,
    /// For each step, the paragraph encoder's states.
    pub tokens: Option<Packed>,
}

pub struct Pointer {
    /// Has no positions: the shown order means nothing.
    context: Encoder,
    context_norm: LayerNorm,
    decoder: Decoder,
    /// W_d, W_x and g of equation 16.
    state: Linear,
    candidate: Linear,
    score: Linear,
    /// The released code's two further terms: a step's own vector, and its relations to the unplaced steps.
    own: Option<Linear>,
    relation: Option<Linear>,
    loss_per_step: bool,
}

/// The terms of a step's score that do not depend on the decoder, for the steps of a batch.
struct Keys {
    /// `[steps, width]`
    plain: Tensor,
    /// `[steps, width]` and `[steps, 1]`: the projected mean of each step's tokens, and their number.
    tokens: Option<(Tensor, Tensor)>,
}

/// One procedure's part of the [`Keys`].
struct Candidates {
    plain: Tensor,
    /// `[steps, steps, width]`: for two different steps, the projected mean of the tokens of both, over `steps`.
    relations: Option<Tensor>,
}

impl Keys {
    fn of(&self, procedure: &Range<usize>) -> Candidates {
        let relations = self.tokens.as_ref().map(|(means, counts)| {
            let (steps, counts) = (procedure.len() as i64, rows(counts, procedure));
            let sums = rows(means, procedure) * &counts;
            let others = 1.0 - Tensor::eye(steps, (Kind::Float, counts.device())).unsqueeze(2);
            (sums.unsqueeze(1) + &sums) * (others / (counts.unsqueeze(1) + &counts) / steps)
        });
        Candidates { plain: rows(&self.plain, procedure), relations }
    }
}

fn rows(x: &Tensor, span: &Range<usize>) -> Tensor {
    x.narrow(0, span.start as i64, span.len() as i64)
}

impl Pointer {
    pub fn new(scope: &Scope, width: i64, has_text: bool, settings: &VotaSettings) -> Result<Self> {
        let shape = |hidden| BlockShape::stock(width, dim(settings.heads), dim(hidden), settings.dropout);
        let context_shape =
            BlockShape { activation: Activation::Gelu, norm: NormPlace::Before, ..shape(settings.sequence_hidden)? };
        let (context, layers) = (scope.at("sequence").with_role(Role::Learned(Part::Fusion)), settings.sequence_layers);
        let matrix = |name, outputs| Linear::without_bias(&scope.at("pointer").at(name), width, outputs);
        Ok(Self {
            context: Encoder::new(&context.at("layers"), &BlockNames::OWN, &context_shape, layers.get())?,
            context_norm: LayerNorm::new(&context.at("norm"), width, LayerNorm::EPSILON)?,
            decoder: Decoder::new(
                &scope.at("decoder"),
                &shape(settings.decoder_hidden)?,
                settings.decoder_layers.get(),
                true,
            )?,
            state: matrix("state", width)?,
            candidate: matrix("candidate", width)?,
            score: matrix("score", 1)?,
            own: settings.pointer_terms.then(|| matrix("own", width)).transpose()?,
            relation: (settings.pointer_terms && has_text).then(|| matrix("relation", width)).transpose()?,
            loss_per_step: settings.loss_per_step,
        })
    }

    /// The mean over procedures of the true order's negative log-likelihood (equation 20).
    pub fn loss(&self, steps: &StepVectors, truths: &[&Order], pass: &Pass) -> Tensor {
        let context = self.in_context(&steps.vectors, pass);
        let spans = steps.vectors.packing.spans();
        // The last step is forced, so the decoder makes one choice fewer than there are steps.
        let choices: Vec<(usize, &[usize])> =
            spans.iter().zip(truths).map(|(span, truth)| (span.start, &truth.positions()[..span.len() - 1])).collect();
        let prefixes =
            choices.iter().map(|&(start, chosen)| chosen[..chosen.len() - 1].iter().map(move |step| start + step));
        let states = self.decode(&steps.vectors.rows, prefixes, &context, pass);
        let (queries, keys) = (self.state.forward(&states.rows), self.keys(steps, &context.rows));

        let likelihood = |procedure: usize| {
            let chosen = choices[procedure].1;
            let placed: Vec<&[usize]> = (0..chosen.len()).map(|count| &chosen[..count]).collect();
            let queries = rows(&queries, &states.packing.spans()[procedure]);
            let log_probabilities = self.point(&queries, &keys.of(&spans[procedure]), &placed);
            let of_truth =
                log_probabilities.gather(1, &indices(chosen.iter().copied(), queries.device()).unsqueeze(1), false);
            if self.loss_per_step { of_truth.mean(Kind::Float) } else { of_truth.sum(Kind::Float) }
        };
        -Tensor::stack(&(0..truths.len()).map(likelihood).collect::<Vec<_>>(), 0).mean(Kind::Float)
    }

    /// The most likely order of one procedure's steps.
    pub fn search(&self, steps: &StepVectors, width: usize) -> Prediction {
        let pass = Pass::eval();
        let context = self.in_context(&steps.vectors, &pass).rows;
        let count = context.size()[0] as usize;
        let candidates = self.keys(steps, &context).of(&(0..count));
        let score_next = |prefixes: &[Vec<usize>]| {
            let memory = Packed::gather(&context, &vec![(0..count).collect(); prefixes.len()]);
            let placed: Vec<&[usize]> = prefixes.iter().map(Vec::as_slice).collect();
            let states = self.decode(&steps.vectors.rows, placed.iter().map(|one| one.iter().copied()), &memory, &pass);
            let newest = states.packing.pad(&states.rows).select(1, -1);
            to_f64s(&self.point(&self.state.forward(&newest), &candidates, &placed))
        };
        pointer_search(count, width, score_next)
    }

    fn keys(&self, steps: &StepVectors, context: &Tensor) -> Keys {
        let plain =
            self.own.iter().fold(self.candidate.forward(context), |x, own| x + own.forward(&steps.vectors.rows));
        let tokens = self.relation.as_ref().zip(steps.tokens.as_ref()).map(|(relation, tokens)| {
            let counts = indices(tokens.packing.spans().iter().map(Range::len), plain.device());
            (relation.forward(&tokens.mean().detach()), counts.to_kind(Kind::Float).unsqueeze(1))
        });
        Keys { plain, tokens }
    }

    fn in_context(&self, steps: &Packed, pass: &Pass) -> Packed {
        let states = self.context.forward(steps.with_rows(steps.rows.shallow_clone()), pass);
        states.with_rows(self.context_norm.forward(&states.rows))
    }

    /// The decoder's state before each choice, for prefixes given as rows of `steps`. Its input is zeros, then the
    /// vector of each step placed, so a prefix of k steps has k + 1 states.
    fn decode(
        &self,
        steps: &Tensor,
        prefixes: impl Iterator<Item = impl Iterator<Item = usize>>,
        memory: &Packed,
        pass: &Pass,
    ) -> Packed {
        let after_zeros = Tensor::cat(&[&steps.narrow(0, 0, 1).zeros_like(), steps], 0);
        let sequences: Vec<Vec<usize>> =
            prefixes.map(|prefix| once(0).chain(prefix.map(|row| row + 1)).collect()).collect();
        let x = Packed::gather(&after_zeros, &sequences);
        self.decoder.forward(x.with_rows(&x.rows + sinusoids(&x.packing.positions(), steps.size()[1])), memory, pass)
    }

    /// `[queries, steps]`: the log-probability of each step coming next, among those that the query has not `placed`.
    fn point(&self, queries: &Tensor, candidates: &Candidates, placed: &[&[usize]]) -> Tensor {
        let steps = candidates.plain.size()[0];
        let is_placed: Vec<bool> =
            placed.iter().flat_map(|placed| (0..steps as usize).map(|step| placed.contains(&step))).collect();
        let is_placed = Tensor::from_slice(&is_placed).view([-1, steps]).to(queries.device());
        let mut terms = queries.unsqueeze(1) + &candidates.plain;
        if let Some(relations) = &candidates.relations {
            terms += is_placed.logical_not().to_kind(Kind::Float).matmul(&relations.flatten(1, 2)).view_as(&terms);
        }
        let scores = self.score.forward(&terms.tanh()).squeeze_dim(2);
        scores.masked_fill(&is_placed, f64::NEG_INFINITY).log_softmax(1, Kind::Float)
    }
}
