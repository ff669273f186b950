//! hvo's own method. One encoder pass reads the title and all steps, and each step's mean state is added to its media
//! features. Two heads say of every pair which step comes before the other, and whether it comes directly before. One
//! search finds the order that is best under both.

mod heads;
mod media;
mod probe;
mod readings;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use self::heads::{BeforeHead, Encoded, HeadShape, NextHead};
use self::media::{Frames, MediaReader};
use self::probe::Probe;
use super::common::{
    BuildContext, Category, ContextSettings, Entry, Method, MethodConfig, StepForm, Values, pretrained,
};
use crate::compute::read;
use crate::encoders::TextEncoder;
use crate::input::{Batch, Collator, PairSampling, Pairing, Pairs, Step, SuccessorIndex, TrainBatch, successor_loss};
use crate::layers::Pass;
use crate::ordering::{Neighbour, OrderScore, PairOdds, Prediction};
use crate::parts::SetEncoder;
use crate::settings::{Count, Dropout, Hidden, Inputs, PairScope, Size, TrainSettings, VisualInput, ensure_within};

pub const ENTRY: Entry = Entry {
    category: Category::Own,
    allows_missing_media: true,
    step_form: StepForm::Apart,
    is_pretrained: true,
    judges_pairs: true,
    ..Entry::of::<Settings>("joint", "hvo's own: the title and all the steps at once, with whatever media they have")
};

/// The model's width if there is no text encoder to set it.
const WIDTH_WITHOUT_TEXT: i64 = 384;

/// The weight of the next head's loss, beside 1 for the before head's.
const NEXT_LOSS_WEIGHT: f64 = 0.5;

/// serde's defaults describe a stored run that lacks those keys.
#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(default = "yes")]
    set_encoder: bool,
    #[serde(flatten)]
    context: ContextSettings,
    pair_hidden: Hidden,
    /// The weight of the next head in the search. At 0 there is no such head.
    #[serde(default)]
    next_weight: f64,
    /// The weight of the linear probe on the smallest training sets. At 0, or without text, there is none.
    #[serde(default)]
    probe_weight: f64,
    /// Whether the probe also reads bigrams and each step's first word.
    #[serde(default)]
    probe_word_order: bool,
    /// Prediction reads a short procedure in up to this many orders.
    #[serde(default = "once")]
    readings: Count<16>,
    #[serde(default)]
    frames: Frames,
    /// The fraction of steps whose media are hidden in training, so that the model also works on text alone.
    media_dropout: Dropout,
    /// Without it, the model learns a few hundred procedures by heart from their embeddings, and neglects the distances.
    #[serde(default = "no_dropout")]
    feature_dropout: Dropout,
    /// Whether the text encoder's own dropout is on.
    #[serde(default = "yes")]
    text_dropout: bool,
}

fn once() -> Count<16> {
    Count(1)
}

fn no_dropout() -> Dropout {
    Dropout(0.0)
}

fn yes() -> bool {
    true
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        const ROBERTA: &str = "FacebookAI/roberta-base";
        let inputs =
            Inputs::text(size.pick(ROBERTA, ROBERTA, pretrained::MINILM)).and_vision(pretrained::clip_16(size));
        let train = TrainSettings {
            epochs: Count(3),
            batch: Count(8),
            encoder_rate: size.pick(2e-5, 2e-5, 2e-4),
            warmup: 0.1,
            min_warmup: Some(Count(60)),
            tune_words: false,
            ..TrainSettings::usual(size).at_rate(1e-3)
        };
        let context = ContextSettings { layers: Count(1), ..ContextSettings::with_hidden(size.pick(2048, 2048, 768)) };
        Values {
            inputs: Inputs { title: Some(true), ..inputs },
            beam: Some(Count(16)),
            train: Some(train),
            own: Self {
                set_encoder: false,
                context,
                pair_hidden: Count(256),
                next_weight: 0.5,
                probe_weight: 32.0,
                probe_word_order: true,
                readings: Count(4),
                frames: Frames::Ends,
                media_dropout: Dropout(0.2),
                feature_dropout: Dropout(0.5),
                text_dropout: size != Size::Cpu,
            },
        }
    }

    fn validate(&self, _: &Inputs) -> Result<()> {
        ensure_within("next_weight", self.next_weight, 0.0, 100.0)?;
        ensure_within("probe_weight", self.probe_weight, 0.0, 1_000.0)
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(self.frames.visual_input())
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let text = ctx.encoders.text.map(|_| ctx.text_encoder()).transpose()?;
        let width = text.as_ref().map_or(WIDTH_WITHOUT_TEXT, TextEncoder::width);
        let has_media = ctx.encoders.vision.is_some() || text.is_none();
        let media_dropout = if text.is_some() { self.media_dropout.rate() } else { 0.0 };
        let reads_distances = has_media && self.frames == Frames::Ends;
        let shape = HeadShape { width, hidden: self.pair_hidden.dim(), reads_distances };
        let has_probe = text.is_some() && self.probe_weight > 0.0;
        Ok(Box::new(Joint {
            text,
            text_dropout: self.text_dropout,
            media: has_media.then(|| MediaReader::new(ctx, self, width, media_dropout)).transpose()?,
            context: self.set_encoder.then(|| self.context.set_encoder(ctx, "context", width)).transpose()?,
            before: BeforeHead::new(&ctx.scope.at("head"), shape)?,
            next: (self.next_weight > 0.0).then(|| NextHead::new(&ctx.scope.at("next"), shape)).transpose()?,
            next_weight: self.next_weight,
            probe: has_probe.then(|| Probe::new(ctx, self, has_media)).transpose()?,
            readings: self.readings.get(),
            pairs: ctx.pairs,
            beam: ctx.beam,
        }))
    }
}

struct Joint {
    text: Option<TextEncoder>,
    text_dropout: bool,
    media: Option<MediaReader>,
    context: Option<SetEncoder>,
    before: BeforeHead,
    next: Option<NextHead>,
    next_weight: f64,
    probe: Option<Probe>,
    readings: usize,
    pairs: PairScope,
    beam: usize,
}

impl Joint {
    fn encode<'a>(&self, batch: &'a Batch, pass: &Pass) -> Encoded<'a> {
        let text_pass = if self.text_dropout { pass } else { &Pass::eval() };
        let text = self.text.as_ref().map(|text| match pass.is_training() {
            true => text.encode(batch.text(), text_pass).mean(),
            false => readings::mean_states(text, batch, self.readings),
        });
        let (media, distances) = self.media.as_ref().map(|media| media.forward(batch, pass)).unzip();
        let steps = text.into_iter().chain(media).reduce(|text, media| text + media).expect("it reads one or both");
        let steps = self.context.iter().fold(batch.steps.of(steps), |steps, context| context.forward(&steps, pass));
        Encoded { steps, distances: distances.flatten() }
    }

    /// The next head's logits, laid out as [`SuccessorIndex`] expects. `chunks` hold all pairs of the batch.
    fn successor_logits(&self, encoded: &Encoded, chunks: &[Pairs]) -> Option<Tensor> {
        let head = self.next.as_ref()?;
        let of_pairs = chunks.iter().map(head.prepare(encoded));
        Some(Tensor::cat(&of_pairs.chain([head.of_first_and_last(encoded)]).collect::<Vec<_>>(), 0).view(-1))
    }
}

impl Method for Joint {
    fn collator(&self) -> Collator {
        Collator {
            text: self.text.as_ref().map(|text| text.format.under_titles()),
            media: self.media.as_ref().map(|reader| reader.media),
            pairs: Some(Pairing { draw: PairSampling::AsShown { scope: self.pairs, most: usize::MAX }, text: None }),
            choices: None,
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let batch = &train_batch.batch;
        let encoded = self.encode(batch, pass);
        let targets = train_batch.pairs();
        let before_loss = (targets.losses(&self.before.prepare(&encoded)(&targets.pairs)) * &targets.shares).sum(None);
        let all_pairs = Pairs::new(batch, &Pairs::within(batch, PairOdds::pairs), None);
        match self.successor_logits(&encoded, &[all_pairs]) {
            Some(logits) => before_loss + successor_loss(&logits, batch, &train_batch.truths) * NEXT_LOSS_WEIGHT,
            None => before_loss,
        }
    }

    fn solve(&self, procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        self.probe.as_ref().map_or(Ok(()), |probe| probe.fit(procedures))
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let encoded = self.encode(batch, &Pass::eval());
        let chunks: Vec<Pairs> = Pairs::in_chunks(batch, &Pairs::within(batch, PairOdds::pairs), None).collect();
        let judged: Vec<Tensor> = chunks.iter().map(self.before.prepare(&encoded)).collect();
        let mut log_odds = read(&Tensor::cat(&judged, 0));
        if let Some(probe) = &self.probe {
            probe.add_to(&mut log_odds, batch);
        }
        let mut log_odds = log_odds.into_iter();
        let before = batch.steps.lengths().map(|steps| PairOdds::new(steps, &mut log_odds));
        let Some(logits) = self.successor_logits(&encoded, &chunks) else {
            return Ok(before.map(|odds| odds.best(self.beam)).collect());
        };
        // Every order gives each step one successor and one predecessor, so the softmax's totals are a constant.
        let logits = read(&(logits * self.next_weight));
        // The logits hold the clips' continuity already. Adding it once more scores better on validation.
        let mut continuity = batch.distances.iter().flat_map(|distances| read(&distances.select(1, 0).contiguous()));
        let search = |((before, index), steps): ((PairOdds, SuccessorIndex), usize)| {
            let continuity: Vec<f64> = continuity.by_ref().take(steps * steps).collect();
            let next = |first: Neighbour, second: Neighbour| {
                let of_clips = first.zip(second).and_then(|(a, b)| continuity.get(a * steps + b));
                logits[index.at(first, second)] + of_clips.unwrap_or(&0.0)
            };
            OrderScore::new(&before, next).search(self.beam)
        };
        Ok(before.zip(SuccessorIndex::of_each(batch)).zip(batch.steps.lengths()).map(search).collect())
    }

    fn fits(&self, tokens: &[usize], title_tokens: usize) -> bool {
        self.text.as_ref().is_none_or(|text| text.format.fits_under_title(title_tokens, tokens))
    }
}
