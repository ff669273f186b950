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
    /// The module's name, with dashes. It also names the method's table of settings and its default run.
    pub name: &'static str,
    pub about: &'static str,
    pub category: Category,
    /// The kind of dataset that it trains on by default.
    pub dataset: DatasetKind,
    /// Whether the method is defined only with images or clips.
    pub needs_media: bool,
    /// Whether it gives an answer from neither text nor media.
    pub needs_nothing: bool,
    /// Whether it accepts procedures in which only some steps have media.
    pub allows_missing_media: bool,
    pub step_form: StepForm,
    /// Whether it can be pre-trained on a text corpus. `hvo train pretrain` takes the first such method.
    pub is_pretrained: bool,
    /// Whether its initial weights or architecture differ from the original's. Tables say so.
    pub is_adapted: bool,
    /// Whether its predictions have the probability of each pair.
    pub judges_pairs: bool,
    /// Those of its own settings that name a file. An empty one names none.
    pub files: &'static [&'static str],
    pub(super) values: fn(Size) -> Table,
    pub(super) parse: fn(Table) -> Result<Parsed, toml::de::Error>,
    /// `None` in the registry, which keeps these apart: a program that only reads settings then links no libtorch.
    #[cfg(feature = "train")]
    pub(super) build: Option<Build>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    /// The default method for its kind of dataset.
    Usual,
    /// It also takes what a pipeline says under `[baselines]`.
    Baseline,
    /// hvo's own method, which it recommends.
    Own,
    /// It needs no training. If no run is named, each such method that can read the steps is used.
    Untrained,
}

/// How a method gets a step's text, and the title.
#[derive(Clone, Copy, PartialEq)]
pub enum StepForm {
    /// As tokens, which start with the title's.
    Joined,
    /// As tokens, with the title's beside them.
    Apart,
    /// As plain text, since the method writes its own prompts.
    Raw,
}

/// A method's own settings, from which it is built.
pub(super) trait MethodConfig: Send + Sync {
    fn at(size: Size) -> Values<Self>
    where
        Self: Sized;

    /// Checks what the types of the settings cannot express.
    fn validate(&self, _inputs: &Inputs) -> Result<()> {
        Ok(())
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        None
    }

    /// If a loss aligns text with media, returns the `KEY=VALUE` that would turn it off.
    fn without_alignment(&self) -> Option<&'static str> {
        None
    }

    /// The calibration to use when the method runs without a trained run.
    fn calibration_state(&self, _inputs: &Inputs) -> CalibrationState {
        CalibrationState::default()
    }

    /// It is reached through [`Entry::build`] alone.
    #[cfg(feature = "train")]
    fn build(&self, ctx: &super::common::BuildContext) -> Result<Box<dyn super::Method>>
    where
        Self: Sized;
}

/// Builds a method from its table of settings.
#[cfg(feature = "train")]
pub(super) type Build = fn(Table, &super::common::BuildContext) -> Result<Box<dyn super::Method>>;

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

/// The typed settings, with the same values as a canonical table.
pub(super) struct Parsed {
    values: Values<Arc<dyn MethodConfig>>,
    table: Table,
}

fn table_of(values: &Values<impl Serialize>) -> Table {
    Table::try_from(values).expect("settings are plain values")
}

impl Entry {
    /// A baseline that learns from sequences, with the settings `Own`.
    #[cfg_attr(not(feature = "train"), expect(dead_code))]
    pub(super) const fn of<Own: MethodConfig + Serialize + DeserializeOwned + 'static>(
        name: &'static str,
        about: &'static str,
    ) -> Self {
        Self {
            name,
            about,
            category: Category::Baseline,
            dataset: DatasetKind::Sequences,
            needs_media: false,
            needs_nothing: false,
            allows_missing_media: false,
            step_form: StepForm::Joined,
            is_pretrained: false,
            is_adapted: false,
            judges_pairs: false,
            files: &[],
            values: |size| table_of(&Own::at(size)),
            parse: |table| {
                let values: Values<Own> = table.try_into()?;
                let table = table_of(&values);
                let Values { inputs, beam, train, own } = values;
                Ok(Parsed { values: Values { inputs, beam, train, own: Arc::new(own) }, table })
            },
            #[cfg(feature = "train")]
            build: Some(|table, ctx| table.try_into::<Values<Own>>()?.own.build(ctx)),
        }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        super::ENTRIES.iter()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|entry| entry.name == name)
    }

    /// The default methods, one for each kind of dataset.
    pub fn usual() -> impl Iterator<Item = &'static Self> {
        Self::all().filter(|entry| entry.category == Category::Usual)
    }

    pub fn usual_for(dataset: DatasetKind) -> Option<&'static Self> {
        Self::usual().find(|entry| entry.dataset == dataset)
    }

    pub fn first_of(category: Category) -> Option<&'static Self> {
        Self::all().find(|entry| entry.category == category)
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
