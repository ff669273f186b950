//! hvo's own method. One encoder pass reads the title and all steps. Each step's mean state is added to its media
//! features, and goes through a set encoder. A head scores every pair, and a search finds the best order.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::common::{
    BuildContext, Category, ContextSettings, Entry, Method, MethodConfig, StepForm, Values, pretrained,
};
use crate::compute::read;
use crate::encoders::TextEncoder;
use crate::input::{Batch, Collator, Media, Packed, PairSampling, Pairing, Pairs, TrainBatch};
use crate::layers::{LayerNorm, Linear, Pass};
use crate::ordering::{PairOdds, Prediction};
use crate::parts::SetEncoder;
use crate::settings::{Count, Dropout, Hidden, Inputs, PairScope, Readout, Size, TrainSettings, VisualInput};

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

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    context: ContextSettings,
    pair_hidden: Hidden,
    /// The fraction of steps whose media are hidden in training, so that the model also works on text alone.
    media_dropout: Dropout,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        const ROBERTA: &str = "FacebookAI/roberta-base";
        let inputs =
            Inputs::text(size.pick(ROBERTA, ROBERTA, pretrained::MINILM)).and_vision(pretrained::clip_16(size));
        let train = TrainSettings {
            epochs: Count(3),
            batch: Count(8),
            encoder_rate: size.pick(2e-5, 2e-5, 1e-4),
            warmup: 0.1,
            ..TrainSettings::usual(size).at_rate(size.pick(2e-4, 2e-4, 5e-4))
        };
        let context = ContextSettings { layers: Count(1), ..ContextSettings::with_hidden(size.pick(2048, 2048, 768)) };
        Values {
            inputs: Inputs { title: Some(true), ..inputs },
            beam: Some(Count(16)),
            train: Some(train),
            own: Self { context, pair_hidden: Count(256), media_dropout: Dropout(0.2) },
        }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Frames(Readout::Embedding))
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let text = ctx.encoders.text.map(|_| ctx.text_encoder()).transpose()?;
        let width = text.as_ref().map_or(WIDTH_WITHOUT_TEXT, TextEncoder::width);
        let media = || -> Result<_> {
            let features = ctx.frames()?.width;
            let projection = Linear::without_bias(&ctx.fusion_scope("media"), features, width)?;
            let dropout = if text.is_some() { self.media_dropout.rate() } else { 0.0 };
            Ok(MediaReader { features, projection, dropout })
        };
        Ok(Box::new(Joint {
            media: (ctx.encoders.vision.is_some() || text.is_none()).then(media).transpose()?,
            text,
            context: self.context.set_encoder(ctx, "context", width)?,
            head: Head::new(ctx, width, self.pair_hidden.dim())?,
            pairs: ctx.pairs,
            beam: ctx.beam,
        }))
    }
}

struct MediaReader {
    features: i64,
    /// It has no bias, so a step without media gets nothing.
    projection: Linear,
    dropout: f64,
}

impl MediaReader {
    /// A row of features for each step, to `[steps, width]`.
    fn forward(&self, Packed { rows: means, packing }: &Packed, pass: &Pass) -> Tensor {
        let normed = means.layer_norm::<Tensor>([self.features], None, None, LayerNorm::EPSILON, true);
        let is_shown = pass.dropout(means.narrow(1, 0, 1).ones_like(), packing, self.dropout).sign();
        self.projection.forward(&normed) * is_shown
    }
}

/// The log-odds of `a` before `b` are `g(a, b) - g(b, a)`, so a pair and its reverse cannot disagree.
struct Head {
    as_first: Linear,
    as_second: Linear,
    fit: Linear,
    /// The part of `g` that follows from `a` alone.
    earliness: Linear,
}

impl Head {
    fn new(ctx: &BuildContext, width: i64, hidden: i64) -> Result<Self> {
        let scope = ctx.scope.at("head");
        Ok(Self {
            as_first: Linear::new(&scope.at("as_first"), width, hidden)?,
            as_second: Linear::without_bias(&scope.at("as_second"), width, hidden)?,
            fit: Linear::without_bias(&scope.at("fit"), hidden, 1)?,
            earliness: Linear::without_bias(&scope.at("earliness"), width, 1)?,
        })
    }

    /// Projects `steps`, `[steps, width]`, once, and returns a function from pairs to their log-odds.
    fn prepare(&self, steps: &Tensor) -> impl Fn(&Pairs) -> Tensor + use<'_> {
        let as_first = self.as_first.forward(steps);
        let as_second = self.as_second.forward(steps);
        let earliness = self.earliness.forward(steps);
        move |pairs| {
            // [pairs, 2, any]
            let of_both = |rows: &Tensor| rows.index_select(0, &pairs.rows).unflatten(0, [-1, 2]);
            let hidden = (of_both(&as_first) + of_both(&as_second).flip(1)).gelu("none");
            let both_ways = (self.fit.forward(&hidden) + of_both(&earliness)).squeeze_dim(2);
            both_ways.select(1, 0) - both_ways.select(1, 1)
        }
    }
}

struct Joint {
    text: Option<TextEncoder>,
    media: Option<MediaReader>,
    context: SetEncoder,
    head: Head,
    pairs: PairScope,
    beam: usize,
}

impl Joint {
    /// `[steps, width]`
    fn encode(&self, batch: &Batch, pass: &Pass) -> Tensor {
        let text = self.text.as_ref().map(|text| text.encode(batch.text(), pass).mean());
        let media = self.media.as_ref().map(|media| media.forward(batch.media(), pass));
        let steps = text.into_iter().chain(media).reduce(|text, media| text + media).expect("it reads one or both");
        self.context.forward(&batch.steps.of(steps), pass).rows
    }
}

impl Method for Joint {
    fn collator(&self) -> Collator {
        Collator {
            text: self.text.as_ref().map(|text| text.format.under_titles()),
            media: self.media.as_ref().map(|media| Media::Means { width: media.features as usize }),
            pairs: Some(Pairing { draw: PairSampling::AsShown { scope: self.pairs, most: usize::MAX }, text: None }),
            choices: None,
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let judge = self.head.prepare(&self.encode(&train_batch.batch, pass));
        let truth = train_batch.pairs();
        (truth.losses(&judge(&truth.pairs)) * &truth.shares).sum(None)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let judge = self.head.prepare(&self.encode(batch, &Pass::eval()));
        let pairs = Pairs::within(batch, PairOdds::pairs);
        let judged: Vec<Tensor> = Pairs::in_chunks(batch, &pairs, None).map(|some| judge(&some)).collect();
        let mut log_odds = read(&Tensor::cat(&judged, 0)).into_iter();
        Ok(batch.steps.lengths().map(|steps| PairOdds::new(steps, &mut log_odds).best(self.beam)).collect())
    }

    fn fits(&self, tokens: &[usize], title_tokens: usize) -> bool {
        self.text.as_ref().is_none_or(|text| text.format.fits_under_title(title_tokens, tokens))
    }
}
