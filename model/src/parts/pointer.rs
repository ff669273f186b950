//! A Transformer decoder that points at one step after another (VOTA, equations 13 to 17).

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{Scorer, SetEncoder};
use crate::input::{ChoiceTargets, Choices, Packed};
use crate::layers::{BlockConfig, BlockNames, Decoder, Linear, Pass, sinusoids};
use crate::ordering::NextSteps;
use crate::weights::Scope;

pub struct StepVectors {
    /// For each procedure, its steps' vectors (equation 11).
    pub vectors: Packed,
    /// For each step, the paragraph encoder's states.
    pub tokens: Option<Packed>,
}

pub struct PointerShape {
    /// The blocks of the set encoder and of the decoder, and how many there are of each.
    pub context: (BlockConfig, usize),
    pub decoder: (BlockConfig, usize),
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
    /// `[procedures, steps, width]`
    plain: Tensor,
    /// `[procedures, steps, steps * width]`: for two different steps, the projected mean of the tokens of both, over the
    /// number of steps.
    relations: Option<Tensor>,
}

impl Pointer {
    pub fn new(scope: &Scope, shape: &PointerShape) -> Result<Self> {
        let (context, context_layers) = shape.context;
        let (decoder, decoder_layers) = shape.decoder;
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
    pub fn loss(&self, steps: &StepVectors, truth: &ChoiceTargets, pass: &Pass) -> Tensor {
        let context = self.context.forward(&steps.vectors, pass);
        let states = self.decoder.forward(decoder_input(&steps.vectors, &truth.choices), &context, pass);
        let log_probabilities = self.point(&states, &self.candidates(steps, &context), &truth.choices);
        if self.loss_per_step {
            truth.loss_per_choice(&log_probabilities)
        } else {
            truth.loss_of_orders(&log_probabilities)
        }
    }

    pub fn next_steps(&self, steps: StepVectors) -> NextSteps<'_> {
        let context = self.context.forward(&steps.vectors, &Pass::eval());
        let candidates = self.candidates(&steps, &context);
        Box::new(move |prefixes| {
            let choices = Choices::after(&steps.vectors.packing, prefixes);
            let memory = choices.own_sequences(&context);
            let states = self.decoder.lasts(decoder_input(&steps.vectors, &choices), &choices.packing, &memory);
            choices.answer(&self.point(&states, &candidates, &choices))
        })
    }

    fn candidates(&self, steps: &StepVectors, context: &Packed) -> Candidates {
        let procedures = &steps.vectors.packing;
        let relations = self.relation.as_ref().zip(steps.tokens.as_ref()).map(|(relation, tokens)| {
            let counts = procedures.pad(&tokens.packing.sizes());
            let sums = procedures.pad(&relation.forward(&tokens.mean().detach())) * &counts;
            let both = |values: &Tensor| values.unsqueeze(2) + values.unsqueeze(1);
            let same_step = Tensor::eye(procedures.longest() as i64, (Kind::Float, procedures.device()));
            let others: Tensor = 1.0 - same_step.unsqueeze(2);
            (both(&sums) * (others / both(&counts) / procedures.sizes().view([-1, 1, 1, 1]))).flatten(2, 3)
        });
        Candidates { plain: self.scorer.keys(&steps.vectors.rows, context), relations }
    }

    /// The log-probability of each step, for each choice.
    fn point(&self, states: &Packed, candidates: &Candidates, choices: &Choices) -> Tensor {
        let with_open_steps =
            |relations| choices.packing.pad(&choices.open_steps()).bmm(&choices.own_entries(relations));
        let relations = candidates.relations.as_ref().map(with_open_steps);
        choices.among_open(&self.scorer.logits(states, &choices.own_entries(&candidates.plain), relations))
    }
}

/// The start is a vector of zeros.
fn decoder_input(steps: &Packed, choices: &Choices) -> Packed {
    let x = choices.written(&steps.rows.narrow(0, 0, 1).zeros_like(), &steps.rows);
    x.with_rows(&x.rows + sinusoids(&x.packing.positions(), steps.rows.size()[1]))
}
