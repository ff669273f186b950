//! Why a procedure is not in a dataset.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In the order of the funnel. The names are keys in the JSON of `hvo stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It is in the file of `filters.leave_out`.
    Marked,
    Category,
    Language,
    Unordered,
    MissingText,
    MissingVideo,
    MissingImage,
    Untimed,
    /// Named, but not downloaded or not on disk.
    UnavailableMedia,
    UnreadableMedia,
    TextLength,
    ClipLength,
    BlankClip,
    BlankPicture,
    FrozenClip,
    RepeatedClip,
    /// These three drop a step, and never its procedure.
    ClosingStep,
    NotInVideo,
    LaterStep,
    TooFewSteps,
    TooManySteps,
    /// The same id and content, in another collection.
    Duplicate,
    /// It is given to training, and repeats a procedure of validation or test.
    Leak,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

/// A step that a kept procedure is without.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DroppedStep {
    /// In the source's procedure, from 0.
    pub position: usize,
    #[serde(flatten)]
    pub rejection: Rejection,
}

impl Reason {
    /// Those for a file that is named, and cannot be used.
    pub const BAD_FILES: [Self; 2] = [Self::UnavailableMedia, Self::UnreadableMedia];

    pub fn because(self, detail: impl Into<String>) -> Rejection {
        Rejection { reason: self, detail: detail.into() }
    }

    /// Rejects unless `is_fine`.
    pub fn unless(self, is_fine: bool, detail: impl FnOnce() -> String) -> Result<(), Rejection> {
        if is_fine { Ok(()) } else { Err(self.because(detail())) }
    }
}

impl Rejection {
    pub fn at_step(self, position: usize) -> Self {
        Self { detail: format!("step {}: {}", position + 1, self.detail), ..self }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}
