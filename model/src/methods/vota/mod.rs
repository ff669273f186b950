//! VOTA (Yang and Li): encodes the shuffled steps as one paragraph, aligns and fuses each with its clip, and points
//! at them in order. Equation numbers are the paper's.

mod alignment;
mod fusion;
mod settings;

use anyhow::{Context, Result};
use tch::Tensor;

use self::alignment::{Alignment, unit_rows};
use self::fusion::{Fuser, StepEncoder};
use self::settings::{Settings, Visual};
use super::common::{BuildContext, Category, ContrastiveKeys, Entry, Method};
use crate::compute::read_f32;
use crate::encoders::TextEncoder;
use crate::input::{Batch, ChoiceScope, Collator, Packed, TrainBatch};
use crate::layers::{AttentionPooling, BlockConfig, Linear, Pass};
use crate::ordering::{Prediction, StepEmbeddings, pointer_search};
use crate::parts::{FeatureShape, Pointer, PointerShape, StepVectors};
use crate::settings::Hidden;
use crate::weights::{ParamGroup, Scope, TensorRole};

pub const ENTRY: Entry = Entry {
    category: Category::Usual,
    is_pretrained: true,
    ..Entry::of::<Settings>("vota", "Yang and Li's pointer model over text and clips")
};

struct Vota {
    encoding: Encoding,
    /// The shape of each step's frame features, if the model reads any.
    frames: Option<FeatureShape>,
    pooling: AttentionPooling,
    pointer: Pointer,
    lambda: f64,
    beam: usize,
}

#[expect(clippy::large_enum_variant, reason = "a model has one")]
enum Encoding {
    /// The paper's pre-training model (Figure 3), without per-step encoders.
    Text(TextEncoder),
    Video(StepEncoder),
    Both {
        paragraph: TextEncoder,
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
    fn new(scope: &Scope, features: FeatureShape, shape: &BlockConfig, settings: &Settings) -> Result<Self> {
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
    /// Set if the model has both modalities.
    summaries: Option<[Tensor; 2]>,
    /// The contrastive loss, which is set in training with alignment.
    contrast: Option<Tensor>,
}

impl Vota {
    fn new(settings: &Settings, ctx: &BuildContext) -> Result<Self> {
        let BuildContext { scope, encoders, beam, .. } = *ctx;
        let shape_of_features = match settings.visual {
            Visual::Frames => FeatureShape::of_frames,
            Visual::Patches => FeatureShape::of_patches,
        };
        let paragraph = encoders.text.map(|folder| TextEncoder::open(&scope.at("paragraph"), folder)).transpose()?;
        let frames = encoders.vision.map(shape_of_features).transpose()?;
        let width = paragraph.as_ref().map(TextEncoder::width).or(frames.map(|frames| frames.width));
        let width = width.context("VOTA needs text or images")?;
        let block = |hidden: Hidden| {
            BlockConfig::torch_default(width, settings.heads.dim(), hidden.dim(), settings.dropout.rate())
        };
        let shape = block(settings.step_hidden)?;
        let fusion_scope = scope.with_role(TensorRole::Trainable(ParamGroup::Fusion));

        let pointer = PointerShape {
            context: (block(settings.sequence_hidden)?, settings.sequence_layers.get()),
            decoder: (block(settings.decoder_hidden)?, settings.decoder_layers.get()),
            own_term: settings.pointer_terms,
            relation_term: settings.pointer_terms && paragraph.is_some(),
            loss_per_step: settings.loss_per_step,
        };
        let encoding = match (paragraph, frames) {
            (Some(paragraph), Some(frames)) => {
                let build = |scope: &Scope| Towers::new(scope, frames, &shape, settings);
                let towers = build(&fusion_scope.at("steps"))?;
                let is_aligned = scope.is_fresh() && settings.lambda < 1.0;
                let alignment =
                    || Alignment::new(&scope.at("alignment"), &fusion_scope.at("steps"), build, width, settings);
                let alignment = is_aligned.then(alignment).transpose()?;
                let fuser = Fuser::new(&fusion_scope.at("fusion"), settings.fusion, &shape)?;
                Encoding::Both { paragraph, towers, fuser, alignment }
            }
            (Some(paragraph), None) => Encoding::Text(paragraph),
            (None, Some(frames)) => {
                let layers = settings.step_layers.get();
                Encoding::Video(StepEncoder::new(&fusion_scope.at("steps.video"), Some(frames), &shape, layers)?)
            }
            (None, None) => unreachable!("there is a width"),
        };
        Ok(Self {
            encoding,
            frames,
            pooling: AttentionPooling::new(&fusion_scope.at("pooling"), width)?,
            pointer: Pointer::new(scope, &pointer)?,
            lambda: settings.lambda,
            beam,
        })
    }

    fn paragraph(&self) -> Option<&TextEncoder> {
        match &self.encoding {
            Encoding::Text(paragraph) | Encoding::Both { paragraph, .. } => Some(paragraph),
            Encoding::Video(_) => None,
        }
    }

    fn alignment(&self) -> Option<&Alignment> {
        if let Encoding::Both { alignment, .. } = &self.encoding { alignment.as_ref() } else { None }
    }

    fn aligned(&self) -> (&Alignment, &TextEncoder) {
        self.alignment().zip(self.paragraph()).expect("only a model with alignment has contrastive keys")
    }

    fn encode(&self, batch: &Batch, pass: &Pass) -> Encoded {
        let pooled = |states: &Packed| batch.steps.of(self.pooling.forward(states));
        let alone =
            |vectors, tokens| Encoded { steps: StepVectors { vectors, tokens }, summaries: None, contrast: None };
        match &self.encoding {
            Encoding::Text(paragraph) => {
                let tokens = paragraph.encode(batch.text(), pass);
                alone(pooled(&tokens), Some(tokens))
            }
            Encoding::Video(encoder) => alone(pooled(&encoder.forward(batch.media(), pass)), None),
            Encoding::Both { paragraph, towers, fuser, alignment } => {
                let tokens = pass.encoded_text.clone().unwrap_or_else(|| paragraph.encode(batch.text(), pass));
                let states = towers.forward(batch.media(), &tokens, pass);
                let summaries = towers.summaries(&states);
                let alignment = alignment.as_ref().filter(|_| pass.is_training());
                let contrast = alignment.map(|alignment| alignment.loss(&summaries, batch.media(), &tokens, pass));
                let [video, text] = states;
                let vectors = pooled(&fuser.forward(text, &video, pass));
                Encoded { steps: StepVectors { vectors, tokens: Some(tokens) }, summaries: Some(summaries), contrast }
            }
        }
    }
}

impl ContrastiveKeys for Vota {
    fn width(&self) -> i64 {
        self.aligned().0.width_of_keys()
    }

    fn compute_keys(&self, micro_batch: &Batch, pass: &mut Pass) -> Tensor {
        let (alignment, paragraph) = self.aligned();
        let tokens = paragraph.encode(micro_batch.text(), pass);
        alignment.keys(micro_batch.media(), pass.encoded_text.insert(tokens))
    }

    fn stage_keys(&self, global_keys: &Tensor) {
        self.aligned().0.stage_keys(global_keys);
    }
}

impl Method for Vota {
    fn collator(&self) -> Collator {
        Collator {
            text: self.paragraph().map(|paragraph| paragraph.format.by_procedure()),
            media: self.frames.map(FeatureShape::media),
            choices: Some(ChoiceScope::AllButLast),
            pairs: None,
        }
    }

    /// Equation 19.
    fn loss(&self, train_batch: &TrainBatch, pass: &Pass) -> Tensor {
        let Encoded { steps, contrast, .. } = self.encode(&train_batch.batch, pass);
        let ordering = self.pointer.loss(&steps, train_batch.choices(), pass);
        match contrast {
            Some(contrast) => ordering * self.lambda + contrast * (1.0 - self.lambda),
            None => ordering,
        }
    }

    fn contrastive(&self) -> Option<&dyn ContrastiveKeys> {
        self.alignment().map(|_| self as &dyn ContrastiveKeys)
    }

    fn before_update(&self) {
        self.alignment().inspect(|alignment| alignment.start_update());
    }

    fn after_update(&self) {
        self.alignment().inspect(|alignment| alignment.advance());
    }

    fn predict(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let Encoded { steps, summaries, .. } = self.encode(batch, &Pass::eval());
        let mut predictions = pointer_search(&batch.lengths(), self.beam, self.pointer.next_steps(steps));
        if let Some(summaries) = summaries {
            let width = summaries[0].size()[1] as usize;
            let [video, text] = summaries.each_ref().map(read_f32);
            for (prediction, span) in predictions.iter_mut().zip(batch.steps.spans()) {
                let own = |all: &[f32]| all.chunks(width).skip(span.start).take(span.len()).map(Vec::from).collect();
                prediction.summaries = Some(StepEmbeddings { video: own(&video), text: own(&text) });
            }
        }
        Ok(predictions)
    }

    fn fits(&self, tokens: &[usize], _title_tokens: usize) -> bool {
        self.paragraph().is_none_or(|paragraph| paragraph.format.fits(tokens.iter().copied()))
    }
}
