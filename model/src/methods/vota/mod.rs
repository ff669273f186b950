//! VOTA (Yang and Li): encodes the shuffled steps as one paragraph, aligns and fuses each with its clip, and points
//! at them in order. Equation numbers are the paper's.

mod alignment;
mod fusion;

use anyhow::{Context, Result};
use tch::Tensor;

use self::alignment::{Alignment, unit_rows};
use self::fusion::{Fuser, StepEncoder};
use super::{Encoders, Example, Method, NextSteps, Step, VisualInput, dim, paragraphs, to_f32s, unzip};
use crate::encoders::{Readout, TextEncoder};
use crate::layers::{AttentionPooling, BlockShape, Linear, Packed, Pass};
use crate::ordering::{Prediction, Summaries, pointer_search};
use crate::parts::{FeatureShape, Frames, Pointer, PointerShape, StepVectors};
use crate::settings::{Visual, VotaSettings};
use crate::weights::{Part, Role, Scope};

pub fn visual_input(settings: &VotaSettings) -> VisualInput {
    match settings.visual {
        Visual::Frames => VisualInput::Frames(Readout::Embedding),
        Visual::Patches => VisualInput::Picture(Readout::Patches),
    }
}

pub struct Vota {
    inputs: Inputs,
    pooling: AttentionPooling,
    pointer: Pointer,
    lambda: f64,
    beam: usize,
}

#[expect(clippy::large_enum_variant, reason = "a model has one")]
enum Inputs {
    /// The paper's pre-training model (Figure 3), without per-step encoders.
    Text(TextEncoder),
    Video(Frames, StepEncoder),
    Both {
        paragraph: TextEncoder,
        frames: Frames,
        towers: Towers,
        fuser: Fuser,
        alignment: Option<Alignment>,
    },
}

/// The two per-step encoders (equations 3 and 4): video, then text.
struct Towers {
    encoders: [StepEncoder; 2],
    heads: Option<[Linear; 2]>,
}

impl Towers {
    fn new(scope: &Scope, features: FeatureShape, shape: &BlockShape, settings: &VotaSettings) -> Result<Self> {
        let encoder = |name, features| StepEncoder::new(&scope.at(name), features, shape, settings.step_layers.get());
        let head = |name| Linear::new(&scope.at(name), shape.width, shape.width);
        let heads = || anyhow::Ok([head("video_head")?, head("text_head")?]);
        Ok(Self {
            encoders: [encoder("video", Some(features))?, encoder("text", None)?],
            heads: settings.projection_heads.then(heads).transpose()?,
        })
    }

    fn forward(&self, frames: &Packed, tokens: &Packed, pass: &Pass) -> [Packed; 2] {
        [self.encoders[0].forward(frames, pass), self.encoders[1].forward(tokens, pass)]
    }

    /// `[steps, width]` for each modality: the unit vectors that are contrasted.
    fn summaries(&self, states: &[Packed; 2]) -> [Tensor; 2] {
        [0, 1].map(|side| match &self.heads {
            Some(heads) => unit_rows(&heads[side].forward(&states[side].firsts())),
            None => unit_rows(&states[side].firsts()),
        })
    }
}

/// What comes before the pointer.
struct Encoded {
    steps: StepVectors,
    /// With both modalities.
    summaries: Option<[Tensor; 2]>,
    /// In training with alignment.
    contrast: Option<Tensor>,
}

impl Vota {
    pub fn new(scope: &Scope, settings: &VotaSettings, encoders: Encoders) -> Result<Self> {
        let paragraph = encoders.text.map(|folder| TextEncoder::open(&scope.at("paragraph"), folder)).transpose()?;
        let frames = encoders.vision.map(|folder| Frames::of(folder, settings.visual, scope.device())).transpose()?;
        let width = paragraph.as_ref().map(TextEncoder::width).or(frames.map(|frames| frames.shape.width));
        let width = width.context("VOTA needs text or pictures")?;
        let block = |hidden| BlockShape::stock(width, dim(settings.heads), dim(hidden), settings.dropout);
        let shape = block(settings.step_hidden)?;
        let fusing = scope.with_role(Role::Learned(Part::Fusion));

        let pointer = PointerShape {
            context: (block(settings.sequence_hidden)?, settings.sequence_layers.get()),
            decoder: (block(settings.decoder_hidden)?, settings.decoder_layers.get()),
            own_term: settings.pointer_terms,
            relation_term: settings.pointer_terms && paragraph.is_some(),
            loss_per_step: settings.loss_per_step,
        };
        let inputs = match (paragraph, frames) {
            (Some(paragraph), Some(frames)) => {
                let build = |scope: &Scope| Towers::new(scope, frames.shape, &shape, settings);
                let towers = build(&fusing.at("steps"))?;
                let is_aligned = scope.is_fresh() && settings.lambda < 1.0;
                let alignment = || Alignment::new(&scope.at("alignment"), &fusing.at("steps"), build, width, settings);
                let alignment = is_aligned.then(alignment).transpose()?;
                let fuser = Fuser::new(&fusing.at("fusion"), settings.fusion, &shape)?;
                Inputs::Both { paragraph, frames, towers, fuser, alignment }
            }
            (Some(paragraph), None) => Inputs::Text(paragraph),
            (None, Some(frames)) => {
                let (scope, layers) = (fusing.at("steps.video"), settings.step_layers.get());
                Inputs::Video(frames, StepEncoder::new(&scope, Some(frames.shape), &shape, layers)?)
            }
            (None, None) => unreachable!("there is a width"),
        };
        Ok(Self {
            inputs,
            pooling: AttentionPooling::new(&fusing.at("pooling"), width)?,
            pointer: Pointer::new(scope, &pointer)?,
            lambda: settings.lambda,
            beam: settings.beam.get(),
        })
    }

    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> Encoded {
        let read = |paragraph: &TextEncoder| paragraph.encode(&paragraphs(procedures), pass);
        let steps: Vec<&Step> = procedures.iter().copied().flatten().collect();
        let (mut summaries, mut contrast) = (None, None);
        let (pooled, tokens) = match &self.inputs {
            Inputs::Text(paragraph) => {
                let tokens = read(paragraph);
                (self.pooling.forward(&tokens), Some(tokens))
            }
            Inputs::Video(frames, encoder) => {
                (self.pooling.forward(&encoder.forward(&frames.pack(&steps), pass)), None)
            }
            Inputs::Both { paragraph, frames, towers, fuser, alignment } => {
                let (frames, tokens) = (frames.pack(&steps), read(paragraph));
                let states = towers.forward(&frames, &tokens, pass);
                let summaries = summaries.insert(towers.summaries(&states));
                let alignment = alignment.as_ref().filter(|_| pass.is_training());
                contrast = alignment.map(|alignment| alignment.loss(summaries, &frames, &tokens, pass));
                let [video, text] = states;
                (self.pooling.forward(&fuser.forward(text, &video, pass)), Some(tokens))
            }
        };
        let vectors = Packed::new(pooled, procedures.iter().map(|steps| steps.len()));
        Encoded { steps: StepVectors { vectors, tokens }, summaries, contrast }
    }
}

impl Method for Vota {
    /// Equation 19.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths) = unzip(batch);
        let Encoded { steps, contrast, .. } = self.encode(&procedures, pass);
        let ordering = self.pointer.loss(&steps, &truths, pass);
        match contrast {
            Some(contrast) => ordering * self.lambda + contrast * (1.0 - self.lambda),
            None => ordering,
        }
    }

    fn after_update(&self) {
        if let Inputs::Both { alignment: Some(alignment), .. } = &self.inputs {
            alignment.advance();
        }
    }

    fn predict(&self, steps: &[Step]) -> Prediction {
        let Encoded { steps: vectors, summaries, .. } = self.encode(&[steps], &Pass::eval());
        let rows = |matrix: Tensor| matrix.unbind(0).iter().map(to_f32s).collect();
        let summaries = summaries.map(|[video, text]| Summaries { video: rows(video), text: rows(text) });
        Prediction { summaries, ..pointer_search(steps.len(), self.beam, self.pointer.next_steps(vectors)) }
    }

    fn next_steps(&self, steps: &[Step]) -> Option<NextSteps<'_>> {
        Some(self.pointer.next_steps(self.encode(&[steps], &Pass::eval()).steps))
    }

    fn fits(&self, tokens: &[usize]) -> bool {
        match &self.inputs {
            Inputs::Text(paragraph) | Inputs::Both { paragraph, .. } => paragraph.fits(tokens.iter().copied()),
            Inputs::Video(..) => true,
        }
    }
}
