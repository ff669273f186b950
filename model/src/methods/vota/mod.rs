//! VOTA (Yang and Li): encodes the shuffled steps as one paragraph, aligns and fuses each with its clip, and points
//! at them in order. Equation numbers are the paper's.

mod alignment;
mod fusion;
mod pointer;

use anyhow::Result;
use tch::{Device, Tensor};

use self::alignment::Alignment;
use self::fusion::{CrossAttention, StepEncoder};
use self::pointer::Pointer;
use super::{Encoders, Example, Method, Step, dim, stack_features};
use crate::encoders::{FrozenVision, Readout, TextEncoder};
use crate::layers::{AttentionPooling, BlockShape, Packed, Pass};
use crate::ordering::{Order, Prediction};
use crate::settings::VotaSettings;
use crate::weights::{Part, Role, Scope};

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
        fusion: CrossAttention,
        alignment: Option<Alignment>,
    },
}

/// The two per-step encoders (equations 3 and 4).
struct Towers {
    video: StepEncoder,
    text: StepEncoder,
}

impl Towers {
    fn new(scope: &Scope, frame_width: i64, shape: &BlockShape, layers: usize) -> Result<Self> {
        Ok(Self {
            video: StepEncoder::new(&scope.at("video"), Some(frame_width), shape, layers)?,
            text: StepEncoder::new(&scope.at("text"), None, shape, layers)?,
        })
    }

    fn forward(&self, frames: &Packed, tokens: &Packed, pass: &Pass) -> [Packed; 2] {
        [self.video.forward(frames, pass), self.text.forward(tokens, pass)]
    }
}

/// The shape of the frozen frame features.
struct Frames {
    width: i64,
    device: Device,
}

impl Frames {
    /// A sequence of frames for each step.
    fn pack(&self, procedures: &[&[Step]]) -> Packed {
        let steps = || procedures.iter().copied().flatten();
        let rows = stack_features(steps(), self.device).view([-1, self.width]);
        Packed::new(rows, steps().map(|step| step.features.len() / self.width as usize))
    }
}

impl Vota {
    pub fn new(scope: &Scope, settings: &VotaSettings, encoders: Encoders) -> Result<Self> {
        let paragraph = encoders.text.map(|folder| TextEncoder::open(&scope.at("paragraph"), folder)).transpose()?;
        let frame_width = encoders.vision.map(|folder| FrozenVision::width(folder, Readout::Embedding)).transpose()?;
        let frames = frame_width.map(|width| Frames { width, device: scope.device() });
        let Some(width) = paragraph.as_ref().map(TextEncoder::width).or(frame_width) else {
            anyhow::bail!("VOTA needs text or pictures")
        };
        let shape = BlockShape::stock(width, dim(settings.heads), dim(settings.step_hidden), settings.dropout)?;
        let (fusing, layers) = (scope.with_role(Role::Learned(Part::Fusion)), settings.step_layers.get());

        let inputs = match (paragraph, frames) {
            (Some(paragraph), Some(frames)) => {
                let build = |scope: &Scope| Towers::new(scope, frames.width, &shape, layers);
                let towers = build(&fusing.at("steps"))?;
                let is_aligned = scope.is_fresh() && settings.lambda < 1.0;
                let alignment = || Alignment::new(&scope.at("alignment"), &fusing.at("steps"), build, width, settings);
                let alignment = is_aligned.then(alignment).transpose()?;
                let fusion = CrossAttention::new(&fusing.at("fusion"), width, settings.dropout)?;
                Inputs::Both { paragraph, frames, towers, fusion, alignment }
            }
            (Some(paragraph), None) => Inputs::Text(paragraph),
            (None, _) => {
                let encoder = StepEncoder::new(&fusing.at("steps.video"), Some(width), &shape, layers)?;
                Inputs::Video(Frames { width, device: scope.device() }, encoder)
            }
        };
        Ok(Self {
            inputs,
            pooling: AttentionPooling::new(&fusing.at("pooling"), width)?,
            pointer: Pointer::new(scope, width, settings)?,
            lambda: settings.lambda,
            beam: settings.beam.get(),
        })
    }

    /// A sequence of step vectors (equation 11) for each procedure, and in training the contrastive loss.
    fn encode(&self, procedures: &[&[Step]], pass: &Pass) -> (Packed, Option<Tensor>) {
        let read = |paragraph: &TextEncoder| {
            let tokens = procedures.iter().map(|steps| steps.iter().map(|step| &step.tokens[..]).collect());
            paragraph.encode(&tokens.collect::<Vec<_>>(), pass)
        };
        let (states, contrast) = match &self.inputs {
            Inputs::Text(paragraph) => (read(paragraph), None),
            Inputs::Video(frames, encoder) => (encoder.forward(&frames.pack(procedures), pass), None),
            Inputs::Both { paragraph, frames, towers, fusion, alignment } => {
                let (frames, tokens) = (frames.pack(procedures), read(paragraph));
                let [video, text] = towers.forward(&frames, &tokens, pass);
                let alignment = alignment.as_ref().filter(|_| pass.is_training());
                let contrast = alignment.map(|alignment| alignment.loss([&video, &text], &frames, &tokens));
                (fusion.forward(&text, &video, pass), contrast)
            }
        };
        (Packed::new(self.pooling.forward(&states), procedures.iter().map(|steps| steps.len())), contrast)
    }
}

impl Method for Vota {
    /// Equation 19.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor {
        let (procedures, truths): (Vec<&[Step]>, Vec<&Order>) =
            batch.iter().map(|example| (&example.steps[..], &example.truth)).unzip();
        let (steps, contrast) = self.encode(&procedures, pass);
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
        let (steps, _) = self.encode(&[steps], &Pass::eval());
        Prediction { order: self.pointer.search(&steps, self.beam).order, pairs: None }
    }

    /// Each step needs a position for one token and one for its separator.
    fn max_steps(&self) -> usize {
        match &self.inputs {
            Inputs::Text(paragraph) | Inputs::Both { paragraph, .. } => paragraph.max_length().saturating_sub(1) / 2,
            Inputs::Video(..) => usize::MAX,
        }
    }
}
