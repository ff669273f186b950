//! Why a procedure is not in a dataset.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The variants are in the order in which filters apply. Their names are keys in the JSON of `hvo stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Marked,
    Category,
    Language,
    Unordered,
    MissingText,
    MissingVideo,
    MissingImage,
    Untimed,
    /// The media file is not downloaded, or is not on disk.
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
    /// Two steps without text look the same, so their order is noise.
    IndistinguishableSteps,
    /// Matching the edges of its clips gives the true order.
    SolvedByEdges,
    /// Another collection has a procedure with the same id and content.
    Duplicate,
    /// Its given split is train, but it duplicates a validation or test procedure.
    Leak,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DroppedStep {
    /// The step's index in the source procedure.
    pub position: usize,
    #[serde(flatten)]
    pub rejection: Rejection,
}

impl Reason {
    /// The reasons that mean a media file is missing or unreadable.
    pub const BAD_FILES: [Self; 2] = [Self::UnavailableMedia, Self::UnreadableMedia];

    pub fn because(self, detail: impl Into<String>) -> Rejection {
        Rejection { reason: self, detail: detail.into() }
    }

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
