//! What defines a run: model/model.json.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use hvo_core::procedure::Contents;
use hvo_core::settings::table::leaves;
use hvo_core::workspace::digest::Digest;
use hvo_data::curate::DatasetSettings;
use hvo_data::dataset::{BuildSettings, Dataset, Fold, Manifest};
use hvo_model::methods::MethodSettings;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::Model;
use super::corpus::CorpusCounts;
use crate::hub::{Modality, encoders_of};
use crate::settings::{PRETRAIN, PretrainSettings, Settings};

/// Every resolved setting of a model, and what it was trained on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub seed: u64,
    pub method: MethodSettings,
    /// These are the modalities that it reads. With both kinds of media, the image stands in for missing frames.
    pub reads: Contents,
    /// In pre-training, this describes the sampled paragraphs.
    pub dataset: TrainedOn,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pretraining: Option<Pretraining>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<Init>,
}

impl Definition {
    /// Defines a method that is used without training, and so without a run.
    pub fn untrained(method: MethodSettings, settings: &Settings) -> Self {
        let sees = method.visual_input().is_some();
        let reads = Contents { text: method.inputs().text, image: sees, frames: sees };
        let dataset = TrainedOn::no_dataset(String::new(), settings);
        Self { seed: settings.seed, method, reads, dataset, pretraining: None, init: None }
    }

    /// Returns the modalities that every step must have.
    pub fn required(&self) -> Contents {
        let takes_any = self.method.entry.allows_missing_media && self.reads.text && self.reads.has_media();
        match self.reads {
            _ if takes_any => Contents::NOTHING,
            Contents { image: true, .. } => Contents { frames: false, ..self.reads },
            reads => reads,
        }
    }

    /// Adds the suffixes that tables show for this run, such as "(with title)".
    pub fn marked(&self, label: &str) -> String {
        self.model().marked(label) + if self.reads_title() { " (with title)" } else { "" }
    }

    pub fn reads_title(&self) -> bool {
        self.reads.text && self.method.inputs().reads_title()
    }

    pub fn model(&self) -> Model {
        Model { entry: self.method.entry, is_pretraining: self.pretraining.is_some() }
    }

    /// The name of the pretrained encoder that it uses for a modality, if any.
    pub fn encoder(&self, modality: Modality) -> Option<&str> {
        // The multimodal baselines are built around their text encoder, and keep it for steps without text.
        let has_text_encoder = self.reads.text || self.method.entry.needs_media;
        let is_read = if modality == Modality::Text { has_text_encoder } else { self.reads.has_media() };
        encoders_of(&self.method).find(|&(_, own)| is_read && own == modality).map(|(name, _)| name)
    }

    /// Its settings, under the keys by which a pipeline would state them.
    fn as_pipeline(&self) -> Result<Table> {
        let mut pipeline = Table::from(self.method.clone());
        pipeline.insert("seed".into(), Value::try_from(self.seed)?);
        if let Some(Pretraining { paragraphs, .. }) = self.pretraining {
            let stage = PretrainSettings { paragraphs, train: self.method.train().clone() };
            pipeline.insert(PRETRAIN.into(), Value::try_from(stage)?);
        }
        Ok(pipeline)
    }

    /// Describes each of the `chosen` settings that applies to this run and differs from its own.
    pub fn differences_from(&self, chosen: &Table) -> Result<Vec<String>> {
        let own = self.as_pipeline()?;
        let bears_on_it = |key: &str| {
            let (table, rest) = key.split_once('.').unwrap_or((key, ""));
            let is_replaced = table == self.method.entry.name && MethodSettings::is_replaced_in_pretraining(rest);
            own.contains_key(table) && !(self.pretraining.is_some() && is_replaced)
        };
        let values: HashMap<_, _> = leaves(&own).into_iter().collect();
        let number = |value: &Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
        let difference = |(key, value): (String, Value)| match values.get(&key) {
            Some(old) if *old == value || (old.is_float() && number(old) == number(&value)) => None,
            Some(old) => Some(format!("{key} is {old}, not {value}")),
            None => Some(format!("{key} is unset, not {value}")),
        };
        Ok(leaves(chosen).into_iter().filter(|(key, _)| bears_on_it(key)).filter_map(difference).collect())
    }

    /// Returns a warning if `dataset` has been rebuilt since training.
    pub fn note_on(&self, dataset: &Dataset) -> Option<String> {
        let Manifest { name, stats, .. } = &dataset.manifest;
        let has_other_titles = || self.dataset.titles.is_some_and(|titles| titles != dataset.titles());
        let is_rebuilt =
            self.pretraining.is_none() && (stats.fingerprint != self.dataset.fingerprint || has_other_titles());
        is_rebuilt.then(|| {
            format!("{name} has been rebuilt since this run was trained on {}.", self.dataset.fingerprint.short())
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pretraining {
    pub paragraphs: NonZeroUsize,
    pub corpus: CorpusCounts,
}

/// The run that this one started from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Init {
    pub weights: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainedOn {
    pub name: String,
    pub fingerprint: Digest,
    /// The hash of the titles and sections, if the run reads them. Older runs have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub titles: Option<Digest>,
    pub recipe: BuildSettings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fold: Option<Fold>,
}

impl TrainedOn {
    pub(super) fn no_dataset(name: String, settings: &Settings) -> Self {
        let recipe = BuildSettings {
            contents: Contents::NOTHING,
            partial: Contents::NOTHING,
            dataset: DatasetSettings::default(),
            media: settings.media.clone(),
            split: settings.split.clone(),
        };
        Self { name, fingerprint: Digest::of(""), titles: None, recipe, fold: None }
    }
}
