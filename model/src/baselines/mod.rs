//! The methods that the two papers compare theirs with. Each is one file, and one line in the list below.

#[cfg(feature = "train")]
mod kit;
mod settings;

use serde::{Deserialize, Serialize};

#[cfg(feature = "train")]
pub use self::kit::Entry;
pub use self::settings::BaselineSettings;

/// Declares each module, which has an `ENTRY`. The names are known without libtorch too, since settings bear them.
macro_rules! baselines {
    ($($module:ident = $name:literal,)*) => {
        $(#[cfg(feature = "train")] mod $module;)*
        const NAMES: &[&str] = &[$($name),*];
        #[cfg(feature = "train")]
        const ENTRIES: &[Entry] = &[$($module::ENTRY),*];
    };
}

baselines! {
    random = "random",
    word_counts = "word-counts",
    b_tsort = "b-tsort",
    berson = "berson",
    re_bart = "re-bart",
    bhaonet = "bhaonet",
    nacon = "nacon",
    berson_clip_vil = "berson-clip-vil",
    mhaonet = "mhaonet",
    lxmert = "lxmert",
    uniter = "uniter",
    mhaonet_video = "mhaonet-video",
    svo = "svo",
}

/// Stored by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub struct Baseline(usize);

impl Baseline {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..NAMES.len()).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|known| *known == name).map(Self)
    }

    pub fn name(self) -> &'static str {
        NAMES[self.0]
    }

    #[cfg(feature = "train")]
    pub fn entry(self) -> &'static Entry {
        &ENTRIES[self.0]
    }
}

impl From<Baseline> for &str {
    fn from(baseline: Baseline) -> Self {
        baseline.name()
    }
}

impl TryFrom<String> for Baseline {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::named(&name).ok_or_else(|| format!("this hvo has no model {name}"))
    }
}
