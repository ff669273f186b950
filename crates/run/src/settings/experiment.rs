//! What `hvo run` does: the sources that it reads, the runs that it trains, and the tables that it makes of them.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvo_core::ordering::Combination;
use hvo_core::procedure::Split;
use hvo_core::settings::TrainSettings;
use hvo_model::methods::Entry;
use hvo_source::{Cut, Gap};
use serde::{Deserialize, Serialize};

use super::{PRETRAIN, Settings};

/// What `hvo run` brings into the store.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sources {
    pub import: Vec<PathBuf>,
    /// An empty path means that there is no such folder.
    pub media: PathBuf,
    pub crawl: Vec<String>,
    /// This is a number or a word, and an empty string means no cutting.
    cut: toml::Value,
    pub gap: Gap,
    pub align: bool,
}

impl Sources {
    pub fn cut(&self) -> Result<Option<Cut>> {
        let rule = self.cut.as_str().map_or_else(|| self.cut.to_string(), String::from);
        if rule.is_empty() {
            return Ok(None);
        }
        ensure!(!self.align, "cut and align both make a video's steps; set one of them");
        Ok(Some(Cut { rule: rule.parse().with_context(|| format!("cut is {rule}"))?, gap: self.gap }))
    }
}

/// Text-only pre-training. The model is that of the method being pre-trained.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PretrainSettings {
    /// Memory use grows with this, and not with the size of the corpus.
    pub paragraphs: NonZeroUsize,
    pub train: TrainSettings,
}

/// A run that `hvo run` trains. Its fields are the flags of `hvo train`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunSettings {
    pub model: String,
    pub dataset: Option<PathBuf>,
    pub corpus: Option<PathBuf>,
    pub init: Option<String>,
    #[serde(default)]
    pub set: toml::Table,
}

/// Text that tells the user where to get a recipe's inputs.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputHints {
    pub procedures: String,
    pub corpus: String,
}

/// A table of `hvo compare`. Most fields are flags of that command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableSettings {
    pub title: String,
    pub rows: Vec<RowSettings>,
    pub columns: Columns,
    pub acc: Averaging,
    pub by: Option<Criterion>,
    pub on: Option<Split>,
    pub dataset: Option<PathBuf>,
    pub intersection: bool,
    pub published: Option<String>,
}

/// A row of a table: one run or an ensemble. Its fields are the flags of `hvo eval`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowSettings {
    pub label: Option<String>,
    pub run: PathBuf,
    #[serde(default)]
    pub with: Vec<PathBuf>,
    #[serde(default)]
    pub combine: Combination,
    /// A note on how the row differs from the paper, where no setting shows that.
    pub departs: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Columns {
    /// Acc, PMR, tau and LCS of all procedures
    #[default]
    Orders,
    /// Acc, PMR and tau of the short, the long and all, as in VOTA's paper
    Lengths,
    /// Accuracy, precision, recall and F1 of pairs, as in the pairwise paper
    Pairs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Averaging {
    /// "Acc": the mean of each procedure's share, as in VOTA's paper
    #[default]
    PerProcedure,
    /// "Pooled Acc": the share of all steps, as B-TSort, RE-BART and SVO report it
    Pooled,
    Both,
}

/// The metric that picks the best row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Criterion {
    Acc,
    PooledAcc,
    Pmr,
    Tau,
    Lcs,
    /// The accuracy over all pairs
    Accuracy,
}

impl Settings {
    /// Lists the distinct values of `seeds` other than `seed`.
    pub fn extra_seeds(&self) -> impl Iterator<Item = u64> {
        self.seeds.iter().copied().filter(|&seed| seed != self.seed).collect::<BTreeSet<_>>().into_iter()
    }

    /// Names the copy of `[run.NAME]` that has another seed. Returns `None` for pre-training, which all seeds share.
    pub fn run_name_for_seed(&self, name: &str, seed: u64) -> Option<String> {
        self.runs
            .get(name)
            .filter(|run| run.model != PRETRAIN && run.corpus.is_none())
            .map(|_| format!("{name}-seed-{seed}"))
    }
}

impl TableSettings {
    /// Uses `split` unless the table names its own.
    pub fn or_on(self, split: Split) -> Self {
        Self { on: self.on.or(Some(split)), ..self }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(!self.rows.is_empty(), "it has no rows");
        let mut labels = BTreeSet::new();
        for row in &self.rows {
            ensure!(labels.insert(row.label()), "two rows are named {}; give one a `label`", row.label());
            row.validate()?;
        }
        Ok(())
    }
}

pub fn ensure_combinable(combination: Combination, member: &Entry) -> Result<()> {
    let fits = member.judges_pairs || combination != Combination::Average;
    ensure!(fits, "--combine average needs the probabilities of pairs, and {} gives none", member.name);
    Ok(())
}

impl RowSettings {
    pub fn of(run: PathBuf) -> Self {
        Self { label: None, run, with: Vec::new(), combine: Combination::default(), departs: None }
    }

    pub fn label(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.run.display().to_string())
    }

    pub fn runs(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.run).chain(&self.with)
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(self.combine == Combination::default() || !self.with.is_empty(), "combine needs other runs, in `with`");
        Ok(())
    }
}
