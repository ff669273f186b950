//! Stored procedures, numbered from 0. Steps are read when asked for, so memory does not grow with them.

use anyhow::{Result, ensure};
use hvo_core::ordering::Truth;
use hvo_core::procedure::{Contents, Split, full_text};
use hvo_data::dataset::{Dataset, IndexEntry, StepContent};

pub trait Procedures: Sync {
    fn count(&self) -> usize;
    fn id(&self, procedure: usize) -> String;

    fn group(&self, procedure: usize) -> String {
        self.id(procedure)
    }

    fn title(&self, procedure: usize) -> Result<String>;

    /// Reads the steps in true order, with their text and the `wanted` media.
    fn read(&self, procedure: usize, wanted: Contents) -> Result<Vec<StepContent>>;

    /// Each step's headline and text together.
    fn texts(&self, procedure: usize) -> Result<Vec<String>> {
        Ok(self.read(procedure, Contents::NOTHING)?.iter().map(|step| full_text(&step.headline, &step.text)).collect())
    }

    fn truth(&self, _procedure: usize) -> Option<Truth> {
        None
    }
}

pub struct DatasetSplit<'a> {
    dataset: &'a Dataset,
    pub entries: Vec<&'a IndexEntry>,
}

impl<'a> DatasetSplit<'a> {
    /// Fails unless every step has the modalities that the run `reads`.
    pub fn new(dataset: &'a Dataset, split: Split, reads: Contents) -> Result<Self> {
        let name = &dataset.manifest.name;
        let has = dataset.manifest.recipe.contents;
        ensure!(
            reads.without(has).is_nothing(),
            "this run reads {reads}, but the dataset {name} has only {has}; choose another with --dataset"
        );
        Ok(Self {
            dataset,
            entries: dataset.entries.iter().filter(|entry| entry.record.split == Some(split)).collect(),
        })
    }
}

impl Procedures for DatasetSplit<'_> {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn id(&self, procedure: usize) -> String {
        self.entries[procedure].record.id.clone()
    }

    fn group(&self, procedure: usize) -> String {
        self.entries[procedure].record.group.clone()
    }

    fn title(&self, procedure: usize) -> Result<String> {
        Ok(self.entries[procedure].record.full_title())
    }

    fn read(&self, procedure: usize, wanted: Contents) -> Result<Vec<StepContent>> {
        self.dataset.read(self.entries[procedure], wanted)
    }

    fn truth(&self, procedure: usize) -> Option<Truth> {
        Some(self.entries[procedure].truth())
    }
}
