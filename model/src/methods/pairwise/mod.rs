//! The pairwise model (Batra and Keller): embeds each step as an event, judges which of two events comes first, and
//! searches for the order that agrees best with those judgements.

mod event;
mod head;

use anyhow::Result;
use tch::{Reduction, Tensor};

use self::event::EventEncoder;
pub(super) use self::event::visual_input;
use self::head::Head;
use super::{Encoders, Example, Method, Step, to_f64s};
use crate::layers::Pass;
use crate::ordering::{PairOdds, Prediction};
use crate::settings::{PairScope, PairSearch, PairwiseSettings};
use crate::weights::Scope;

/// Pairs judged at a time in prediction, which bounds memory for long procedures.
const PAIRS_AT_ONCE: usize = 64;

pub struct Pairwise {
    events: EventEncoder,
    head: Head,
    scope: PairScope,
    max_pairs: usize,
    search: PairSearch,
    beam: usize,
}

impl Pairwise {
    pub fn new(scope: &Scope, settings: &PairwiseSettings, encoders: Encoders, pairs: PairScope) -> Result<Self> {
        let events = EventEncoder::new(scope, settings, encoders)?;
        Ok(Self {
            head: Head::new(&scope.at("head"), settings, events.modalities())?,
            events,
            scope: pairs,
            max_pairs: settings.max_pairs.get(),
            search: settings.search,
            beam: settings.beam.get(),
        })
    }
}

impl Method for Pairwise {
    /// Each event is encoded once for all its pairs. A pair is asked as it is shown, so the shuffle balances labels.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (mut pairs, mut in_order, mut first_event) = (Vec::new(), Vec::new(), 0);
        for Example { steps, truth } in batch {
            let ranks = truth.ranks();
            let mut own: Vec<_> =
                PairOdds::pairs(steps.len()).filter(|&(a, b)| self.scope.includes(ranks[a], ranks[b])).collect();
            if let Some(mut rng) = pass.rng().filter(|_| own.len() > self.max_pairs) {
                rng.shuffle(&mut own);
                own.truncate(self.max_pairs);
            }
            in_order.extend(own.iter().map(|&(a, b)| f32::from(ranks[a] < ranks[b])));
            pairs.extend(own.iter().map(|&(a, b)| (first_event + a, first_event + b)));
            first_event += steps.len();
        }
        let steps: Vec<&Step> = batch.iter().flat_map(|example| &example.steps).collect();
        let log_odds = self.head.forward(&self.events.forward(&steps, pass), &pairs, pass);
        let labels = Tensor::from_slice(&in_order).to(log_odds.device());
        log_odds.binary_cross_entropy_with_logits::<&Tensor>(&labels, None, None, Reduction::Mean)
    }

    /// Each pair is judged in both directions, so that the answer does not depend on how the steps are shown.
    fn predict(&self, steps: &[Step]) -> Prediction {
        let pass = Pass::eval();
        let events = self.events.forward(&steps.iter().collect::<Vec<_>>(), &pass);
        let both_ways: Vec<_> = PairOdds::pairs(steps.len()).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
        let judged: Vec<f64> = both_ways
            .chunks(PAIRS_AT_ONCE)
            .flat_map(|pairs| to_f64s(&self.head.forward(&events, pairs, &pass)))
            .collect();
        let odds = PairOdds::new(steps.len(), judged.chunks(2).map(|ways| (ways[0] - ways[1]) / 2.0));
        let exact = if self.search == PairSearch::Exact { odds.exact() } else { None };
        Prediction { order: exact.unwrap_or_else(|| odds.beam(self.beam)).order, pairs: Some(odds) }
    }

    fn batch_share(&self, steps: usize) -> usize {
        self.scope.count(steps).min(self.max_pairs)
    }
}
