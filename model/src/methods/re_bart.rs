//! RE-BART (Basu Roy Chowdhury et al., 2021): each step follows a marker, and BART's decoder writes the markers in order.
//!
//! The original writes from the whole vocabulary, and may repeat or omit steps. Here it chooses among the unused
//! markers, in training too, so that every answer is an order.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::common::{BuildContext, Entry, Method, MethodConfig, Values, pretrained};
use crate::compute::indices;
use crate::encoders::{BartDecoder, TextEncoder};
use crate::input::{Batch, ChoiceScope, Choices, Collator, Packed, Packing, Step, TrainBatch};
use crate::layers::Pass;
use crate::ordering::{NextSteps, Prediction, pointer_search};
use crate::settings::{Count, Dropout, Inputs, Size, TrainSettings};
use crate::weights::Init;

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    ..Entry::of::<Settings>("re-bart", "Text: BART's decoder writes the steps' markers in order")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    /// All layers are BART's, with its checkpoint's rates of dropout. 0 turns those off, and any other rate leaves them.
    dropout: Dropout,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(2), encoder_rate: 3e-5, ordering_rate: 3e-5, ..usual },
            _ => TrainSettings { accumulate: Count(8), ..usual },
        };
        // It needs a decoder at every size.
        let inputs = Inputs::text(size.pick(pretrained::BART_LARGE, pretrained::BART_BASE, pretrained::BART_BASE));
        // A few hundred updates are too few to learn through the noise of dropout.
        let own = Self { dropout: Dropout(size.pick(0.1, 0.1, 0.0)) };
        Values { inputs, beam: Some(Count(1)), train: Some(train), own }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let encoder = ctx.text_encoder()?;
        Ok(Box::new(ReBart {
            decoder: BartDecoder::open(&ctx.scope.at("text"), ctx.text_folder()?)?,
            markers: ctx.scope.tensor("markers", &[MARKERS, encoder.width()], Init::Normal(MARKER_SPREAD))?,
            has_dropout: self.dropout.rate() > 0.0,
            beam: ctx.beam,
            encoder,
        }))
    }
}

/// Markers are reused beyond this many steps.
const MARKERS: i64 = 256;
/// The standard deviation of a new marker. It is three times an embedding's, to stand out from the added position.
const MARKER_SPREAD: f64 = 0.06;
/// Softens BART's first guesses, which are sure and wrong, so that the first updates do not drown in their loss.
const LOGIT_SCALE: f64 = 0.25;

struct ReBart {
    encoder: TextEncoder,
    decoder: BartDecoder,
    /// `[MARKERS, width]`: new tokens, read and written with the same vectors.
    markers: Tensor,
    has_dropout: bool,
    beam: usize,
}

struct Encoded {
    steps: Packing,
    /// `</s>` and `<s>`. BART was trained to write the second after the first, and only then to copy from its input.
    opening: Vec<Tensor>,
    /// `[steps of the batch, width]`
    own_markers: Tensor,
    /// `[steps, width]`, for the longest procedure.
    markers: Tensor,
    /// A sequence for each procedure.
    memory: Packed,
}

impl Encoded {
    fn written(&self, choices: &Choices) -> Packed {
        choices.written(&self.opening[1], &self.own_markers).prepend(&self.opening[0])
    }

    /// The log-probability of each step. `states` has a row for each choice.
    fn point(&self, states: &Packed, choices: &Choices) -> Tensor {
        choices.among_open(&(states.rows.matmul(&self.markers.tr()) * LOGIT_SCALE))
    }
}

impl ReBart {
    fn encode(&self, batch: &Batch, pass: &Pass) -> Encoded {
        let layout = batch.text();
        let markers_at = |positions: &Tensor| self.markers.index_select(0, &positions.remainder(MARKERS));
        let own_markers = markers_at(&batch.steps.positions());
        let marker_rows = indices(layout.steps.iter().map(|step| step.start), batch.device());
        let words = self.encoder.words().look_up(&layout.tokens.rows).index_copy(0, &marker_rows, &own_markers);
        let states = self.encoder.run(self.encoder.embed_vectors(words, layout, pass), pass);

        let format = self.encoder.format;
        let opening = indices([format.separator, format.start].map(|token| token as usize), batch.device());
        Encoded {
            steps: batch.steps.clone(),
            opening: self.encoder.words().look_up(&opening).split(1, 0),
            own_markers,
            markers: markers_at(&Tensor::arange(batch.steps.longest() as i64, (Kind::Int64, batch.device()))),
            memory: states.merge(layout.parts.iter().copied()),
        }
    }

    fn chooser(&self, batch: &Batch) -> NextSteps<'_> {
        let encoded = self.encode(batch, &Pass::eval());
        Box::new(move |prefixes| {
            let choices = Choices::after(&encoded.steps, prefixes);
            let memory = choices.own_sequences(&encoded.memory);
            let states = self.decoder.lasts(&encoded.written(&choices), &choices.packing, &memory);
            choices.answer(&encoded.point(&states, &choices))
        })
    }
}

impl Method for ReBart {
    fn collator(&self) -> Collator {
        let format = self.encoder.format;
        // Any token will do to keep a row for the marker.
        let marked = move |step: &Step| [&[format.separator], &step.tokens[..]].concat();
        Collator {
            text: Some(Box::new(move |procedures, device| {
                format.paragraphs(procedures.iter().map(|steps| steps.iter().map(marked).collect()), device)
            })),
            choices: Some(ChoiceScope::AllButLast),
            ..Collator::default()
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let pass = if self.has_dropout { pass } else { &Pass::eval() };
        let encoded = self.encode(&train_batch.batch, pass);
        let choices = &train_batch.choices().choices;
        // The first state is that of `</s>`, which chooses nothing.
        let states = self.decoder.forward(&encoded.written(choices), &encoded.memory, pass).without_firsts();
        train_batch.choices().loss_per_choice(&encoded.point(&states, choices))
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        Ok(pointer_search(&batch.lengths(), self.beam, self.chooser(batch)))
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        self.encoder.format.fits(tokens.iter().map(|count| count + 1))
    }
}
