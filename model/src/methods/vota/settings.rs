//! VOTA's settings, and their values.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Vota;
use crate::methods::common::{BuildContext, Method, MethodConfig, Values, pretrained};
use crate::settings::{
    Count, Dropout, Hidden, Inputs, LayerCount, Readout, Size, TrainSettings, VisualInput, ensure_within,
};

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub heads: Count,
    /// Layers of the two per-step encoders (the paper's l_mm).
    pub step_layers: LayerCount,
    pub step_hidden: Hidden,
    /// Layers of the sequence-level encoder (l_seq).
    pub sequence_layers: LayerCount,
    pub sequence_hidden: Hidden,
    /// Layers of the decoder (l_dec).
    pub decoder_layers: LayerCount,
    pub decoder_hidden: Hidden,
    pub dropout: Dropout,
    pub visual: Visual,
    pub fusion: Fusion,
    /// The ordering loss's share of the joint loss; the contrastive loss has the rest.
    pub lambda: f64,
    /// The contrastive loss's temperature.
    pub sigma: f64,
    pub momentum: f64,
    /// Entries in each of the two queues of negatives.
    pub queue: Count<1_048_576>,
    /// Whether each `[CLS]` passes a linear layer before it is contrasted.
    pub projection_heads: bool,
    /// The share of the contrastive target that the momentum encoders give, reached over the first epoch.
    pub soft_targets: f64,
    /// Whether the pointer also sees each step's own vector, and its relations to the steps still to be placed.
    pub pointer_terms: bool,
    /// Whether a procedure's ordering loss is divided by its number of choices.
    pub loss_per_step: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Visual {
    /// A vector for each frame of the clip.
    Frames,
    /// A vector for each patch of the image: VOTA-image.
    Patches,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fusion {
    CrossAttention,
    /// Two layers of a Transformer decoder, as in the released code.
    Decoder,
    /// The two modalities' states are pooled side by side.
    None,
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let usual = TrainSettings::usual(size);
        let train = match size {
            Size::Cpu => usual,
            _ => TrainSettings { epochs: Count(10), fusion_rate: 5e-5, ..usual.at_rate(1e-5) },
        };
        let own = Self {
            heads: Count(8),
            step_layers: Count(2),
            step_hidden: Count(size.pick(1024, 1024, 512)),
            sequence_layers: Count(2),
            sequence_hidden: Count(size.pick(2048, 2048, 768)),
            decoder_layers: Count(1),
            decoder_hidden: Count(size.pick(3072, 3072, 768)),
            dropout: Dropout(0.1),
            visual: Visual::Frames,
            fusion: Fusion::CrossAttention,
            lambda: 0.8,
            sigma: 0.1,
            // In a run of a few hundred updates, older keys are too stale to align clips and text.
            momentum: size.pick(0.995, 0.995, 0.9),
            queue: Count(size.pick(65_536, 65_536, 64)),
            projection_heads: false,
            soft_targets: 0.0,
            pointer_terms: false,
            loss_per_step: false,
        };
        let inputs = Inputs::text(pretrained::bart(size)).and_vision(pretrained::clip_16(size));
        Values { inputs, beam: Some(Count(16)), train: Some(train), own }
    }

    fn validate(&self, _: &Inputs) -> Result<()> {
        ensure_within("lambda", self.lambda, 0.0, 1.0)?;
        ensure_within("sigma", self.sigma, 0.001, 100.0)?;
        ensure_within("momentum", self.momentum, 0.0, 1.0)?;
        ensure_within("soft_targets", self.soft_targets, 0.0, 1.0)
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(match self.visual {
            Visual::Frames => VisualInput::Frames(Readout::Embedding),
            Visual::Patches => VisualInput::Image(Readout::Patches),
        })
    }

    fn without_alignment(&self) -> Option<&'static str> {
        (self.lambda < 1.0).then_some("lambda=1")
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        Ok(Box::new(Vota::new(self, ctx)?))
    }
}
