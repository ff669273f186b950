//! A Transformer decoder that points at one step after another (VOTA, equations 13 to 17).

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{
    Scorer, SetEncoder, after_start, among_unplaced, as_slices, losses_of_choices, mean_of, placed_mask, true_prefixes,
};
use crate::layers::{BlockNames, BlockShape, Decoder, Linear, Packed, Pass, indices, sinusoids};
use crate::methods::{NextSteps, to_f64s};
use crate::ordering::Order;
use crate::weights::Scope;

pub struct StepVectors {
    /// For each procedure, its steps' vectors (equation 11).
    pub vectors: Packed,
    /// For each step, the paragraph encoder's states.
    pub tokens: Option<Packed>,
}

pub struct PointerShape {
    /// The blocks of the set encoder and of the decoder, and how many there are of each.
    pub context: (BlockShape, usize),
    pub decoder: (BlockShape, usize),
    /// Two terms of the released code: a step's own vector, and its relations to the unplaced steps.
    pub own_term: bool,
    pub relation_term: bool,
    /// Whether a procedure's loss is divided by its number of choices.
    pub loss_per_step: bool,
}

pub struct Pointer {
    context: SetEncoder,
    decoder: Decoder,
    scorer: Scorer,
    relation: Option<Linear>,
    loss_per_step: bool,
}

/// The terms of a step's score that do not depend on the decoder.
struct Candidates {
    /// `[steps, width]`
    plain: Tensor,
    /// `[steps, steps * width]`: for two different steps, the projected mean of the tokens of both, over `steps`.
    relations: Option<Tensor>,
}

impl Pointer {
    pub fn new(scope: &Scope, shape: &PointerShape) -> Result<Self> {
        let ((context, context_layers), (decoder, decoder_layers)) = (shape.context, shape.decoder);
        let relation = || Linear::without_bias(&scope.at("pointer.relation"), decoder.width, decoder.width);
        Ok(Self {
            context: SetEncoder::new(&scope.at("sequence"), &context, context_layers)?,
            decoder: Decoder::new(&scope.at("decoder"), &BlockNames::OWN, &decoder, decoder_layers, true)?,
            scorer: Scorer::new(&scope.at("pointer"), decoder.width, shape.own_term)?,
            relation: shape.relation_term.then(relation).transpose()?,
            loss_per_step: shape.loss_per_step,
        })
    }

    /// The mean over procedures of the true order's negative log-likelihood (equation 20).
    pub fn loss(&self, steps: &StepVectors, truths: &[&Order], pass: &Pass) -> Tensor {
        let context = self.context.forward(&steps.vectors, pass);
        let spans = steps.vectors.packing.spans().iter().zip(truths);
        let longest_prefixes: Vec<Vec<usize>> = spans
            .map(|(span, truth)| truth.positions()[..span.len() - 2].iter().map(|step| span.start + step).collect())
            .collect();
        let states = self.decoder.forward(decoder_input(&steps.vectors.rows, &longest_prefixes), &context, pass);
        let queries = states.with_rows(self.scorer.state.forward(&states.rows));
        mean_of(self.candidates(steps, &context.rows).iter().zip(truths).enumerate().map(
            |(at, (candidates, truth))| {
                let log_probabilities = self.point(&queries.sequence(at), candidates, &true_prefixes(truth));
                let losses = losses_of_choices(&log_probabilities, truth.positions());
                if self.loss_per_step { losses.mean(Kind::Float) } else { losses.sum(Kind::Float) }
            },
        ))
    }

    /// For the steps of one procedure.
    pub fn next_steps(&self, steps: StepVectors) -> NextSteps<'_> {
        let pass = Pass::eval();
        let context = self.context.forward(&steps.vectors, &pass);
        let candidates = self.candidates(&steps, &context.rows).remove(0);
        Box::new(move |prefixes| {
            let states = self.decoder.lasts(decoder_input(&steps.vectors.rows, prefixes), &context, &pass);
            to_f64s(&self.point(&self.scorer.state.forward(&states), &candidates, &as_slices(prefixes)))
        })
    }

    /// For each procedure.
    fn candidates(&self, steps: &StepVectors, context: &Tensor) -> Vec<Candidates> {
        let each = |rows: Tensor| steps.vectors.with_rows(rows);
        let plain = each(self.scorer.keys(&steps.vectors.rows, context));
        let tokens = self.relation.as_ref().zip(steps.tokens.as_ref()).map(|(relation, tokens)| {
            let counts = indices(tokens.packing.lengths(), context.device()).to_kind(Kind::Float).unsqueeze(1);
            (each(relation.forward(&tokens.mean().detach())), each(counts))
        });
        let of_procedure = |(procedure, steps): (usize, usize)| {
            let relations = tokens.as_ref().map(|(means, counts)| {
                let (steps, counts) = (steps as i64, counts.sequence(procedure));
                let sums = means.sequence(procedure) * &counts;
                let others: Tensor = 1.0 - Tensor::eye(steps, (Kind::Float, counts.device())).unsqueeze(2);
                ((sums.unsqueeze(1) + &sums) * (others / (counts.unsqueeze(1) + &counts) / steps)).flatten(1, 2)
            });
            Candidates { plain: plain.sequence(procedure), relations }
        };
        plain.packing.lengths().enumerate().map(of_procedure).collect()
    }

    fn point(&self, queries: &Tensor, candidates: &Candidates, prefixes: &[&[usize]]) -> Tensor {
        let relations = candidates.relations.as_ref().map(|relations| {
            let is_placed = placed_mask(prefixes, relations.size()[0], queries.device());
            is_placed.logical_not().to_kind(Kind::Float).matmul(relations)
        });
        among_unplaced(&self.scorer.logits(queries, &candidates.plain, relations), prefixes)
    }
}

/// A row for each choice, for prefixes given as rows of `steps`. The first is zeros.
fn decoder_input(steps: &Tensor, prefixes: &[Vec<usize>]) -> Packed {
    let x = after_start(&steps.narrow(0, 0, 1).zeros_like(), steps, prefixes);
    x.with_rows(&x.rows + sinusoids(&x.packing.positions(), steps.size()[1]))
}
