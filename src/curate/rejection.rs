//! Why a procedure is not in a dataset.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In the order of the funnel. The names are keys in the JSON of `hvo stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Category,
    Language,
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
    FrozenClip,
    RepeatedClip,
    TooFewSteps,
    TooManySteps,
    /// The same id and content, in another collection.
    Duplicate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

impl Reason {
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
