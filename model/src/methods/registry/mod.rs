//! What a method declares of itself. The rest of hvo knows a method through this alone.

mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::Table;

pub use self::settings::MethodSettings;
use crate::ordering::CalibrationState;
use crate::settings::table::leaves;
use crate::settings::{Beam, DatasetKind, Inputs, Size, TrainSettings, VisualInput};

pub struct Entry {
    /// That of its module, with dashes. It also names its table of settings, and its usual run.
    pub name: &'static str,
    pub about: &'static str,
    pub rank: Rank,
    /// The kind that it learns from, unless another dataset is named.
    pub dataset: DatasetKind,
    /// Whether it would be another method without pictures or clips.
    pub needs_media: bool,
    /// Whether it reads what only some of the steps have.
    pub takes_gaps: bool,
    pub step_form: StepForm,
    /// Whether it has a first stage, on a corpus of text. `hvo train pretrain` is that of the first such method.
    pub is_pretrained: bool,
    /// Whether it departs from its original, in its first weights or its design. Tables say so.
    pub is_adapted: bool,
    /// Whether its predictions have the probability of each pair.
    pub judges_pairs: bool,
    /// How often an epoch reads each step of a procedure with so many, for estimates of cost.
    pub readings: fn(f64) -> f64,
    /// Those of its own settings that name a file. An empty one names none.
    pub files: &'static [&'static str],
    pub(super) values: fn(Size) -> Table,
    pub(super) parse: fn(Table) -> Result<Parsed, toml::de::Error>,
    /// `None` in the registry, which keeps these apart: a program that only reads settings then links no libtorch.
    #[cfg(feature = "train")]
    pub(super) build: Option<Build>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rank {
    /// The one that hvo takes for its kind of dataset, where no method is named.
    Usual,
    /// It also takes what a pipeline says under `[baselines]`.
    Baseline,
    /// hvo's own, which it suggests.
    Own,
    /// The one that needs no training, which hvo takes where no run is named.
    Untrained,
}

/// How a method gets a step's text, and the title.
#[derive(Clone, Copy, PartialEq)]
pub enum StepForm {
    /// As tokens, which start with the title's.
    Joined,
    /// As tokens, with the title's beside them.
    Apart,
    /// As words, since it writes prompts of its own.
    Plain,
}

/// A method's own settings, from which it is built.
pub(super) trait Design: Send + Sync {
    fn at(size: Size) -> Values<Self>
    where
        Self: Sized;

    /// For what the types of the settings cannot say.
    fn validate(&self, _inputs: &Inputs) -> Result<()> {
        Ok(())
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        None
    }

    /// The tokens that a step's media add to its text inside the text encoder, for estimates of cost.
    fn media_tokens(&self, _frames: usize) -> usize {
        0
    }

    /// Given while a loss aligns text with media: the setting that would turn that off, as `KEY=VALUE`.
    fn without_alignment(&self) -> Option<&'static str> {
        None
    }

    /// What stands in for a run's, where the method is used without one.
    fn gauge(&self, _inputs: &Inputs) -> CalibrationState {
        CalibrationState::default()
    }

    /// It is reached through [`Entry::build`] alone.
    #[cfg(feature = "train")]
    fn build(&self, kit: &super::common::Kit) -> Result<Box<dyn super::Method>>
    where
        Self: Sized;
}

/// Builds a method from its table of settings.
#[cfg(feature = "train")]
pub(super) type Build = fn(Table, &super::common::Kit) -> Result<Box<dyn super::Method>>;

/// A method's whole table of settings. What is `None` here is no setting of that method.
#[derive(Serialize, Deserialize)]
pub(super) struct Values<Own> {
    pub inputs: Inputs,
    pub beam: Option<Beam>,
    /// `None` for a method that learns nothing by gradients.
    pub train: Option<TrainSettings>,
    #[serde(flatten)]
    pub own: Own,
}

/// Typed values, and the same as one canonical table.
pub(super) struct Parsed {
    values: Values<Arc<dyn Design>>,
    table: Table,
}

fn table_of(values: &Values<impl Serialize>) -> Table {
    Table::try_from(values).expect("settings are plain values")
}

impl Entry {
    /// A baseline that learns from sequences, with the settings `Own`.
    #[cfg_attr(not(feature = "train"), expect(dead_code))]
    pub(super) const fn of<Own: Design + Serialize + DeserializeOwned + 'static>(
        name: &'static str,
        about: &'static str,
    ) -> Self {
        Self {
            name,
            about,
            rank: Rank::Baseline,
            dataset: DatasetKind::Sequences,
            needs_media: false,
            takes_gaps: false,
            step_form: StepForm::Joined,
            is_pretrained: false,
            is_adapted: false,
            judges_pairs: false,
            readings: |_| 1.0,
            files: &[],
            values: |size| table_of(&Own::at(size)),
            parse: |table| {
                let values: Values<Own> = table.try_into()?;
                let table = table_of(&values);
                let Values { inputs, beam, train, own } = values;
                Ok(Parsed { values: Values { inputs, beam, train, own: Arc::new(own) }, table })
            },
            #[cfg(feature = "train")]
            build: Some(|table, kit| table.try_into::<Values<Own>>()?.own.build(kit)),
        }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        super::ENTRIES.iter()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|entry| entry.name == name)
    }

    /// One for each kind of dataset.
    pub fn usual() -> impl Iterator<Item = &'static Self> {
        Self::all().filter(|entry| entry.rank == Rank::Usual)
    }

    pub fn usual_for(dataset: DatasetKind) -> Option<&'static Self> {
        Self::usual().find(|entry| entry.dataset == dataset)
    }

    pub fn first_of(rank: Rank) -> Option<&'static Self> {
        Self::all().find(|entry| entry.rank == rank)
    }

    pub fn values_at(&self, size: Size) -> Table {
        (self.values)(size)
    }

    /// Whether it has settings under `train`.
    pub fn learns_by_gradients(&self) -> bool {
        self.values_at(Size::Paper).contains_key("train")
    }

    /// The dotted keys of all its settings.
    pub fn keys(&self) -> BTreeSet<String> {
        let mut keys: BTreeSet<String> = leaves(&self.values_at(Size::Paper)).into_iter().map(|(key, _)| key).collect();
        if self.learns_by_gradients() {
            keys.extend(TrainSettings::OPTIONAL.map(String::from));
        }
        keys
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

#[cfg(all(test, feature = "train"))]
mod tests;
