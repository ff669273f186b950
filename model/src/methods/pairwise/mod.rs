//! The pairwise model (Batra and Keller): embeds each step as an event, judges which of two events comes first, and
//! searches for the order that agrees best with those judgements.

mod event;
mod head;

use anyhow::{Context, Result};
use tch::{Reduction, Tensor};

use self::event::EventEncoder;
pub(super) use self::event::visual_input;
use self::head::Head;
use super::{Encoders, Example, Method, Step, to_f64s};
use crate::layers::{Packed, Pass};
use crate::ordering::{PairOdds, Prediction};
use crate::parts::PairClassifier;
use crate::settings::{PairBatching, PairHead, PairScope, PairwiseSettings};
use crate::weights::Scope;

/// Pairs judged at a time in prediction, which bounds memory for long procedures.
pub const PAIRS_AT_ONCE: usize = 64;

pub struct Pairwise {
    judge: Judge,
    scope: PairScope,
    settings: PairwiseSettings,
}

/// Encodes each step by itself, at the width of the head.
pub trait Events {
    fn modalities(&self) -> usize;
    /// For each modality, a sequence of tokens for each step.
    fn forward(&self, steps: &[&Step], pass: &Pass) -> Vec<Packed>;
    fn fits(&self, tokens: &[usize]) -> bool;
}

enum Judge {
    Events(Box<dyn Events>, Head),
    /// Reads both steps at once, as in the first row of Table 2.
    Joint(PairClassifier),
}

/// Gives `[pairs]`: the log-odds that each pair's first step comes first.
type Ask<'a> = Box<dyn Fn(&[(usize, usize)]) -> Tensor + 'a>;

impl Judge {
    /// Encodes each of `steps` once, where the head allows it, for all the pairs that are then asked about.
    fn prepare<'a>(&'a self, steps: Vec<&'a Step>, pass: &'a Pass) -> Ask<'a> {
        match self {
            Self::Events(encoder, head) => {
                let events = encoder.forward(&steps, pass);
                Box::new(move |pairs| head.forward(&events, pairs, pass))
            }
            Self::Joint(model) => Box::new(move |pairs| model.log_odds(&steps, pairs, pass)),
        }
    }
}

impl Pairwise {
    pub fn new(scope: &Scope, settings: &PairwiseSettings, encoders: Encoders, pairs: PairScope) -> Result<Self> {
        if settings.head != PairHead::NextSentence {
            return Self::of_events(scope, EventEncoder::new(scope, settings, encoders)?, settings, pairs);
        }
        let folder = encoders.text.context("the next-sentence head needs text")?;
        Ok(Self::of_classifier(PairClassifier::next_sentence(scope, folder)?, settings, pairs))
    }

    pub fn of_events(
        scope: &Scope,
        events: impl Events + 'static,
        settings: &PairwiseSettings,
        pairs: PairScope,
    ) -> Result<Self> {
        let head = Head::new(&scope.at("head"), settings, events.modalities())?;
        Ok(Self { judge: Judge::Events(Box::new(events), head), scope: pairs, settings: settings.clone() })
    }

    pub fn of_classifier(classifier: PairClassifier, settings: &PairwiseSettings, pairs: PairScope) -> Self {
        Self { judge: Judge::Joint(classifier), scope: pairs, settings: settings.clone() }
    }

    /// The log-odds that each pair's first step comes first.
    pub fn judge(&self, steps: &[Step], pairs: &[(usize, usize)]) -> Vec<f64> {
        let pass = Pass::eval();
        let ask = self.judge.prepare(steps.iter().collect(), &pass);
        pairs.chunks(PAIRS_AT_ONCE).flat_map(|pairs| to_f64s(&ask(pairs))).collect()
    }
}

impl Method for Pairwise {
    /// A pair is asked as it is shown, so the shuffle balances labels.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (mut pairs, mut in_order, mut first_event) = (Vec::new(), Vec::new(), 0);
        for Example { steps, truth } in batch {
            let ranks = truth.ranks();
            let mut own: Vec<_> =
                PairOdds::pairs(steps.len()).filter(|&(a, b)| self.scope.includes(ranks[a], ranks[b])).collect();
            if let Some(mut rng) = pass.rng().filter(|_| own.len() > self.settings.max_pairs.get()) {
                rng.shuffle(&mut own);
                own.truncate(self.settings.max_pairs.get());
            }
            in_order.extend(own.iter().map(|&(a, b)| f32::from(ranks[a] < ranks[b])));
            pairs.extend(own.iter().map(|&(a, b)| (first_event + a, first_event + b)));
            first_event += steps.len();
        }
        let log_odds = self.judge.prepare(batch.iter().flat_map(|example| &example.steps).collect(), pass)(&pairs);
        let labels = Tensor::from_slice(&in_order).to(log_odds.device());
        log_odds.binary_cross_entropy_with_logits::<&Tensor>(&labels, None, None, Reduction::Mean)
    }

    /// Each pair is judged in both directions, so that the answer does not depend on how the steps are shown.
    fn predict(&self, steps: &[Step]) -> Prediction {
        let both_ways: Vec<_> = PairOdds::pairs(steps.len()).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
        let judged = self.judge(steps, &both_ways);
        let odds = PairOdds::new(steps.len(), judged.chunks(2).map(|ways| (ways[0] - ways[1]) / 2.0));
        odds.search(self.settings.search, self.settings.beam.get())
    }

    fn lone_pairs(&self) -> Option<PairScope> {
        (self.settings.batching == PairBatching::Pairs).then_some(self.scope)
    }

    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        tokens.iter().copied().max().unwrap_or(0)
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        match &self.judge {
            Judge::Events(encoder, _) => encoder.fits(tokens),
            Judge::Joint(model) => model.encoder.fits_any(2, tokens),
        }
    }

    fn batch_share(&self, steps: usize) -> usize {
        self.scope.count(steps).min(self.settings.max_pairs.get())
    }
}
