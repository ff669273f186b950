//! What a method reads.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Count;

/// The most tokens and frames in a step. They size position embeddings, so stored runs depend on them.
pub const MAX_TOKENS: usize = 1022;
pub const MAX_FRAMES: usize = 64;
/// A title is truncated after this many tokens.
pub const MAX_TITLE_TOKENS: usize = 32;

/// The settings under `inputs`. A method leaves those that it has no use for at `None`, and then they cannot be set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub text: bool,
    pub title: Option<bool>,
    pub vision: Option<bool>,
    pub text_encoder: Option<String>,
    pub vision_encoder: Option<String>,
    pub server: Option<String>,
    pub step_text: StepText,
    pub max_tokens: Count<MAX_TOKENS>,
}

impl Inputs {
    /// Reads text as word hashes, which needs no encoder.
    pub fn words() -> Self {
        Self {
            text: true,
            title: None,
            vision: None,
            text_encoder: None,
            vision_encoder: None,
            server: None,
            step_text: StepText::Full,
            max_tokens: Count(1_000),
        }
    }

    pub fn text(encoder: &str) -> Self {
        Self { title: Some(false), text_encoder: Some(encoder.into()), max_tokens: Count(60), ..Self::words() }
    }

    pub fn and_vision(self, encoder: &str) -> Self {
        Self { vision: Some(true), vision_encoder: Some(encoder.into()), ..self }
    }

    /// Returns `None` if text is turned off.
    pub fn text_input(&self) -> Option<TextInput<'_>> {
        let encoder = self.text_encoder.as_deref().filter(|_| self.server().is_none());
        self.text.then_some(encoder.map_or(TextInput::Words, TextInput::Tokens))
    }

    pub fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.is_empty())
    }

    pub fn reads_title(&self) -> bool {
        self.text && self.title == Some(true)
    }

    /// A method that can use a server sees media only through one.
    pub fn reads_media(&self) -> bool {
        self.vision == Some(true) && self.server.as_deref() != Some("")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepText {
    /// The headline, or the text of a step that has none.
    Headline,
    Full,
}

/// What a method needs of each step's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextInput<'a> {
    /// Token ids from this encoder's tokenizer.
    Tokens(&'a str),
    /// A hash of each word.
    Words,
}

/// What a method needs of each step's media.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VisualInput<'a> {
    /// Frozen features of each frame of the clip. An image counts as a clip of one frame.
    Frames(Readout),
    /// Thumbnails from both ends of the clip and, if the method has an encoder, embeddings of its first and last frames.
    Ends,
    /// Frozen features of the image.
    Image(Readout),
    /// The image itself, for an encoder that learns.
    Pixels(ImageTransform),
    /// A detector's regions of the image, from this file.
    Regions(&'a Path),
    /// The clip's frames or the image, as they are stored.
    Jpegs,
}

impl VisualInput<'_> {
    /// Whether it takes a clip's frames in preference to an image.
    pub fn takes_frames(self) -> bool {
        matches!(self, Self::Frames(_) | Self::Ends | Self::Jpegs)
    }

    /// The features that it takes from a frozen encoder, if any.
    pub fn readout(self) -> Option<Readout> {
        match self {
            Self::Frames(readout) | Self::Image(readout) => Some(readout),
            Self::Ends => Some(Readout::Embedding),
            Self::Pixels(_) | Self::Regions(_) | Self::Jpegs => None,
        }
    }

    /// Keeps those of a step's frames that the frozen encoder reads.
    pub fn encoded<Frame>(self, mut frames: Vec<Frame>) -> Vec<Frame> {
        if self == Self::Ends && frames.len() > 2 {
            frames.drain(1..frames.len() - 1);
        }
        frames
    }
}

/// How an image becomes an encoder's square input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageTransform {
    pub side: u32,
    /// The side of the centre crop, as a share of the short side. `None` resizes the whole image without cropping.
    pub crop: Option<f64>,
}

/// Which output of a frozen encoder serves as features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Readout {
    /// One vector for each image.
    Embedding,
    /// A vector for each of a Transformer's patches, or for each cell of a ResNet's last stage.
    Patches,
    /// A ResNet's third stage, pooled to `[channels, side, side]`.
    Grid { side: usize },
}

/// What a dataset holds for a model to learn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DatasetKind {
    Sequences,
    Pairs,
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
