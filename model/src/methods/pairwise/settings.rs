//! The settings of the pairwise model, and of the baselines that put another encoder under its head.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::event::{EventEncoder, UNCROPPED_SIDE};
use super::{Events, PairOptions, Pairwise};
use crate::methods::common::{BuildContext, Method, MethodConfig, RegionSettings, Values, pretrained};
use crate::ordering::PairSearch;
use crate::parts::PairClassifier;
use crate::settings::{
    Count, Dropout, HeadCount, Hidden, ImageTransform, Inputs, LayerCount, Readout, Schedule, Size, StepText,
    TrainSettings, VisualInput, Width,
};

#[derive(Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub head: HeadSettings,
    /// Whether the image encoder learns. A frozen one is run once for each image, and cached.
    pub tune_vision: bool,
    /// Whether an image encoder that learns sees random crops and flips.
    pub augment: bool,
    /// The side of the grid to which the image's feature map is pooled.
    pub grid: Count<16>,
    #[serde(flatten)]
    pairs: PairSettings,
}

/// Which pairs are learned from, and how the judgements of pairs become an order.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PairSettings {
    #[serde(default)]
    pub batching: PairBatching,
    /// The most pairs that one procedure gives in one epoch, which bounds the memory of a batch of procedures.
    pub max_pairs: Count,
    #[serde(default)]
    pub directions: Directions,
    #[serde(default = "exact")]
    pub search: PairSearch,
}

fn exact() -> PairSearch {
    PairSearch::Exact
}

impl PairSettings {
    pub fn usual(max_pairs: Count) -> Self {
        Self { batching: PairBatching::default(), max_pairs, directions: Directions::default(), search: exact() }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Directions {
    /// The log-odds of both are averaged, so that the answer does not depend on how the steps are shown.
    #[default]
    Both,
    /// Each pair is judged once, as in the paper.
    AsShown,
}

#[derive(Serialize, Deserialize)]
pub struct HeadSettings {
    /// The width to which both modalities are projected.
    pub width: Width,
    pub head: PairHead,
    pub layers: LayerCount,
    pub heads: HeadCount,
    /// Given by itself, because the paper's width of 128 does not divide by its 6 heads.
    pub head_size: Count<512>,
    pub hidden: Hidden,
    pub dropout: Dropout,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairHead {
    Concat,
    Transformer,
    /// The text encoder reads both steps at once, as in BERT's next-sentence task. It sees no image.
    NextSentence,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairBatching {
    /// A procedure's pairs share a batch, so that each event is encoded once.
    #[default]
    Procedures,
    /// Pairs are shuffled one by one, as in the paper.
    Pairs,
}

impl HeadSettings {
    fn at(size: Size) -> Self {
        Self {
            width: Count(128),
            head: PairHead::Transformer,
            layers: Count(size.pick(6, 6, 2)),
            heads: Count(6),
            head_size: Count(size.pick(32, 32, 24)),
            hidden: Count(size.pick(512, 512, 256)),
            dropout: Dropout(0.1),
        }
    }
}

fn pairs_at(size: Size) -> PairSettings {
    PairSettings::usual(Count(size.pick(36, 36, 64)))
}

/// The paper's encoders and schedule, around a method's `own` settings.
pub fn values<Own>(size: Size, own: Own) -> Values<Own> {
    let usual = TrainSettings { batch: Count(36), weight_decay: 0.01, ..TrainSettings::usual(size) };
    let train = match size {
        Size::Cpu => TrainSettings { fusion_rate: 5e-4, ordering_rate: 5e-4, ..usual },
        _ => TrainSettings { epochs: Count(30), schedule: Schedule::Steps, ..usual },
    };
    let inputs = Inputs::text(pretrained::bert(size)).and_vision(pretrained::resnet_50(size));
    Values {
        inputs: Inputs { step_text: StepText::Headline, ..inputs },
        beam: Some(Count(128)),
        train: Some(train),
        own,
    }
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        let own = Self {
            head: HeadSettings::at(size),
            tune_vision: size != Size::Cpu,
            augment: true,
            grid: Count(size.pick(16, 16, 4)),
            pairs: pairs_at(size),
        };
        values(size, own)
    }

    fn validate(&self, inputs: &Inputs) -> Result<()> {
        let needs_text = self.head.head == PairHead::NextSentence;
        ensure!(inputs.text || !needs_text, "the next-sentence head reads text, which inputs.text turns off");
        Ok(())
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        match self.head.head {
            PairHead::NextSentence => None,
            _ if self.tune_vision => Some(VisualInput::Pixels(ImageTransform { side: UNCROPPED_SIDE, crop: None })),
            _ => Some(VisualInput::Image(Readout::Grid { side: self.grid.get() })),
        }
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let options = PairOptions::new(ctx, self.pairs);
        Ok(Box::new(match self.head.head {
            PairHead::NextSentence => {
                Pairwise::of_classifier(PairClassifier::next_sentence(ctx.scope, ctx.text_folder()?)?, options)
            }
            _ => Pairwise::of_events(ctx, EventEncoder::new(ctx, self)?, &self.head, options)?,
        }))
    }
}

/// For the head over another encoder of events, which reads an image's regions.
#[derive(Serialize, Deserialize)]
pub struct OverRegions {
    #[serde(flatten)]
    pub head: HeadSettings,
    #[serde(flatten)]
    pub regions: RegionSettings,
    #[serde(flatten)]
    pairs: PairSettings,
}

impl OverRegions {
    pub fn at(size: Size) -> Self {
        let regions = RegionSettings::of_grid(size.pick(6, 6, 2));
        Self { head: HeadSettings::at(size), regions, pairs: pairs_at(size) }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(self.head.head != PairHead::NextSentence, "head must be transformer or concat");
        Ok(())
    }

    pub fn build(&self, ctx: &BuildContext, events: impl Events + 'static) -> Result<Box<dyn Method>> {
        Ok(Box::new(Pairwise::of_events(ctx, events, &self.head, PairOptions::new(ctx, self.pairs))?))
    }
}
