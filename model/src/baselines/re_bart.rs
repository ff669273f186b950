//! RE-BART (Basu Roy Chowdhury et al., 2021): each step follows a marker, and BART's decoder writes the markers in order.
//!
//! The original writes from the whole vocabulary, and may repeat or omit steps. Here it chooses among the unused
//! markers, in training too, so that every answer is an order.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::kit::{Entry, Kit};
use crate::encoders::{BartDecoder, TextEncoder, Tokenizer};
use crate::layers::{Packed, Pass, indices};
use crate::methods::{Example, Method, NextSteps, Step, to_f64s, unzip};
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{after_start, among_unplaced, as_slices, losses_of_choices, mean_of, true_prefixes};
use crate::weights::Init;

pub const ENTRY: Entry = Entry::new("Text: BART's decoder writes the steps' markers in order", build);

/// Further steps use them again.
const MARKERS: usize = 256;
/// Of a fresh marker's numbers: three times a table's usual, to stand out from the position that is added to it.
const MARKER_SPREAD: f64 = 0.06;
/// Softens BART's first guesses, which are sure and wrong, so that the first updates do not drown in their loss.
const LOGIT_SCALE: f64 = 0.25;

struct ReBart {
    encoder: TextEncoder,
    decoder: BartDecoder,
    /// `</s>` and `<s>`. BART was trained to write the second after the first, and only then to copy from its input.
    opening: [u32; 2],
    /// `[MARKERS, width]`: new tokens, read and written with the same vectors.
    markers: Tensor,
    /// All layers are BART's, with its checkpoint's rates of dropout. The setting can only turn them off.
    has_dropout: bool,
    beam: usize,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (encoder, tokenizer) = (kit.text_encoder()?, Tokenizer::open(kit.text_folder()?)?);
    Ok(Box::new(ReBart {
        decoder: BartDecoder::open(&kit.scope.at("text"), kit.text_folder()?)?,
        opening: [tokenizer.separator, tokenizer.start],
        markers: kit.scope.tensor("markers", &[MARKERS as i64, encoder.width()], Init::Normal(MARKER_SPREAD))?,
        has_dropout: kit.settings.dropout > 0.0,
        beam: kit.settings.beam.get(),
        encoder,
    }))
}

struct Encoded {
    /// `[2, width]`
    opening: Tensor,
    /// `[steps, width]`, for the longest procedure.
    markers: Tensor,
    /// A sequence for each procedure.
    memory: Packed,
}

/// `[states, markers]`
fn logits(states: &Tensor, markers: &Tensor) -> Tensor {
    states.matmul(&markers.tr()) * LOGIT_SCALE
}

impl ReBart {
    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> Encoded {
        // Any token will do to keep a row for the marker.
        let marked = |step: &Step| [&self.opening[..1], &step.tokens[..]].concat();
        let texts: Vec<Vec<_>> = procedures.iter().map(|steps| steps.iter().map(marked).collect()).collect();
        let paragraphs: Vec<Vec<_>> = texts.iter().map(|steps| steps.iter().map(Vec::as_slice).collect()).collect();
        let (layout, device) = (self.encoder.paragraphs(&paragraphs), self.markers.device());

        let numbers = indices(procedures.iter().flat_map(|steps| 0..steps.len()).map(|at| at % MARKERS), device);
        let marker_rows = indices(layout.steps.iter().map(|step| step.start), device);
        let words = self.encoder.words().look_up(&layout.tokens);
        let words = words.index_copy(0, &marker_rows, &self.markers.index_select(0, &numbers));
        let states = self.encoder.run(self.encoder.embed_vectors(words, &layout, pass), pass);

        let most_steps = procedures.iter().map(|steps| steps.len()).max().unwrap_or(0);
        Encoded {
            opening: self.encoder.words().look_up(&self.opening),
            markers: self.markers.index_select(0, &indices((0..most_steps).map(|at| at % MARKERS), device)),
            memory: states.merge(layout.parts),
        }
    }

    fn chooser(&self, steps: &[Step]) -> NextSteps<'_> {
        let Encoded { opening, markers, memory } = self.encode(&[steps], &Pass::eval());
        Box::new(move |prefixes| {
            let states =
                self.decoder.forward(&after_start(&opening, &markers, prefixes), &memory, &Pass::eval()).lasts();
            to_f64s(&among_unplaced(&logits(&states, &markers), &as_slices(prefixes)))
        })
    }
}

impl Method for ReBart {
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let pass = if self.has_dropout { pass } else { &Pass::eval() };
        let (procedures, truths) = unzip(batch);
        let Encoded { opening, markers, memory } = self.encode(&procedures, pass);
        let written: Vec<_> = truths.iter().flat_map(|truth| true_prefixes(truth).pop()).collect();
        let states = self.decoder.forward(&after_start(&opening, &markers, &written), &memory, pass);
        let logits = states.with_rows(logits(&states.rows, &markers));
        mean_of(truths.iter().enumerate().map(|(at, truth)| {
            let (logits, steps) = (logits.sequence(at), truth.positions().len() as i64);
            // The first state is that of `</s>`, which chooses nothing.
            let logits = logits.slice(0, 1, None, 1).narrow(1, 0, steps);
            losses_of_choices(&among_unplaced(&logits, &true_prefixes(truth)), truth.positions()).mean(Kind::Float)
        }))
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        pointer_search(steps.len(), self.beam, self.chooser(steps))
    }

    fn next_steps(&self, steps: &[Step]) -> Option<NextSteps<'_>> {
        Some(self.chooser(steps))
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        self.encoder.fits(tokens.iter().map(|count| count + 1))
    }
}
