//! Which of the parts of a step are there, or are wanted.

use serde::{Deserialize, Serialize};

/// What every step has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub text: bool,
    pub picture: bool,
    pub frames: bool,
}

impl Contents {
    pub const NOTHING: Self = Self { text: false, picture: false, frames: false };

    pub fn within(self, other: Self) -> Self {
        self.without(self.without(other))
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            text: self.text || other.text,
            picture: self.picture || other.picture,
            frames: self.frames || other.frames,
        }
    }

    pub fn without(self, other: Self) -> Self {
        Self {
            text: self.text && !other.text,
            picture: self.picture && !other.picture,
            frames: self.frames && !other.frames,
        }
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [(self.text, "text"), (self.picture, "pictures"), (self.frames, "clips")];
        match &parts.into_iter().filter_map(|(has, name)| has.then_some(name)).collect::<Vec<_>>()[..] {
            [] => out.write_str("nothing"),
            [only] => out.write_str(only),
            [most @ .., last] => write!(out, "{} and {last}", most.join(", ")),
        }
    }
}
