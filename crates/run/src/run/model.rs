//! What `hvo train` knows by name: every method, and pre-training.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValue;
use hvo_model::methods::{Entry, MethodSettings};
use itertools::Itertools;

use crate::settings::{PRETRAIN, Settings, usual_dataset};

#[derive(Clone, Copy, PartialEq)]
pub struct Model {
    pub entry: &'static Entry,
    /// Whether this is the method's pre-training, on a corpus of text.
    pub is_pretraining: bool,
}

static ALL: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let methods = || Entry::all().map(Model::from);
    methods().flat_map(Model::pretraining_stage).take(1).chain(methods()).collect()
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
            format!("The pre-training of {}: ordering text alone, from a corpus", self.entry.name)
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

    /// Yields the models of the two papers.
    pub fn usual() -> impl Iterator<Item = Self> {
        Entry::usual().map(Self::from)
    }

    /// Returns the models that `hvo run` trains if no run is named.
    pub fn of_pipeline(settings: &Settings) -> Result<Vec<Self>> {
        let Some(names) = &settings.models else { return Ok(Self::usual().collect()) };
        names
            .iter()
            .map(|name| Self::named(name).with_context(|| format!("in `models`: there is no model {name:?}")))
            .collect()
    }

    pub fn pretraining_stage(self) -> Result<Self> {
        let mut pretrained = Entry::all().filter(|entry| entry.is_pretrained).map(|entry| entry.name);
        ensure!(self.entry.is_pretrained, "a corpus is for the pre-training of {}", pretrained.join(" or "));
        Ok(Self { is_pretraining: true, ..self })
    }

    pub fn default_run(self) -> String {
        if ALL.contains(&self) { self.name().into() } else { format!("{PRETRAIN}-{}", self.entry.name) }
    }

    /// This also names its table of settings.
    pub fn name(self) -> &'static str {
        if self.is_pretraining { PRETRAIN } else { self.entry.name }
    }

    pub fn method(self, settings: &Settings) -> &MethodSettings {
        let methods = if self.is_pretraining { &settings.pretraining_methods } else { &settings.methods };
        &methods[self.entry.name]
    }

    pub fn default_dataset(self) -> &'static Path {
        Path::new(usual_dataset(self.entry.dataset))
    }

    /// Adds the suffix that tables show for an adapted baseline.
    pub fn marked(self, label: &str) -> String {
        if self.entry.is_adapted { format!("{label} (adapted)") } else { label.to_owned() }
    }
}
