//! The three sizes of encoders and schedules.

use serde::{Deserialize, Serialize};
use toml::Table;

use super::built_in::{self, SIZES};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// Its file holds every default, and the others are layered over it.
    #[default]
    Paper,
    Base,
    Cpu,
}

impl Size {
    pub const ALL: [Self; 3] = [Self::Paper, Self::Base, Self::Cpu];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|size| size.name() == name)
    }

    /// The one that training takes where none is named.
    pub fn usual(is_on_a_gpu: bool) -> Self {
        if is_on_a_gpu { Self::Paper } else { Self::Cpu }
    }

    pub fn name(self) -> &'static str {
        SIZES[self as usize].0
    }

    pub(super) fn file(self) -> Table {
        built_in::parse(SIZES[self as usize].1)
    }
}
