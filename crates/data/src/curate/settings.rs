//! The pipeline's settings for a dataset and for the split.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::procedure::{Contents, Procedure};
use hvo_core::settings::{DatasetKind, PairScope};
use serde::{Deserialize, Serialize};

use super::Ratio;
use super::filters::Filters;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatasetSettings {
    pub enabled: bool,
    pub kind: DatasetKind,
    /// An empty list means all collections.
    pub collections: Vec<String>,
    pub require: Requirement,
    /// A kind of media that a crawl also downloads where a step has it, although it is not required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetch: Option<Requirement>,
    pub on_missing: OnMissing,
    pub pairs: PairScope,
    pub shard_megabytes: f64,
    pub filters: Filters,
}

impl Default for DatasetSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            kind: DatasetKind::Sequences,
            collections: Vec::new(),
            require: Requirement::Text,
            fetch: None,
            on_missing: OnMissing::DropProcedure,
            pairs: PairScope::All,
            shard_megabytes: 256.0,
            filters: Filters::default(),
        }
    }
}

impl DatasetSettings {
    /// Requires exactly `contents` of each step. The kind is `Pairs`, which samples clips only if required.
    pub fn requiring(contents: Contents) -> Self {
        let filters = Filters { require_text: contents.text, ..Filters::none() };
        Self { require: Requirement::of(contents), kind: DatasetKind::Pairs, filters, ..Self::default() }
    }

    /// Whether a crawl downloads this kind of media for the dataset. Downloading clips implies downloading images.
    pub fn downloads(&self, medium: Requirement) -> bool {
        [Some(self.require), self.fetch].into_iter().flatten().any(|own| own == medium || own == Requirement::Video)
    }

    pub fn finds_text_in(&self, procedure: &Procedure) -> bool {
        self.filters.texts_of(procedure).iter().flatten().any(|text| !text.is_empty())
    }

    /// Returns the settings for input that has no text. A text-only dataset still requires text.
    pub fn without_text(&self) -> Self {
        let filters = Filters { require_text: self.require == Requirement::Text, ..self.filters.clone() };
        Self { filters, ..self.clone() }
    }

    pub fn takes(&self, collection: &str) -> bool {
        self.enabled && (self.collections.is_empty() || self.collections.iter().any(|name| name == collection))
    }

    pub fn validate(&self) -> Result<()> {
        ensure!((0.01..=65_536.0).contains(&self.shard_megabytes), "shard_megabytes must be from 0.01 to 65536");
        ensure!(
            self.filters.require_text || self.require != Requirement::Text,
            "require is text, but filters.require_text is false"
        );
        self.filters.validate()
    }
}

/// The medium that every kept step must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    /// A clip
    Video,
    /// A picture, or a clip to take one from
    Image,
    /// Nothing but text
    Text,
}

impl Requirement {
    pub fn of(contents: Contents) -> Self {
        match contents {
            Contents { frames: true, .. } => Self::Video,
            Contents { image: true, .. } => Self::Image,
            _ => Self::Text,
        }
    }
}

/// What becomes of a procedure when one of its steps is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnMissing {
    DropProcedure,
    DropStep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SplitSettings {
    pub ratio: Ratio,
    pub seed: u64,
    pub duplicates: bool,
    #[serde(default)]
    pub keep_leaks: bool,
    /// An empty path means no table. It is not serialized, because datasets hold no local paths.
    #[serde(default, skip_serializing)]
    pub table: PathBuf,
}
