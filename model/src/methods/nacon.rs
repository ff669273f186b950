//! NACON (Bin et al., 2023): a decoder without a causal mask scores every step for every place at once.
//!
//! Adapted: the text encoder's word table stands in for GloVe. The original orders one modality with the other as a
//! guide; here the two vectors of a step are added.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, Values, pretrained};
use crate::compute::indices;
use crate::encoders::WordEmbeddings;
use crate::input::{Batch, ChoiceScope, Choices, Collator, TextBatch, TrainBatch};
use crate::layers::{BlockNames, CrossAttention, Decoder, Linear, Lstm, Pass, Projection, sinusoids};
use crate::ordering::{Order, Prediction, pointer_search};
use crate::parts::{FeatureShape, Scorer, SetEncoder};
use crate::settings::{Count, Inputs, Readout, Size, TrainSettings, VisualInput, Width};

pub const ENTRY: Entry = Entry {
    needs_media: true,
    is_adapted: true,
    ..Entry::of::<Settings>("nacon", "Text and image: scores all places at once, without autoregression")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    width: Width,
    #[serde(flatten)]
    layers: PointerSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(6), ..usual.at_rate(5e-4) },
            _ => TrainSettings { epochs: Count(10), batch: Count(16), ..usual.at_rate(1e-4) },
        };
        let own = Self {
            width: Count(size.pick(768, 768, 192)),
            layers: PointerSettings::with_hidden(size.pick(768, 768, 384)),
        };
        let inputs = Inputs::text(pretrained::bert(size)).and_vision(pretrained::resnet_152(size));
        Values { inputs, beam: Some(Count(1)), train: Some(train), own }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Image(Readout::Embedding))
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        Ok(Box::new(Nacon::new(self, ctx)?))
    }
}

struct Nacon {
    words: WordEmbeddings,
    /// Forwards and backwards.
    readers: [Lstm; 2],
    images: FeatureShape,
    /// Text, then image.
    towers: [Tower; 2],
    places: Linear,
    decoder: Decoder,
    scorer: Scorer,
    width: i64,
    beam: usize,
}

/// One modality, by itself and then with the other.
struct Tower {
    projection: Projection,
    context: SetEncoder,
    other: CrossAttention,
}

/// The log-probability of each step for each choice, from the row of `scores` for the place that it fills.
fn point(batch: &Batch, scores: &Tensor, choices: &Choices) -> Tensor {
    let places =
        choices.prefixes.iter().map(|prefix| batch.steps.spans()[prefix.procedure].start + prefix.placed.len());
    choices.among_open(&scores.index_select(0, &indices(places, batch.device())))
}

/// Which step for each place, among those left, and the "exclusive" loss: which place for each step.
fn loss_of(scores: &Tensor, train_batch: &TrainBatch) -> Tensor {
    let procedures = &train_batch.batch.steps;
    let of_steps =
        train_batch.choices().loss_per_choice(&point(&train_batch.batch, scores, &train_batch.choices().choices));

    let by_step = procedures.unpad(&procedures.mask_padding(procedures.pad(scores).transpose(1, 2)));
    let ranks = indices(train_batch.truths.iter().flat_map(Order::ranks), scores.device());
    let losses = -by_step.log_softmax(1, Kind::Float).gather(1, &ranks.unsqueeze(1), false);
    let of_places = procedures.of(losses).mean().squeeze_dim(1) / (procedures.sizes() - 1.0);
    of_steps + of_places.mean(Kind::Float)
}

impl Nacon {
    fn new(settings: &Settings, ctx: &BuildContext) -> Result<Self> {
        let width = settings.width.dim();
        let context = &settings.layers.context;
        let words = WordEmbeddings::open(&ctx.scope.at("text"), ctx.text_folder()?)?;
        let images = ctx.frames()?;
        let reader = |name| Lstm::new(&ctx.fusion_scope(name), words.width(), width);
        let tower = |name: &str, inputs| -> Result<_> {
            Ok(Tower {
                projection: Projection::new(&ctx.fusion_scope(name), "projection", inputs, width)?,
                context: context.set_encoder(ctx, name, width)?,
                other: CrossAttention::new(&ctx.fusion_scope(name), &BlockNames::OWN, &context.block(width)?)?,
            })
        };
        let block = settings.layers.decoder_block(width)?;
        let layers = settings.layers.decoder_layers.get();
        Ok(Self {
            readers: [reader("forwards")?, reader("backwards")?],
            towers: [tower("sentences", 2 * width)?, tower("pictures", images.width)?],
            places: Linear::new(&ctx.scope.at("places"), width, width)?,
            decoder: Decoder::new(&ctx.scope.at("decoder"), &BlockNames::OWN, &block, layers, false)?,
            scorer: Scorer::new(&ctx.scope.at("pointer"), width, false)?,
            words,
            images,
            width,
            beam: ctx.beam,
        })
    }

    /// `[places of the batch, steps]`
    fn scores(&self, batch: &Batch, pass: &Pass) -> Tensor {
        let tokens = &batch.text().tokens;
        let words = tokens.with_rows(self.words.look_up(&tokens.rows));
        let ends = [self.readers[0].forward(&words, None), self.readers[1].forward(&words.reversed(), None)];
        let inputs = [&Tensor::cat(&ends.map(|states| states.lasts()), 1), &batch.media().rows];

        let own = [0, 1].map(|side| batch.steps.of(self.towers[side].projection.forward(inputs[side])));
        let apart = [0, 1].map(|side| self.towers[side].context.forward(&own[side], pass));
        let [text, image] = [0, 1].map(|side| self.towers[side].other.forward(&apart[side], &apart[1 - side], pass));
        let context = text.with_rows(&text.rows + image.rows);

        let places = context.with_rows(self.places.forward(&sinusoids(&context.packing.positions(), self.width)));
        let states = self.decoder.forward(places, &context, pass);
        let vectors = context.with_rows(&own[0].rows + &own[1].rows);
        self.scorer.logits(&states, &self.scorer.keys(&vectors.rows, &vectors), None)
    }
}

impl Method for Nacon {
    fn collator(&self) -> Collator {
        Collator {
            // A closing token gives a step without text something to read.
            text: Some(Box::new(|procedures, device| TextBatch::of_bare_steps(procedures, 0, device))),
            media: Some(self.images.media()),
            choices: Some(ChoiceScope::AllButLast),
            pairs: None,
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        loss_of(&self.scores(&train_batch.batch, pass), train_batch)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let scores = self.scores(batch, &Pass::eval());
        Ok(pointer_search(&batch.lengths(), self.beam, |prefixes| {
            let choices = Choices::after(&batch.steps, prefixes);
            choices.answer(&point(batch, &scores, &choices))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Example, Step};

    #[test]
    fn the_exclusive_loss_punishes_a_step_that_two_places_want() {
        let collator = Collator { choices: Some(ChoiceScope::AllButLast), ..Collator::default() };
        let example = Example { steps: vec![Step::default(); 2], truth: Order::as_shown(2) };
        let train_batch = collator.train_batch(vec![example], tch::Device::Cpu);
        let loss =
            |scores: [f32; 4]| loss_of(&Tensor::from_slice(&scores).view([2, 2]), &train_batch).double_value(&[]);
        // The first place is sure of the right step in both, and the last has no choice.
        assert!(loss([20.0, 0.0, 0.0, 20.0]) < 1e-6);
        assert!((loss([20.0, 0.0, 20.0, 0.0]) - 2f64.ln()).abs() < 1e-6);
    }
}
