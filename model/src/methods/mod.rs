//! The ordering methods, and what they have in common.
//!
//! A method sees steps only as they are shown. The truth comes beside them in training, and not at all in prediction.

pub(crate) mod pairwise;
mod shuffles;
mod vota;

use std::path::Path;

use anyhow::Result;
use tch::Tensor;

pub use self::shuffles::predict_under_shuffles;
use crate::encoders::{Framing, Readout};
use crate::layers::Pass;
use crate::ordering::{Order, Prediction};
use crate::settings::{MethodSettings, PairScope};
use crate::weights::Scope;

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// Without special tokens, or hashed words for [`TextInput::Words`]. Empty when the method reads no text.
    pub tokens: Vec<u32>,
    /// The frozen encoder's output for [`VisualInput::Frames`] and [`VisualInput::Picture`], or what a file of
    /// [`VisualInput::Regions`] holds.
    pub features: Vec<f32>,
    /// Packed RGB, for [`VisualInput::Pixels`].
    pub pixels: Vec<u8>,
}

/// What a method needs of each step's media.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VisualInput {
    /// Frozen features of each frame of the clip. A picture counts as a clip of one frame.
    Frames(Readout),
    /// Frozen features of the picture.
    Picture(Readout),
    /// The picture itself, for an encoder that learns.
    Pixels(Framing),
    /// A detector's regions of the picture, from the file that the settings name.
    Regions,
}

/// What a method needs of each step's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextInput {
    /// Those of the text encoder's tokenizer.
    Tokens,
    /// A hash of each word, which needs no encoder.
    Words,
}

/// Given prefixes of equal length, returns the log-probability of each step coming next, as `[prefixes, steps]`.
pub type NextSteps<'a> = Box<dyn Fn(&[Vec<usize>]) -> Vec<f64> + 'a>;

/// Shown steps and their true order.
pub struct Example {
    pub steps: Vec<Step>,
    pub truth: Order,
}

/// The folders of the encoders that a model uses: one or both.
#[derive(Clone, Copy, Debug)]
pub struct Encoders<'a> {
    pub text: Option<&'a Path>,
    pub vision: Option<&'a Path>,
}

pub trait Method {
    /// A scalar to minimize.
    fn loss(&self, batch: &[Example], pass: &Pass) -> Tensor;

    /// Finds the weights of a method that learns none by gradients, from procedures in true order.
    fn solve(&self, _procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        Ok(())
    }

    /// Called after each update of the weights, for state that follows them.
    fn after_update(&self) {}

    /// Orders steps as they are shown. There are at least 2.
    fn predict(&self, steps: &[Step]) -> Prediction;

    /// Whether its predictions have odds for each pair, by which a given order is checked.
    fn gives_odds(&self) -> bool {
        true
    }

    /// Given by the methods that choose step by step, and whose choice can depend on how the steps are shown.
    fn next_steps(&self, _steps: &[Step]) -> Option<NextSteps<'_>> {
        None
    }

    /// How much of `train.batch` a procedure of this many steps fills.
    fn batch_share(&self, _steps: usize) -> usize {
        1
    }

    /// The pairs that training shuffles one by one, in place of whole procedures.
    fn lone_pairs(&self) -> Option<PairScope> {
        None
    }

    /// The longest sequence that attention meets in steps of so many tokens. Batches are grouped by it.
    fn longest_sequence(&self, tokens: &[usize]) -> usize {
        tokens.len() + tokens.iter().sum::<usize>()
    }

    /// Whether steps of so many tokens fit the text encoder's positions, with nothing cut.
    fn fits(&self, _tokens: &[usize]) -> bool {
        true
    }
}

impl MethodSettings {
    /// `None` if these settings see no media.
    pub fn visual_input(&self) -> Option<VisualInput> {
        let input = match self {
            Self::Vota(settings) => Some(vota::visual_input(settings)),
            Self::Pairwise(settings) => pairwise::visual_input(settings),
            Self::Baseline(settings) => settings.visual_input(),
        };
        input.filter(|_| self.inputs().vision)
    }

    /// `None` if these settings read no text.
    pub fn text_input(&self) -> Option<TextInput> {
        let input = if let Self::Baseline(settings) = self { settings.name.entry().text } else { TextInput::Tokens };
        self.inputs().text.then_some(input)
    }

    /// The file of [`VisualInput::Regions`].
    pub fn region_file(&self) -> Option<&Path> {
        let Self::Baseline(settings) = self else { return None };
        (self.visual_input() == Some(VisualInput::Regions)).then_some(&settings.regions)
    }

    /// `pairs` says which pairs the dataset holds.
    pub fn build(&self, scope: &Scope, encoders: Encoders, pairs: PairScope) -> Result<Box<dyn Method>> {
        Ok(match self {
            Self::Vota(settings) => Box::new(vota::Vota::new(scope, settings, encoders)?),
            Self::Pairwise(settings) => Box::new(pairwise::Pairwise::new(scope, settings, encoders, pairs)?),
            Self::Baseline(settings) => settings.build(scope, encoders, pairs)?,
        })
    }
}

/// Predicts without recording gradients.
pub fn predict(method: &dyn Method, steps: &[Step]) -> Prediction {
    let _guard = tch::no_grad_guard();
    method.predict(steps)
}

pub(crate) fn unzip(batch: &[Example]) -> (Vec<&[Step]>, Vec<&Order>) {
    batch.iter().map(|example| (&example.steps[..], &example.truth)).unzip()
}

/// For a text encoder that reads each procedure as one paragraph.
pub(crate) fn paragraphs<'a>(procedures: &[&'a [Step]]) -> Vec<Vec<&'a [u32]>> {
    procedures.iter().map(|steps| steps.iter().map(|step| &step.tokens[..]).collect()).collect()
}

/// For one that reads each step by itself.
pub(crate) fn lone_steps<'a>(steps: &[&'a Step]) -> Vec<Vec<&'a [u32]>> {
    steps.iter().map(|step| vec![&step.tokens[..]]).collect()
}

/// The frozen features of `steps`, end to end.
pub(crate) fn stack_features<'a>(steps: impl Iterator<Item = &'a Step>, device: tch::Device) -> Tensor {
    Tensor::from_slice(&steps.map(|step| &step.features[..]).collect::<Vec<_>>().concat()).to(device)
}

pub(crate) fn to_f64s(tensor: &Tensor) -> Vec<f64> {
    let values = tensor.to(tch::Device::Cpu).to_kind(tch::Kind::Double).contiguous().view(-1);
    values.try_into().expect("a flat tensor of doubles converts")
}

fn to_f32s(tensor: &Tensor) -> Vec<f32> {
    to_f64s(tensor).into_iter().map(|value| value as f32).collect()
}

/// A size from the settings, as tch takes it. Validation keeps sizes far below overflow.
pub(crate) fn dim(size: std::num::NonZeroUsize) -> i64 {
    size.get() as i64
}
