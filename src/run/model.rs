//! What `hvo train` knows by name: every method, and pre-training.

use std::path::Path;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use hvo_model::methods::{Entry, MethodSettings};

use crate::settings::{PRETRAIN, Settings, usual_dataset};

#[derive(Clone, Copy, PartialEq)]
pub struct Model {
    pub entry: &'static Entry,
    /// Whether it is that method's first stage, on a corpus of text.
    pub is_pretraining: bool,
}

static ALL: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let pretraining =
        Entry::all().filter(|entry| entry.is_pretrained).map(|entry| Model { entry, is_pretraining: true });
    pretraining.chain(Entry::all().map(Model::from)).collect()
});

impl From<&'static Entry> for Model {
    fn from(entry: &'static Entry) -> Self {
        Self { entry, is_pretraining: false }
    }
}

impl clap::ValueEnum for Model {
    fn value_variants<'a>() -> &'a [Self] {
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let about = if self.is_pretraining {
            format!("The first stage of {}: ordering text alone, from a corpus", self.entry.name)
        } else {
            self.marked(self.entry.about)
        };
        Some(PossibleValue::new(self.name()).help(about))
    }
}

impl Model {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|model| model.name() == name)
    }

    /// Those that hvo trains where none is named.
    pub fn usual() -> impl Iterator<Item = Self> {
        Entry::usual().map(Self::from)
    }

    /// Also that of its table of settings, and of its default run.
    pub fn name(self) -> &'static str {
        if self.is_pretraining { PRETRAIN } else { self.entry.name }
    }

    pub fn method(self, settings: &Settings) -> &MethodSettings {
        &settings.methods[self.name()]
    }

    pub fn default_dataset(self) -> &'static Path {
        Path::new(usual_dataset(self.entry.dataset))
    }

    /// `label`, as every table shows it for a run of this model.
    pub fn marked(self, label: &str) -> String {
        if self.entry.is_adapted { format!("{label} (adapted)") } else { label.to_owned() }
    }
}
