//! The pairwise model (Batra and Keller): embeds each step as an event, judges which of two events comes first, and
//! searches for the order that agrees best with those judgements.

mod event;
mod head;
mod settings;

use anyhow::Result;
use tch::Tensor;

use self::head::Head;
use self::settings::{Directions, HeadSettings, PairBatching, Settings};
pub(super) use self::settings::{OverRegions, PairSettings, values};
use super::common::{BuildContext, Category, Entry, Method};
use crate::compute::read;
use crate::input::{Batch, Collator, Media, Packed, PairSampling, Pairing, Pairs, TextFormat, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{PairOdds, Prediction};
use crate::parts::PairClassifier;
use crate::settings::{DatasetKind, PairScope};

pub const ENTRY: Entry = Entry {
    category: Category::Usual,
    dataset: DatasetKind::Pairs,
    judges_pairs: true,
    ..Entry::of::<Settings>("pairwise", "Batra and Keller's ResNet and BERT model of pairs")
};

pub struct Pairwise {
    judge: PairScorer,
    options: PairOptions,
}

pub struct PairOptions {
    settings: PairSettings,
    scope: PairScope,
    beam: usize,
}

impl PairOptions {
    pub fn new(ctx: &BuildContext, settings: PairSettings) -> Self {
        Self { settings, scope: ctx.pairs, beam: ctx.beam }
    }
}

/// Encodes each step by itself, at the width of the head.
pub trait Events {
    fn text_format(&self) -> Option<TextFormat>;
    fn media(&self) -> Option<Media>;
    fn modalities(&self) -> usize;
    /// For each modality, a sequence of tokens for each step.
    fn forward(&self, batch: &Batch, pass: &Pass) -> Vec<Packed>;
}

enum PairScorer {
    Events(Box<dyn Events>, Head),
    /// Reads both steps at once, as in the first row of Table 2.
    Joint(PairClassifier),
}

/// Gives `[pairs]`: the log-odds that each pair's first step comes first.
type ScorePairs<'a> = Box<dyn Fn(&Pairs) -> Tensor + 'a>;

impl PairScorer {
    /// Encodes each step once, where the head allows it, for all the pairs that are then asked about.
    fn prepare<'a>(&'a self, batch: &Batch, pass: &'a Pass) -> ScorePairs<'a> {
        match self {
            Self::Events(encoder, head) => {
                let events = encoder.forward(batch, pass);
                Box::new(move |pairs| head.forward(&events, pairs, pass))
            }
            Self::Joint(model) => Box::new(move |pairs| model.log_odds(pairs, pass)),
        }
    }

    /// Set if it reads a pair's two texts together.
    fn pair_format(&self) -> Option<TextFormat> {
        if let Self::Joint(model) = self { Some(model.encoder.format) } else { None }
    }
}

impl Pairwise {
    fn of_events(
        ctx: &BuildContext,
        events: impl Events + 'static,
        head: &HeadSettings,
        options: PairOptions,
    ) -> Result<Self> {
        let head = Head::new(&ctx.scope.at("head"), head, events.modalities())?;
        Ok(Self { judge: PairScorer::Events(Box::new(events), head), options })
    }

    pub fn of_classifier(classifier: PairClassifier, options: PairOptions) -> Self {
        Self { judge: PairScorer::Joint(classifier), options }
    }

    /// The log-odds that the first step comes first, for each pair of rows among the batch's steps.
    pub fn judge(&self, batch: &Batch, pairs: &[(usize, usize)]) -> Vec<f64> {
        let pass = Pass::eval();
        let score = self.judge.prepare(batch, &pass);
        let judged: Vec<Tensor> =
            Pairs::in_chunks(batch, pairs, self.judge.pair_format()).map(|some| score(&some)).collect();
        read(&Tensor::cat(&judged, 0))
    }
}

impl Method for Pairwise {
    fn collator(&self) -> Collator {
        let draw = PairSampling::AsShown { scope: self.options.scope, most: self.options.settings.max_pairs.get() };
        let pairs = Some(Pairing { draw, text: self.judge.pair_format() });
        match &self.judge {
            PairScorer::Events(encoder, _) => {
                let text = encoder.text_format().map(TextFormat::by_step);
                Collator { text, media: encoder.media(), pairs, choices: None }
            }
            PairScorer::Joint(_) => Collator { pairs, ..Collator::default() },
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let score = self.judge.prepare(&train_batch.batch, pass);
        train_batch.pairs().losses(&score(&train_batch.pairs().pairs)).mean(None)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let log_odds = match self.options.settings.directions {
            Directions::AsShown => self.judge(batch, &Pairs::within(batch, PairOdds::pairs)),
            Directions::Both => {
                let both_ways = |steps| PairOdds::pairs(steps).flat_map(|(a, b)| [(a, b), (b, a)]);
                let judged = self.judge(batch, &Pairs::within(batch, both_ways));
                judged.chunks(2).map(|ways| (ways[0] - ways[1]) / 2.0).collect()
            }
        };
        let mut log_odds = log_odds.into_iter();
        let search =
            |steps| PairOdds::new(steps, &mut log_odds).search(self.options.settings.search, self.options.beam);
        Ok(batch.steps.lengths().map(search).collect())
    }

    fn shuffled_pairs(&self) -> Option<PairScope> {
        (self.options.settings.batching == PairBatching::Pairs).then_some(self.options.scope)
    }

    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        tokens.iter().copied().max().unwrap_or(0)
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        match &self.judge {
            PairScorer::Events(encoder, _) => encoder.text_format().is_none_or(|format| format.fits_any(1, tokens)),
            PairScorer::Joint(model) => model.encoder.format.fits_any(2, tokens),
        }
    }

    fn batch_weight(&self, steps: usize) -> usize {
        self.options.scope.count(steps).min(self.options.settings.max_pairs.get())
    }
}
