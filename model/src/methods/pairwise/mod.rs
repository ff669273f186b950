//! The pairwise model (Batra and Keller): embeds each step as an event, judges which of two events comes first, and
//! searches for the order that agrees best with those judgements.

mod event;
mod head;
mod next_sentence;

use anyhow::{Context, Result};
use tch::{Reduction, Tensor};

use self::event::EventEncoder;
pub(super) use self::event::visual_input;
use self::head::Head;
use self::next_sentence::NextSentence;
use super::{Encoders, Example, Method, Step, to_f64s};
use crate::layers::Pass;
use crate::ordering::{PairOdds, Prediction};
use crate::settings::{PairBatching, PairHead, PairScope, PairwiseSettings};
use crate::weights::Scope;

/// Pairs judged at a time in prediction, which bounds memory for long procedures.
const PAIRS_AT_ONCE: usize = 64;

pub struct Pairwise {
    judge: Judge,
    scope: PairScope,
    settings: PairwiseSettings,
}

enum Judge {
    Events(EventEncoder, Head),
    NextSentence(NextSentence),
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
            Self::NextSentence(model) => Box::new(move |pairs| model.forward(&steps, pairs, pass)),
        }
    }
}

impl Pairwise {
    pub fn new(scope: &Scope, settings: &PairwiseSettings, encoders: Encoders, pairs: PairScope) -> Result<Self> {
        let judge = if settings.head == PairHead::NextSentence {
            Judge::NextSentence(NextSentence::new(scope, encoders.text.context("the next-sentence head needs text")?)?)
        } else {
            let events = EventEncoder::new(scope, settings, encoders)?;
            let head = Head::new(&scope.at("head"), settings, events.modalities())?;
            Judge::Events(events, head)
        };
        Ok(Self { judge, scope: pairs, settings: settings.clone() })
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
        let pass = Pass::eval();
        let ask = self.judge.prepare(steps.iter().collect(), &pass);
        let both_ways: Vec<_> = PairOdds::pairs(steps.len()).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
        let judged: Vec<f64> = both_ways.chunks(PAIRS_AT_ONCE).flat_map(|pairs| to_f64s(&ask(pairs))).collect();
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
            Judge::NextSentence(model) => {
                PairOdds::pairs(tokens.len()).all(|(a, b)| model.fits([tokens[a], tokens[b]]))
            }
        }
    }

    fn batch_share(&self, steps: usize) -> usize {
        self.scope.count(steps).min(self.settings.max_pairs.get())
    }
}
