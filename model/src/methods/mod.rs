//! The ordering methods, and what they have in common.
//!
//! A method sees steps only as they are shown. The truth comes beside them in training, and not at all in prediction.

pub(crate) mod pairwise;
mod shuffles;
mod vota;

use std::path::Path;

use anyhow::Result;
use tch::Tensor;

pub(crate) use self::shuffles::predict_under_shuffles;
use crate::encoders::{Framing, Readout};
use crate::input::{Batch, Collator, Lesson, Step};
use crate::layers::Pass;
use crate::ordering::{NextSteps, Prediction};
use crate::settings::{MethodSettings, PairScope};
use crate::weights::Scope;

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

/// The folders of the encoders that a model uses: one or both.
#[derive(Clone, Copy, Debug)]
pub struct Encoders<'a> {
    pub text: Option<&'a Path>,
    pub vision: Option<&'a Path>,
}

pub trait Method {
    /// How loader threads are to make its batches.
    fn collator(&self) -> Collator;

    /// A scalar to minimize: a mean, in which each procedure weighs by its [`Self::batch_share`].
    fn loss(&self, lesson: &Lesson, pass: &Pass) -> Tensor;

    /// For a loss in which the procedures of a batch meet: what the others need of these, with a row for each step.
    /// When a batch is learned in pieces, each piece's [`Pass::whole`] has the previews of all.
    fn preview(&self, _piece: &Batch, _pass: &Pass) -> Option<Tensor> {
        None
    }

    /// Finds the weights of a method that learns none by gradients, from procedures in true order.
    fn solve(&self, _procedures: &mut dyn Iterator<Item = Result<Vec<Step>>>) -> Result<()> {
        Ok(())
    }

    /// Called before each attempt at an update, and after the one that succeeds, for state that follows the weights.
    fn before_update(&self) {}
    fn after_update(&self) {}

    /// Orders each procedure's steps as they are shown.
    fn predict(&self, batch: &Batch) -> Vec<Prediction>;

    /// Whether its predictions have odds for each pair, by which a given order is checked.
    fn gives_odds(&self) -> bool {
        true
    }

    /// Given by the methods that choose step by step, and whose choice can depend on how the steps are shown.
    fn next_steps(&self, _batch: &Batch) -> Option<NextSteps<'_>> {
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

/// A size from the settings, as tch takes it. Validation keeps sizes far below overflow.
pub(crate) fn dim(size: std::num::NonZeroUsize) -> i64 {
    size.get() as i64
}
