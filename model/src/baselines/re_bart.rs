//! RE-BART (Basu Roy Chowdhury et al., 2021): each step follows a marker, and BART's decoder writes the markers in order.
//!
//! The original writes from the whole vocabulary, and may repeat or omit steps. Here it chooses among the unused
//! markers, in training too, so that every answer is an order.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::kit::{Entry, Kit};
use crate::encoders::{BartDecoder, TextEncoder, Tokenizer};
use crate::layers::{Packed, Pass, embedding_table, indices};
use crate::methods::{Example, Method, NextSteps, Step, to_f64s, unzip};
use crate::ordering::{Prediction, pointer_search};
use crate::parts::{after_start, among_unplaced, as_slices, losses_of_choices, mean_of, true_prefixes};

pub const ENTRY: Entry = Entry::new("Text: BART's decoder writes the steps' markers in order", build);

/// Further steps use them again.
const MARKERS: usize = 256;

struct ReBart {
    encoder: TextEncoder,
    decoder: BartDecoder,
    /// The token that starts the decoder, and then the token of each marker's number.
    tokens: Vec<u32>,
    /// Added to those numbers' vectors. A marker is thus a new token that BART can copy from the first update on.
    offsets: Tensor,
    beam: usize,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (encoder, tokenizer) = (kit.text_encoder()?, Tokenizer::open(kit.text_folder()?)?);
    let mut tokens = vec![tokenizer.separator];
    for number in 1..=MARKERS {
        tokens.push(tokenizer.encode(&format!(" {number}"), 1)?.pop().unwrap_or(tokenizer.start));
    }
    Ok(Box::new(ReBart {
        decoder: BartDecoder::open(&kit.scope.at("text"), kit.text_folder()?)?,
        tokens,
        offsets: embedding_table(&kit.scope.at("markers"), MARKERS as i64, encoder.width())?,
        beam: kit.settings.beam.get(),
        encoder,
    }))
}

struct Encoded {
    /// `[1, width]`
    start: Tensor,
    /// `[steps, width]`, for the longest procedure.
    markers: Tensor,
    /// A sequence for each procedure.
    memory: Packed,
}

impl ReBart {
    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> Encoded {
        let marked = |(at, step): (usize, &Step)| [&[self.tokens[1 + at % MARKERS]], &step.tokens[..]].concat();
        let texts: Vec<Vec<_>> =
            procedures.iter().map(|steps| steps.iter().enumerate().map(marked).collect()).collect();
        let paragraphs: Vec<Vec<_>> = texts.iter().map(|steps| steps.iter().map(Vec::as_slice).collect()).collect();
        let (layout, device) = (self.encoder.paragraphs(&paragraphs), self.offsets.device());

        let numbers = indices(procedures.iter().flat_map(|steps| 0..steps.len()).map(|at| at % MARKERS), device);
        let marker_rows = indices(layout.steps.iter().map(|step| step.start), device);
        let words = self.encoder.words().look_up(&layout.tokens);
        let words = words.index_add(0, &marker_rows, &self.offsets.index_select(0, &numbers));
        let states = self.encoder.run(self.encoder.embed_vectors(words, &layout, pass), pass);

        let own = self.encoder.words().look_up(&self.tokens);
        let most_steps = procedures.iter().map(|steps| steps.len()).max().unwrap_or(0);
        let markers = own.narrow(0, 1, MARKERS as i64) + &self.offsets;
        Encoded {
            start: own.narrow(0, 0, 1),
            markers: markers.index_select(0, &indices((0..most_steps).map(|at| at % MARKERS), device)),
            memory: states.merge(layout.parts),
        }
    }

    fn chooser(&self, steps: &[Step]) -> NextSteps<'_> {
        let Encoded { start, markers, memory } = self.encode(&[steps], &Pass::eval());
        Box::new(move |prefixes| {
            let states = self.decoder.forward(&after_start(&start, &markers, prefixes), &memory, &Pass::eval()).lasts();
            to_f64s(&among_unplaced(&states.matmul(&markers.tr()), &as_slices(prefixes)))
        })
    }
}

impl Method for ReBart {
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths) = unzip(batch);
        let Encoded { start, markers, memory } = self.encode(&procedures, pass);
        let written: Vec<_> = truths.iter().flat_map(|truth| true_prefixes(truth).pop()).collect();
        let states = self.decoder.forward(&after_start(&start, &markers, &written), &memory, pass);
        let logits = states.with_rows(states.rows.matmul(&markers.tr()));
        mean_of(truths.iter().enumerate().map(|(at, truth)| {
            let logits = logits.sequence(at).narrow(1, 0, truth.positions().len() as i64);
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
