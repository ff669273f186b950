//! A choice is one decoding step, at which a decoder picks the next step of a procedure. Training has one for each
//! prefix of the true order (teacher forcing), and a search has one for each beam.

use tch::{Kind, Tensor};

use super::{Packed, Packing, Selection};
use crate::compute::{indices, read, send};
use crate::ordering::{Order, Prefix};

/// A row for each choice. Logits are `[choices, steps of the batch's longest procedure]`.
pub struct Choices {
    /// The steps that are placed before each choice. A procedure's choices are adjacent.
    pub prefixes: Vec<Prefix>,
    /// A sequence for each procedure that has any.
    pub packing: Packing,
    steps: Packing,
    /// True for a step that is placed, and for padding.
    is_closed: Tensor,
    /// Selects the decoder's input from a table whose row 0 is the start token, followed by the batch's steps.
    written: Selection,
}

impl Choices {
    /// For one round of a search. The decoder reads each prefix as a sequence, whose last state makes the choice.
    pub fn after(steps: &Packing, prefixes: &[Prefix]) -> Self {
        Self::new(steps, prefixes.to_vec(), prefixes)
    }

    fn new(steps: &Packing, prefixes: Vec<Prefix>, written: &[Prefix]) -> Self {
        let device = steps.device();
        let rows_of = |prefix: &Prefix| {
            let first = 1 + steps.spans()[prefix.procedure].start;
            std::iter::once(0).chain(prefix.placed.iter().map(|step| first + step)).collect::<Vec<_>>()
        };
        let seed_of = |prefix: &Prefix| steps.seeds()[prefix.procedure];
        let by_procedure = || prefixes.chunk_by(|a, b| a.procedure == b.procedure);
        Self {
            packing: Packing::new(by_procedure().map(<[Prefix]>::len), device)
                .with_seeds(by_procedure().map(|own| seed_of(&own[0]))),
            steps: steps.clone(),
            is_closed: mask(steps, &prefixes, true, |placed| placed),
            written: Selection::new(written.iter().map(rows_of), device).with_seeds(written.iter().map(seed_of)),
            prefixes,
        }
    }

    /// A decoder's input: `start`, `[1, width]`, and then the placed ones of `steps`, `[steps of the batch, width]`.
    pub fn written(&self, start: &Tensor, steps: &Tensor) -> Packed {
        self.written.of(&Tensor::cat(&[start, steps], 0))
    }

    /// The numbers in the batch of the procedures that have a choice. In a search, short ones end first.
    fn procedures(&self) -> impl Iterator<Item = usize> {
        self.packing.spans().iter().map(|span| self.prefixes[span.start].procedure)
    }

    fn has_all_procedures(&self) -> bool {
        self.packing.count() == self.steps.count()
    }

    /// Out of an entry for each procedure of the batch, those of the procedures that have a choice.
    pub fn own_entries(&self, entries: &Tensor) -> Tensor {
        if self.has_all_procedures() {
            return entries.shallow_clone();
        }
        entries.index_select(0, &indices(self.procedures(), entries.device()))
    }

    /// As [`Self::own_entries`], for packed sequences.
    pub fn own_sequences(&self, sequences: &Packed) -> Packed {
        if self.has_all_procedures() { sequences.clone() } else { sequences.select(self.procedures()) }
    }

    /// 1 for each step that can still be chosen, and else 0.
    pub fn open_steps(&self) -> Tensor {
        self.is_closed.logical_not().to_kind(Kind::Float)
    }

    /// 1 for the step that was placed `back` steps before the last, and else 0.
    pub fn placed_earlier(&self, back: usize) -> Tensor {
        let step = mask(&self.steps, &self.prefixes, false, |placed| match placed.len().checked_sub(back + 1) {
            Some(at) => &placed[at..=at],
            None => &[],
        });
        step.to_kind(Kind::Float)
    }

    /// The log-probability of each step coming next, among those that are not placed.
    pub fn among_open(&self, logits: &Tensor) -> Tensor {
        logits.masked_fill(&self.is_closed, f64::NEG_INFINITY).log_softmax(1, Kind::Float)
    }

    /// The log-probability of each step coming next, among all steps of the procedure.
    pub fn among_all(&self, logits: &Tensor) -> Tensor {
        let is_padding = mask(&self.steps, &self.prefixes, true, |_| &[]);
        logits.masked_fill(&is_padding, f64::NEG_INFINITY).log_softmax(1, Kind::Float)
    }

    /// Copies each choice's scores to the host. This is the only synchronization in a round of the search.
    pub fn answer(&self, scores: &Tensor) -> Vec<Vec<f64>> {
        let scores = read(scores);
        let rows = scores.chunks(self.steps.longest()).zip(&self.prefixes);
        rows.map(|(row, prefix)| row[..self.steps.spans()[prefix.procedure].len()].to_vec()).collect()
    }
}

/// `[prefixes, longest]`: true for the steps that are `picked` from each prefix, and `padding` past a procedure's end.
fn mask(steps: &Packing, prefixes: &[Prefix], padding: bool, picked: impl Fn(&[usize]) -> &[usize]) -> Tensor {
    let mut mask = vec![padding; prefixes.len() * steps.longest()];
    for (row, prefix) in mask.chunks_mut(steps.longest()).zip(prefixes) {
        row[..steps.spans()[prefix.procedure].len()].fill(false);
        picked(&prefix.placed).iter().for_each(|&step| row[step] = true);
    }
    send(&mask, steps.device()).view([-1, steps.longest() as i64])
}

/// Which steps of an order count as chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum ChoiceScope {
    /// The last step is the only one left, so it needs no choice.
    AllButLast,
    /// For a decoder that could repeat a step.
    All,
}

/// Teacher-forcing targets. The decoder reads one sequence for each procedure, and each state makes one choice.
pub struct ChoiceTargets {
    pub choices: Choices,
    /// `[choices, 1]`
    chosen: Tensor,
    shares: Tensor,
}

impl ChoiceTargets {
    pub(super) fn new(steps: &Packing, truths: &[Order], choice_scope: ChoiceScope) -> Self {
        let mut prefixes = Vec::new();
        let mut chosen = Vec::new();
        let mut longest_prefixes = Vec::new();
        for (procedure, truth) in truths.iter().enumerate() {
            let order = truth.positions();
            let count = if choice_scope == ChoiceScope::All { order.len() } else { order.len() - 1 };
            prefixes.extend((0..count).map(|placed| Prefix { procedure, placed: order[..placed].to_vec() }));
            chosen.extend(&order[..count]);
            longest_prefixes.extend(prefixes.last().cloned());
        }
        let choices = Choices::new(steps, prefixes, &longest_prefixes);
        Self { chosen: indices(chosen, steps.device()).unsqueeze(1), shares: choices.packing.shares(), choices }
    }

    /// The negative log-likelihood of a true order, as a mean over the procedures.
    pub fn loss_of_orders(&self, log_probabilities: &Tensor) -> Tensor {
        self.losses(log_probabilities).sum(Kind::Float) / self.choices.packing.count() as f64
    }

    /// As [`Self::loss_of_orders`], with each order's loss divided by its number of choices.
    pub fn loss_per_choice(&self, log_probabilities: &Tensor) -> Tensor {
        (self.losses(log_probabilities) * &self.shares).sum(Kind::Float)
    }

    fn losses(&self, log_probabilities: &Tensor) -> Tensor {
        -log_probabilities.gather(1, &self.chosen, false).squeeze_dim(1)
    }
}
