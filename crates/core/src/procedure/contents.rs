//! A set of modalities, which says what steps have or what a model reads.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub text: bool,
    #[serde(rename = "picture")]
    pub image: bool,
    pub frames: bool,
}

impl Contents {
    pub const NOTHING: Self = Self { text: false, image: false, frames: false };

    pub fn is_nothing(&self) -> bool {
        *self == Self::NOTHING
    }

    pub fn has_media(self) -> bool {
        self.image || self.frames
    }

    pub fn within(self, other: Self) -> Self {
        self.without(self.without(other))
    }

    pub fn and(self, other: Self) -> Self {
        Self { text: self.text || other.text, image: self.image || other.image, frames: self.frames || other.frames }
    }

    pub fn without(self, other: Self) -> Self {
        Self { text: self.text && !other.text, image: self.image && !other.image, frames: self.frames && !other.frames }
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [(self.text, "text"), (self.image, "images"), (self.frames, "clips")];
        match &parts.into_iter().filter_map(|(has, name)| has.then_some(name)).collect::<Vec<_>>()[..] {
            [] => out.write_str("nothing"),
            [only] => out.write_str(only),
            [most @ .., last] => write!(out, "{} and {last}", most.join(", ")),
        }
    }
}
