//! The sequence-level encoder and the pointer decoder (equations 13 to 17).

use std::iter::once;

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::layers::{
    Activation, BlockNames, BlockShape, Decoder, Encoder, LayerNorm, Linear, NormPlace, Packed, Pass, indices,
    sinusoids,
};
use crate::methods::{dim, to_f64s};
use crate::ordering::{Order, Scored, beam_search};
use crate::settings::VotaSettings;
use crate::weights::{Part, Role, Scope};

pub struct Pointer {
    /// Has no positions: the shown order means nothing.
    context: Encoder,
    context_norm: LayerNorm,
    decoder: Decoder,
    /// W_d, W_x and g of equation 16.
    state: Linear,
    candidate: Linear,
    score: Linear,
}

impl Pointer {
    pub fn new(scope: &Scope, width: i64, settings: &VotaSettings) -> Result<Self> {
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
            )?,
            state: matrix("state", width)?,
            candidate: matrix("candidate", width)?,
            score: matrix("score", 1)?,
        })
    }

    /// The mean over procedures of the true order's negative log-likelihood (equation 20).
    pub fn loss(&self, steps: &Packed, truths: &[&Order], pass: &Pass) -> Tensor {
        let context = self.in_context(steps, pass);
        let spans = steps.packing.spans();
        // The last step is forced, so the decoder makes one choice fewer than there are steps.
        let choices: Vec<(usize, &[usize])> =
            spans.iter().zip(truths).map(|(span, truth)| (span.start, &truth.positions()[..span.len() - 1])).collect();
        let prefixes =
            choices.iter().map(|&(start, chosen)| chosen[..chosen.len() - 1].iter().map(move |step| start + step));
        let states = self.decode(&steps.rows, prefixes, &context, pass);
        let (queries, keys) = (self.state.forward(&states.rows), self.candidate.forward(&context.rows));

        let likelihood = |procedure: usize| {
            let rows = |x: &Tensor, span: &std::ops::Range<usize>| x.narrow(0, span.start as i64, span.len() as i64);
            let chosen = choices[procedure].1;
            let placed: Vec<&[usize]> = (0..chosen.len()).map(|count| &chosen[..count]).collect();
            let queries = rows(&queries, &states.packing.spans()[procedure]);
            let log_probabilities = self.point(&queries, &rows(&keys, &spans[procedure]), &placed);
            let targets = indices(chosen.iter().copied(), keys.device()).unsqueeze(1);
            log_probabilities.gather(1, &targets, false).sum(Kind::Float)
        };
        -Tensor::stack(&(0..truths.len()).map(likelihood).collect::<Vec<_>>(), 0).mean(Kind::Float)
    }

    /// The most likely order of one procedure's steps.
    pub fn search(&self, steps: &Packed, width: usize) -> Scored {
        let pass = Pass::eval();
        let context = self.in_context(steps, &pass).rows;
        let (keys, count) = (self.candidate.forward(&context), context.size()[0] as usize);
        beam_search(count, width, |prefixes| {
            let memory = Packed::gather(&context, &vec![(0..count).collect(); prefixes.len()]);
            let states = self.decode(&steps.rows, prefixes.iter().map(|prefix| prefix.iter().copied()), &memory, &pass);
            let newest = states.packing.pad(&states.rows).select(1, -1);
            let placed: Vec<&[usize]> = prefixes.iter().map(Vec::as_slice).collect();
            to_f64s(&self.point(&self.state.forward(&newest), &keys, &placed))
        })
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
    fn point(&self, queries: &Tensor, keys: &Tensor, placed: &[&[usize]]) -> Tensor {
        let scores = self.score.forward(&(queries.unsqueeze(1) + keys.unsqueeze(0)).tanh()).squeeze_dim(2);
        let steps = keys.size()[0] as usize;
        let is_placed: Vec<bool> =
            placed.iter().flat_map(|placed| (0..steps).map(|step| placed.contains(&step))).collect();
        let is_placed = Tensor::from_slice(&is_placed).view_as(&scores).to(scores.device());
        scores.masked_fill(&is_placed, f64::NEG_INFINITY).log_softmax(1, None)
    }
}
