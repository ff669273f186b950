//! SVO (Ge et al., 2023): a decoder writes the numbers of the slots in which the clips were shown, and a second head
//! says which clip follows which. The beam adds up their probabilities.
//!
//! Adapted: the text encoder stands in for CLIP's text tower.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, Values, pretrained};
use crate::compute::indices;
use crate::encoders::TextEncoder;
use crate::input::{Batch, ChoiceScope, Choices, Collator, Packed, Step, TrainBatch};
use crate::layers::{BlockNames, Decoder, LayerNorm, Linear, Pass, Projection, embedding_table, sinusoids};
use crate::ordering::{Prediction, Prefix, summing_search};
use crate::parts::{FeatureShape, SetEncoder};
use crate::settings::{Count, Inputs, LayerCount, Readout, Size, TrainSettings, VisualInput, Width};
use crate::weights::Init;

pub const ENTRY: Entry = Entry {
    needs_media: true,
    is_adapted: true,
    ..Entry::of::<Settings>("svo", "Text and video: decodes slot numbers, helped by a head of successors")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    width: Width,
    /// The layers of the clip encoder, which fuses text and frames.
    fusion_layers: LayerCount,
    #[serde(flatten)]
    layers: PointerSettings,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        let train = match size {
            Size::Cpu => TrainSettings { epochs: Count(6), fusion_rate: 5e-4, ordering_rate: 5e-4, ..usual },
            _ => TrainSettings { epochs: Count(10), batch: Count(2), ..usual.at_rate(5e-5) },
        };
        let hidden = size.pick(1024, 1024, 384);
        let own = Self {
            width: Count(size.pick(512, 512, 192)),
            fusion_layers: Count(size.pick(2, 2, 1)),
            layers: PointerSettings { decoder_layers: Count(2), ..PointerSettings::with_hidden(hidden) },
        };
        let inputs = Inputs::text(pretrained::bert(size)).and_vision(pretrained::clip_16(size));
        Values { inputs, beam: Some(Count(4)), train: Some(train), own }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(VisualInput::Frames(Readout::Embedding))
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        Ok(Box::new(Svo::new(self, ctx)?))
    }
}

/// Tokens that become one vector.
const CHUNK: usize = 64;
/// The original has 16. Slots are reused beyond this many steps.
const SLOTS: i64 = 256;

struct Svo {
    text: TextEncoder,
    frames: FeatureShape,
    /// The projections of text chunks and of frames.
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

/// A step without text has one empty chunk.
fn chunks_of(step: &Step) -> Vec<&[u32]> {
    if step.tokens.is_empty() { vec![&[]] } else { step.tokens.chunks(CHUNK).collect() }
}

impl Svo {
    fn new(settings: &Settings, ctx: &BuildContext) -> Result<Self> {
        let text = ctx.text_encoder()?;
        let frames = ctx.frames()?;
        let width = settings.width.dim();
        let clip = ctx.fusion_scope("clip");
        let scope = ctx.scope;
        let names = &BlockNames::OWN;
        let block = settings.layers.context.block(width)?;
        let decoder_block = settings.layers.decoder_block(width)?;
        let projection = |name, inputs| Projection::new(&clip, name, inputs, width);
        let table = |name: &str| scope.tensor(name, &[1 + SLOTS, width], Init::Normal(1.0));
        let linear = |name: &str, outputs| Linear::new(&scope.at(name), width, outputs);
        Ok(Self {
            projections: [projection("chunks", text.width())?, projection("frames", frames.width)?],
            prefix: embedding_table(&clip.at("prefix"), 1, width)?,
            clip_layers: Decoder::new(&clip.at("layers"), names, &block, settings.fusion_layers.get(), false)?,
            clip_norm: LayerNorm::new(&clip.at("norm"), width, LayerNorm::EPSILON)?,
            context: settings.layers.context.set_encoder(ctx, "sequence", width)?,
            slots: table("slots.weight")?,
            positions: table("positions.weight")?,
            decoder: Decoder::new(
                &scope.at("decoder"),
                names,
                &decoder_block,
                settings.layers.decoder_layers.get(),
                true,
            )?,
            next_slot: linear("next_slot", SLOTS)?,
            successor: [
                linear("successor.from", width)?,
                linear("successor.to", width)?,
                linear("successor.score", 1)?,
            ],
            beam: ctx.beam,
            text,
            frames,
        })
    }

    /// A sequence of clip vectors for each procedure.
    fn encode(&self, batch: &Batch, pass: &Pass) -> Packed {
        let placed = |x: Packed| x.with_rows(&x.rows + sinusoids(&x.packing.positions(), x.rows.size()[1]));
        let chunks = self.projections[0].forward(&self.text.encode(batch.text(), pass).mean());
        let chunks =
            Packed::new(chunks, batch.all_steps().map(|step| chunks_of(step).len())).with_seeds(batch.media().seeds());
        let text = placed(chunks.prepend(&self.prefix));
        let frames = placed(batch.media().with_rows(self.projections[1].forward(&batch.media().rows)));
        let clips = self.clip_norm.forward(&self.clip_layers.forward(text, &frames, pass).firsts());
        self.context.forward(&batch.steps.of(clips), pass)
    }

    /// `[steps of the batch, width]`: the slot in which each clip is shown.
    fn slots_of(&self, clips: &Packed) -> Tensor {
        self.slots.index_select(0, &(clips.packing.positions().remainder(SLOTS) + 1))
    }

    fn memory(&self, clips: &Packed) -> Packed {
        clips.with_rows(&clips.rows + self.slots_of(clips))
    }

    fn written(&self, clips: &Packed, choices: &Choices) -> Packed {
        let x = choices.written(&self.slots.narrow(0, 0, 1), &self.slots_of(clips));
        x.with_rows(&x.rows + self.positions.index_select(0, &x.packing.positions().clamp_max(SLOTS)))
    }

    /// The log-probability of each slot. `states` has a row for each choice.
    fn point(&self, clips: &Packed, states: &Packed, choices: &Choices) -> Tensor {
        let slots = Tensor::arange(clips.packing.longest() as i64, (Kind::Int64, clips.rows.device())).remainder(SLOTS);
        choices.among_all(&self.next_slot.forward(&states.rows).index_select(1, &slots))
    }

    /// `[steps of the batch, steps]`: the log-probability that the column's clip follows the row's.
    fn successors(&self, clips: &Packed) -> Tensor {
        let [from, to, score] = &self.successor;
        let procedures = &clips.packing;
        let padded = |layer: &Linear| procedures.pad(&layer.forward(&clips.rows));
        let hidden = padded(from).unsqueeze(2) + padded(to).unsqueeze(1);
        let logits = score.forward(&hidden.maximum(&(&hidden * 0.1))).squeeze_dim(3);
        procedures.unpad(&procedures.mask_padding(logits)).log_softmax(1, Kind::Float)
    }

    fn loss_of_successors(&self, clips: &Packed, train_batch: &TrainBatch) -> Tensor {
        let procedures = &train_batch.batch.steps;
        let mut cells = Vec::new();
        for (span, truth) in procedures.spans().iter().zip(&train_batch.truths) {
            let cell = |pair: &[usize]| (span.start + pair[0]) * procedures.longest() + pair[1];
            cells.push(truth.positions().windows(2).map(cell).collect::<Vec<_>>());
        }
        let chosen = Packed::gather(&self.successors(clips).view(-1), cells);
        -(chosen.rows * chosen.packing.shares()).sum(Kind::Float)
    }
}

impl Method for Svo {
    fn collator(&self) -> Collator {
        let format = self.text.format;
        Collator {
            text: Some(Box::new(move |procedures, device| {
                format.paragraphs(procedures.iter().flatten().flat_map(chunks_of).map(|chunk| vec![chunk]), device)
            })),
            media: Some(self.frames.media()),
            // Slots that are used already stay in the softmax, as in the original, so the last step is a choice too.
            choices: Some(ChoiceScope::All),
            pairs: None,
        }
    }

    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let clips = self.encode(&train_batch.batch, pass);
        let choices = &train_batch.choices().choices;
        let states = self.decoder.forward(self.written(&clips, choices), &self.memory(&clips), pass);
        train_batch.choices().loss_per_choice(&self.point(&clips, &states, choices))
            + self.loss_of_successors(&clips, train_batch)
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let clips = self.encode(batch, &Pass::eval());
        let memory = self.memory(&clips);
        let successors = self.successors(&clips).exp();
        Ok(summing_search(&batch.lengths(), self.beam, |prefixes| {
            let choices = Choices::after(&batch.steps, prefixes);
            let states =
                self.decoder.lasts(self.written(&clips, &choices), &choices.packing, &choices.own_sequences(&memory));
            let mut chances = self.point(&clips, &states, &choices).exp();
            // All prefixes of a round have one length, so all or none have a last step.
            let row_of_last =
                |prefix: &Prefix| Some(batch.steps.spans()[prefix.procedure].start + prefix.placed.last()?);
            if let Some(lasts) = prefixes.iter().map(row_of_last).collect::<Option<Vec<_>>>() {
                chances += successors.index_select(0, &indices(lasts, batch.device()));
            }
            choices.answer(&(chances / 2.0))
        }))
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        self.text.format.fits_any(1, &tokens.iter().map(|&count| count.min(CHUNK)).collect::<Vec<_>>())
    }
}
