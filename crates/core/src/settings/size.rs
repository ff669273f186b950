//! The three sizes of encoders and schedules.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// The papers' own settings, for a large GPU.
    #[default]
    Paper,
    /// The same with smaller encoders, for a small GPU or a long run on a CPU.
    Base,
    /// For a laptop: small encoders, and few epochs at higher rates.
    Cpu,
}

impl Size {
    pub const ALL: [Self; 3] = [Self::Paper, Self::Base, Self::Cpu];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|size| size.name() == name)
    }

    /// The size that training uses if none is named.
    pub fn usual(is_on_a_gpu: bool) -> Self {
        if is_on_a_gpu { Self::Paper } else { Self::Cpu }
    }

    pub fn name(self) -> &'static str {
        self.pick("paper", "base", "cpu")
    }

    pub fn pick<T>(self, paper: T, base: T, cpu: T) -> T {
        match self {
            Self::Paper => paper,
            Self::Base => base,
            Self::Cpu => cpu,
        }
    }
}
