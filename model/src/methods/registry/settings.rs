//! A method with a value for each of its settings, whichever method it is.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::{Entry, MethodConfig, Parsed, Values};
use crate::ordering::CalibrationState;
use crate::settings::table::{leaves, merge, only, set, wrong_value};
use crate::settings::{Inputs, Size, TrainSettings, VisualInput};

/// It is stored as its table, under its method's name.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Table", try_from = "Table")]
pub struct MethodSettings {
    pub entry: &'static Entry,
    table: Table,
    inputs: Inputs,
    train: TrainSettings,
    beam: usize,
    pub(in crate::methods) own: Arc<dyn MethodConfig>,
}

impl MethodSettings {
    /// Takes from `table` the keys that the method has, and checks their values.
    pub fn new(entry: &'static Entry, table: &Table) -> Result<Self> {
        let keys = entry.keys();
        let given = only(table, |key| keys.contains(key));
        let Parsed { values, table } = (entry.parse)(given.clone()).map_err(|error| blame(entry, &given, &error))?;
        let Values { inputs, beam, train, own } = values;
        // A method without gradients still goes through its data in batches.
        let train = train.unwrap_or(TrainSettings::usual(Size::Cpu));
        let settings = Self { entry, table, inputs, train, beam: beam.map_or(1, |beam| beam.get()), own };
        settings.validate().with_context(|| format!("in [{}]", entry.name))?;
        Ok(settings)
    }

    fn validate(&self) -> Result<()> {
        let has_input = self.inputs.text || self.inputs.reads_media();
        ensure!(has_input || self.entry.needs_nothing, "inputs.text is false, which leaves nothing to read");
        self.own.validate(&self.inputs)?;
        self.train.validate()
    }

    /// Returns a copy with `changes` applied. Keys that the method lacks are ignored.
    pub fn with(&self, changes: Table) -> Result<Self> {
        let mut table = self.table.clone();
        merge(&mut table, changes);
        Self::new(self.entry, &table)
    }

    /// The same model without vision, on another schedule.
    pub fn for_pretraining(&self, train: &TrainSettings) -> Result<Self> {
        let mut table = self.table.clone();
        set(&mut table, "inputs.text", true);
        set(&mut table, "inputs.vision", false);
        table.insert("train".into(), Value::try_from(train)?);
        Self::new(self.entry, &table)
    }

    /// Whether [`Self::for_pretraining`] replaces the value of this key.
    pub fn is_replaced_in_pretraining(key: &str) -> bool {
        key.starts_with("train.") || ["inputs.text", "inputs.vision"].contains(&key)
    }

    /// Makes the search end with at least this many orders, if the method has a beam.
    pub fn widen_beam(&mut self, orders: usize) {
        if let Some(beam) = self.table.get_mut("beam") {
            self.beam = self.beam.max(orders);
            *beam = Value::Integer(self.beam as i64);
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn inputs(&self) -> &Inputs {
        &self.inputs
    }

    pub fn train(&self) -> &TrainSettings {
        &self.train
    }

    pub fn beam(&self) -> usize {
        self.beam
    }

    /// `None` if these settings see no media.
    pub fn visual_input(&self) -> Option<VisualInput<'_>> {
        self.own.visual_input().filter(|_| self.inputs.reads_media())
    }

    /// The calibration to use when the method runs without a trained run.
    pub fn calibration_state(&self) -> CalibrationState {
        self.own.calibration_state(&self.inputs)
    }

    /// The user's own files that it reads, beside its weights.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let paths = self.entry.files.iter().filter_map(|&key| self.table.get(key)?.as_str());
        paths.filter(|path| !path.is_empty()).map(Path::new)
    }

    /// If a loss aligns text with media, returns the assignment that would turn it off.
    pub fn without_alignment(&self) -> Option<String> {
        self.own.without_alignment().map(|assignment| format!("{}.{assignment}", self.entry.name))
    }
}

/// serde loses the key of a value in a flattened group, so each value is tried by itself among the defaults.
fn blame(entry: &Entry, given: &Table, error: &toml::de::Error) -> anyhow::Error {
    for (key, value) in leaves(given) {
        let mut alone = entry.values_at(Size::Paper);
        set(&mut alone, &key, value);
        if let Err(error) = (entry.parse)(alone.clone()) {
            let fault = wrong_value(&alone, &key, error.message(), entry.parse);
            return anyhow!("the setting {}.{key} is wrong: {fault}", entry.name);
        }
    }
    anyhow!("the settings of {} are wrong: {}", entry.name, error.message())
}

impl From<MethodSettings> for Table {
    fn from(settings: MethodSettings) -> Self {
        Self::from_iter([(settings.entry.name.into(), settings.table.into())])
    }
}

impl TryFrom<Table> for MethodSettings {
    type Error = anyhow::Error;

    fn try_from(stored: Table) -> Result<Self> {
        let Some((key, Value::Table(table))) = stored.iter().next() else { bail!("it names no method") };
        // Format 1 kept every baseline under one key, with its name among the settings.
        let name = if key == "baseline" { table.get("name").and_then(Value::as_str).unwrap_or(key) } else { key };
        // Runs from before this setting did not read titles.
        let mut whole = Table::new();
        set(&mut whole, "inputs.title", false);
        merge(&mut whole, table.clone());
        Self::new(Entry::named(name).with_context(|| format!("this hvo has no method {name}"))?, &whole)
    }
}

impl std::fmt::Debug for MethodSettings {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} {}", self.entry.name, Value::Table(self.table.clone()))
    }
}
