//! SVO (Ge et al., 2023): a decoder writes the numbers of the slots in which the clips were shown, and a second head
//! says which clip follows which. The beam adds up their probabilities.
//!
//! Adapted: the text encoder stands in for CLIP's text tower.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::kit::{Entry, Kit};
use crate::encoders::{Readout, TextEncoder};
use crate::layers::{
    BlockNames, Decoder, LayerNorm, Linear, Packed, Pass, Projection, embedding_table, indices, sinusoids,
};
use crate::methods::{Example, Method, Step, VisualInput, dim, to_f64s, unzip};
use crate::ordering::{Prediction, summing_search};
use crate::parts::{Frames, SetEncoder, after_start, losses_of_choices, mean_of};
use crate::weights::Init;

pub const ENTRY: Entry = Entry {
    is_adapted: true,
    visual: Some(VisualInput::Frames(Readout::Embedding)),
    ..Entry::new("Text and video: decodes slot numbers, helped by a head of successors", build)
};

/// Tokens that become one vector.
const CHUNK: usize = 64;
/// The original has 16. Further steps use them again.
const SLOTS: usize = 256;

struct Svo {
    text: TextEncoder,
    frames: Frames,
    /// Of chunks, and of frames.
    projections: [Projection; 2],
    prefix: Tensor,
    clip_layers: Decoder,
    clip_norm: LayerNorm,
    context: SetEncoder,
    /// `[1 + SLOTS, width]`: the start, then each slot. It marks the memory and feeds the decoder.
    slots: Tensor,
    positions: Tensor,
    decoder: Decoder,
    next_slot: Linear,
    /// For a clip, for its successor, and the score of the two.
    successor: [Linear; 3],
    beam: usize,
}

fn build(kit: &Kit) -> Result<Box<dyn Method>> {
    let (text, frames, settings, width) = (kit.text_encoder()?, kit.frames()?, kit.settings, dim(kit.settings.width));
    let (clip, scope, names) = (kit.fusing("clip"), kit.scope, &BlockNames::OWN);
    let (block, decoder_block) = (kit.block(width, settings.hidden)?, kit.block(width, settings.decoder_hidden)?);
    let projection = |name, inputs| Projection::new(&clip, name, inputs, width);
    let table = |name: &str| scope.tensor(name, &[1 + SLOTS as i64, width], Init::Normal(1.0));
    let linear = |name: &str, outputs| Linear::new(&scope.at(name), width, outputs);
    Ok(Box::new(Svo {
        projections: [projection("chunks", text.width())?, projection("frames", frames.shape.width)?],
        prefix: embedding_table(&clip.at("prefix"), 1, width)?,
        clip_layers: Decoder::new(&clip.at("layers"), names, &block, settings.fusion_layers.get(), false)?,
        clip_norm: LayerNorm::new(&clip.at("norm"), width, LayerNorm::EPSILON)?,
        context: kit.set_encoder("sequence", width)?,
        slots: table("slots.weight")?,
        positions: table("positions.weight")?,
        decoder: Decoder::new(&scope.at("decoder"), names, &decoder_block, settings.decoder_layers.get(), true)?,
        next_slot: linear("next_slot", SLOTS as i64)?,
        successor: [linear("successor.from", width)?, linear("successor.to", width)?, linear("successor.score", 1)?],
        beam: settings.beam.get(),
        text,
        frames,
    }))
}

impl Svo {
    /// A sequence of clip vectors for each procedure.
    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> Packed {
        let steps: Vec<&Step> = procedures.iter().copied().flatten().collect();
        let chunk_count = |step: &&Step| step.tokens.len().div_ceil(CHUNK).max(1);
        let chunks = steps.iter().flat_map(|step| step.tokens.chunks(CHUNK).chain([&[][..]]).take(chunk_count(step)));
        let chunks = self.text.encode(&chunks.map(|chunk| vec![chunk]).collect::<Vec<_>>(), pass).mean();
        let chunks = Packed::new(self.projections[0].forward(&chunks), steps.iter().map(chunk_count));
        let frames = self.frames.pack(&steps);
        let [text, frames] =
            [chunks.prepend(&self.prefix), frames.with_rows(self.projections[1].forward(&frames.rows))]
                .map(|x| x.with_rows(&x.rows + sinusoids(&x.packing.positions(), x.rows.size()[1])));
        let clips = self.clip_norm.forward(&self.clip_layers.forward(text, &frames, pass).firsts());
        self.context.forward(&Packed::new(clips, procedures.iter().map(|steps| steps.len())), pass)
    }

    /// After the start and after each step of each prefix, the logit of each of the first `steps` slots.
    fn decode(&self, clips: &Packed, prefixes: &[impl AsRef<[usize]>], steps: usize, pass: &Pass) -> Packed {
        let numbers = indices((0..steps).map(|slot| slot % SLOTS), clips.rows.device());
        let slots = self.slots.index_select(0, &(&numbers + 1));
        let memory = clips.with_rows(&clips.rows + slots.index_select(0, &clips.packing.positions()));
        let x = after_start(&self.slots.narrow(0, 0, 1), &slots, prefixes);
        let x = x.with_rows(&x.rows + self.positions.index_select(0, &x.packing.positions().clamp_max(SLOTS as i64)));
        let states = self.decoder.forward(x, &memory, pass);
        states.with_rows(self.next_slot.forward(&states.rows).index_select(1, &numbers))
    }

    /// `[steps, steps]`: the log-probability that the column's clip follows the row's.
    fn successors(&self, clips: &Tensor) -> Tensor {
        let [from, to, score] = &self.successor;
        let hidden = from.forward(clips).unsqueeze(1) + to.forward(clips);
        score.forward(&hidden.maximum(&(&hidden * 0.1))).squeeze_dim(2).log_softmax(1, Kind::Float)
    }
}

impl Method for Svo {
    /// Slots that are used already stay in the softmax, as in the original, so the last step is a choice too.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths) = unzip(batch);
        let clips = self.encode(&procedures, pass);
        let written: Vec<_> =
            truths.iter().flat_map(|truth| truth.positions().split_last()).map(|(_, others)| others).collect();
        let logits = self.decode(&clips, &written, clips.packing.lengths().max().unwrap_or(0), pass);
        mean_of(truths.iter().map(|truth| truth.positions()).enumerate().map(|(at, order)| {
            let slots = logits.sequence(at).narrow(1, 0, order.len() as i64).log_softmax(1, Kind::Float);
            let all_but_last = indices(written[at].iter().copied(), slots.device());
            let successors = self.successors(&clips.sequence(at)).index_select(0, &all_but_last);
            losses_of_choices(&slots, order).mean(Kind::Float)
                + losses_of_choices(&successors, &order[1..]).mean(Kind::Float)
        }))
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        let (clips, count) = (self.encode(&[steps], &Pass::eval()), steps.len());
        let successors = self.successors(&clips.rows).exp();
        summing_search(count, self.beam, |prefixes| {
            let logits = self.decode(&clips, prefixes, count, &Pass::eval()).lasts();
            let mut chances = logits.softmax(1, Kind::Float);
            if !prefixes[0].is_empty() {
                let lasts = indices(prefixes.iter().flat_map(|prefix| prefix.last().copied()), logits.device());
                chances += successors.index_select(0, &lasts);
            }
            to_f64s(&(chances / 2.0))
        })
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        self.text.fits_any(1, &tokens.iter().map(|&count| count.min(CHUNK)).collect::<Vec<_>>())
    }
}
