//! The settings of each method and of the trainer. Their values are in hvo's pipelines.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use crate::baselines::BaselineSettings;

/// The most tokens and frames in a step. They size VOTA's position tables, so runs depend on them.
pub const MAX_TOKENS: usize = 1022;
pub const MAX_FRAMES: usize = 64;

/// A method, with all that defines it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MethodSettings {
    Vota(VotaSettings),
    Pairwise(PairwiseSettings),
    Baseline(BaselineSettings),
}

impl MethodSettings {
    pub fn inputs(&self) -> &Inputs {
        let (Self::Vota(VotaSettings { inputs, .. })
        | Self::Pairwise(PairwiseSettings { inputs, .. })
        | Self::Baseline(BaselineSettings { inputs, .. })) = self;
        inputs
    }

    pub fn train(&self) -> &TrainSettings {
        let (Self::Vota(VotaSettings { train, .. })
        | Self::Pairwise(PairwiseSettings { train, .. })
        | Self::Baseline(BaselineSettings { train, .. })) = self;
        train
    }

    pub fn beam(&self) -> usize {
        let (Self::Vota(VotaSettings { beam, .. })
        | Self::Pairwise(PairwiseSettings { beam, .. })
        | Self::Baseline(BaselineSettings { beam, .. })) = self;
        beam.get()
    }

    /// Makes the search end with at least this many orders.
    pub fn widen_beam(&mut self, orders: NonZeroUsize) {
        let (Self::Vota(VotaSettings { beam, .. })
        | Self::Pairwise(PairwiseSettings { beam, .. })
        | Self::Baseline(BaselineSettings { beam, .. })) = self;
        *beam = orders.max(*beam);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VotaSettings {
    pub inputs: Inputs,
    pub heads: NonZeroUsize,
    /// Layers of the two per-step encoders (the paper's l_mm).
    pub step_layers: NonZeroUsize,
    pub step_hidden: NonZeroUsize,
    /// Layers of the sequence-level encoder (l_seq).
    pub sequence_layers: NonZeroUsize,
    pub sequence_hidden: NonZeroUsize,
    /// Layers of the decoder (l_dec).
    pub decoder_layers: NonZeroUsize,
    pub decoder_hidden: NonZeroUsize,
    pub dropout: f64,
    pub visual: Visual,
    pub fusion: Fusion,
    /// The ordering loss's share of the joint loss; the contrastive loss has the rest.
    pub lambda: f64,
    /// The contrastive loss's temperature.
    pub sigma: f64,
    pub momentum: f64,
    /// Entries in each of the two queues of negatives.
    pub queue: NonZeroUsize,
    /// Whether each `[CLS]` passes a linear layer before it is contrasted.
    pub projection_heads: bool,
    /// The share of the contrastive target that the momentum encoders give, reached over the first epoch.
    pub soft_targets: f64,
    /// Whether the pointer also sees each step's own vector, and its relations to the steps still to be placed.
    pub pointer_terms: bool,
    /// Whether a procedure's ordering loss is divided by its number of choices.
    pub loss_per_step: bool,
    pub beam: NonZeroUsize,
    pub train: TrainSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Visual {
    /// A vector for each frame of the clip.
    Frames,
    /// A vector for each patch of the picture: VOTA-image.
    Patches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fusion {
    CrossAttention,
    /// Two layers of a Transformer decoder, as in the released code.
    Decoder,
    /// The two modalities' states are pooled side by side.
    None,
}

/// The text-only stage that comes before VOTA. Its model is that of `[vota]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PretrainSettings {
    /// The most that are drawn from the corpus. Memory grows with this, and not with the corpus.
    pub paragraphs: NonZeroUsize,
    pub train: TrainSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairwiseSettings {
    pub inputs: Inputs,
    /// The width to which both modalities are projected.
    pub width: NonZeroUsize,
    pub head: PairHead,
    pub layers: NonZeroUsize,
    pub heads: NonZeroUsize,
    /// Given by itself, because the paper's width of 128 does not divide by its 6 heads.
    pub head_size: NonZeroUsize,
    pub hidden: NonZeroUsize,
    pub dropout: f64,
    /// Whether the picture encoder learns. A frozen one is run once for each picture, and cached.
    pub tune_vision: bool,
    /// Whether a picture encoder that learns sees random crops and flips.
    pub augment: bool,
    /// The side of the grid to which the picture's feature map is pooled.
    pub grid: NonZeroUsize,
    pub batching: PairBatching,
    /// The most pairs that one procedure gives in one epoch, which bounds the memory of a batch of procedures.
    pub max_pairs: NonZeroUsize,
    pub search: PairSearch,
    pub beam: NonZeroUsize,
    pub train: TrainSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairHead {
    Concat,
    Transformer,
    /// The text encoder reads both steps at once, as in BERT's next-sentence task. It sees no picture.
    NextSentence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairBatching {
    /// A procedure's pairs share a batch, so that each event is encoded once.
    Procedures,
    /// Pairs are shuffled one by one, as in the paper.
    Pairs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairSearch {
    /// Exact where the number of steps allows it, and the beam beyond.
    Exact,
    Beam,
}

/// Which pairs of a procedure a model learns from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairScope {
    #[default]
    All,
    Adjacent,
}

impl PairScope {
    /// Whether the steps at these two true positions form a pair.
    pub fn includes(self, a: usize, b: usize) -> bool {
        self == Self::All || a.abs_diff(b) == 1
    }

    pub fn count(self, steps: usize) -> usize {
        let neighbours = steps.saturating_sub(1);
        if self == Self::All { steps * neighbours / 2 } else { neighbours }
    }
}

/// What a method reads of a step, and through which pretrained encoders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inputs {
    pub text: bool,
    pub vision: bool,
    /// A Hugging Face name with an optional `@revision`, or a folder.
    pub text_encoder: String,
    pub vision_encoder: String,
    pub step_text: StepText,
    /// A step's text is cut after this many tokens.
    pub max_tokens: NonZeroUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepText {
    /// The headline, or the text of a step that has none.
    Headline,
    Full,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrainSettings {
    pub epochs: NonZeroUsize,
    /// Ends training after this many updates, if the epochs have not ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<NonZeroUsize>,
    /// A longer procedure is learned from through this many of its steps, drawn anew in each epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<NonZeroUsize>,
    /// Procedures in a batch; for a model of pairs, pairs.
    pub batch: NonZeroUsize,
    /// Batches whose gradients are added up for each update.
    pub accumulate: NonZeroUsize,
    /// Learning rates of the pretrained encoders, of alignment and fusion, and of the ordering layers.
    pub encoder_rate: f64,
    pub fusion_rate: f64,
    pub ordering_rate: f64,
    pub schedule: Schedule,
    /// The share of training over which the rates rise from zero.
    pub warmup: f64,
    pub weight_decay: f64,
    /// Gradients are scaled down to this norm.
    pub clip: f64,
    /// Ends training after this many epochs without a higher validation tau; 0 never does.
    pub patience: usize,
    pub precision: Precision,
    /// Whether attention weights are dropped too. On a CPU that rules out the fused kernel.
    pub attention_dropout: bool,
}

/// Of the matrix products in training. Weights, the optimizer and all scoring are in float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// bfloat16 on a GPU that has it.
    Auto,
    Fp32,
    Bf16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Schedule {
    /// Falls to zero at the end.
    Linear,
    /// Falls to a tenth after two thirds and again after five sixths: epochs 20 and 25 of 30.
    Steps,
}

pub(crate) fn ensure_within(name: &str, value: f64, low: f64, high: f64) -> Result<()> {
    ensure!((low..=high).contains(&value), "{name} is {value}, but must be from {low} to {high}");
    Ok(())
}

/// Far above any published size, and low enough that a typing mistake is refused before it exhausts memory.
pub(crate) fn ensure_sizes(sizes: &[(&str, NonZeroUsize, usize)]) -> Result<()> {
    sizes.iter().try_for_each(|&(name, size, limit)| ensure_within(name, size.get() as f64, 1.0, limit as f64))
}

impl VotaSettings {
    pub fn validate(&self) -> Result<()> {
        ensure_within("dropout", self.dropout, 0.0, 0.95)?;
        ensure_within("lambda", self.lambda, 0.0, 1.0)?;
        ensure_within("sigma", self.sigma, 0.001, 100.0)?;
        ensure_within("momentum", self.momentum, 0.0, 1.0)?;
        ensure_within("soft_targets", self.soft_targets, 0.0, 1.0)?;
        ensure_sizes(&[
            ("step_layers", self.step_layers, 48),
            ("sequence_layers", self.sequence_layers, 48),
            ("decoder_layers", self.decoder_layers, 48),
            ("step_hidden", self.step_hidden, 1 << 15),
            ("sequence_hidden", self.sequence_hidden, 1 << 15),
            ("decoder_hidden", self.decoder_hidden, 1 << 15),
            ("queue", self.queue, 1 << 20),
            ("beam", self.beam, 1 << 10),
        ])?;
        self.inputs.validate()?;
        self.train.validate()
    }
}

impl PretrainSettings {
    pub fn validate(&self) -> Result<()> {
        self.train.validate()
    }

    /// VOTA without vision, on this stage's schedule.
    pub fn method(&self, vota: &VotaSettings) -> MethodSettings {
        let inputs = Inputs { text: true, vision: false, ..vota.inputs.clone() };
        MethodSettings::Vota(VotaSettings { inputs, train: self.train.clone(), ..vota.clone() })
    }
}

impl PairwiseSettings {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.inputs.text || self.head != PairHead::NextSentence,
            "the next-sentence head reads text, which inputs.text turns off"
        );
        ensure_within("dropout", self.dropout, 0.0, 0.95)?;
        ensure_sizes(&[
            ("width", self.width, 1 << 12),
            ("layers", self.layers, 48),
            ("heads", self.heads, 64),
            ("head_size", self.head_size, 512),
            ("hidden", self.hidden, 1 << 15),
            ("grid", self.grid, 16),
            ("beam", self.beam, 1 << 14),
        ])?;
        self.inputs.validate()?;
        self.train.validate()
    }
}

impl Inputs {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.text || self.vision, "inputs.text and inputs.vision are both false, which leaves nothing to read");
        ensure_sizes(&[("inputs.max_tokens", self.max_tokens, MAX_TOKENS)])
    }
}

impl TrainSettings {
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(self.window.is_none_or(|steps| steps.get() > 1), "train.window is 1, and one step has no order");
        ensure_sizes(&[
            ("train.epochs", self.epochs, 100_000),
            ("train.batch", self.batch, 1 << 20),
            ("train.accumulate", self.accumulate, 1 << 12),
        ])?;
        ensure_within("train.encoder_rate", self.encoder_rate, 0.0, 1.0)?;
        ensure_within("train.fusion_rate", self.fusion_rate, 0.0, 1.0)?;
        ensure_within("train.ordering_rate", self.ordering_rate, 0.0, 1.0)?;
        ensure_within("train.warmup", self.warmup, 0.0, 1.0)?;
        ensure_within("train.weight_decay", self.weight_decay, 0.0, 1.0)?;
        ensure_within("train.clip", self.clip, 0.001, 1e9)
    }
}
