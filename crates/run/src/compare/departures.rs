//! How a row or its data differ from a paper's experiment. The built-in recipe of the table's name, at the size
//! `paper`, is what defines that experiment.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::settings::Size;
use hvo_core::settings::table::leaves;
use hvo_data::dataset::Manifest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::run::Definition;
use crate::settings::{Layers, RunSettings, Settings};

/// The sizes of the paper's train, validation and test splits.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sizes {
    Procedures([usize; 3]),
    Groups([usize; 3]),
}

pub struct Paper {
    settings: Settings,
    /// Each run comes with its resolved settings.
    runs: Vec<(RunSettings, Settings)>,
}

impl Paper {
    pub fn named(recipe: &str) -> Result<Self> {
        let mut layers = Layers::default();
        layers.default_size = Size::Paper;
        layers.add_pipeline(Path::new(recipe))?;
        let settings = layers.resolve()?;
        let with_settings = |run: &RunSettings| {
            let mut own = layers.clone();
            own.add_dotted(run.set.clone())?;
            anyhow::Ok((run.clone(), own.resolve()?))
        };
        let runs = settings.runs.values().map(with_settings).collect::<Result<_>>().context(recipe.to_owned())?;
        Ok(Self { settings, runs })
    }

    /// Lists the differences from the most similar of the paper's runs.
    pub fn departures_of_run(&self, run: &Definition) -> Vec<String> {
        let model = run.model();
        let departures = |(planned, settings): &(RunSettings, Settings)| {
            let pretraining = (planned.init.is_some() != run.init.is_some()).then(|| "pre-training".to_owned());
            pretraining.into_iter().chain(differing_keys(run.method.table(), model.method(settings).table())).collect()
        };
        let alike = self.runs.iter().filter(|(planned, _)| planned.model == model.name());
        alike.map(departures).min_by_key(Vec::len).unwrap_or_else(|| vec!["its method".into()])
    }

    pub fn departures_of_data(&self, dataset: &Manifest, sizes: &Sizes) -> Vec<String> {
        let splits = || dataset.stats.splits.values();
        let (noun, theirs, ours): (_, _, Vec<usize>) = match sizes {
            Sizes::Procedures(theirs) => ("procedures", theirs, splits().map(|split| split.procedures).collect()),
            Sizes::Groups(theirs) => ("articles", theirs, splits().map(|split| split.groups).collect()),
        };
        let size = (ours != theirs).then(|| {
            format!("its size ({} {noun}, and the paper has {})", ours.iter().join(" / "), theirs.iter().join(" / "))
        });
        let recipe = &dataset.recipe;
        let own = self.settings.datasets.values().find(|own| own.enabled);
        let keys = differing_keys(&as_table(&recipe.dataset), &as_table(&own));
        let media = differing_keys(&as_table(&recipe.media), &as_table(&self.settings.media));
        let shaping = keys.into_iter().filter(|key| !["collections", "shard_megabytes"].contains(&key.as_str()));
        size.into_iter().chain(shaping).chain(media.into_iter().map(|key| format!("media.{key}"))).collect()
    }
}

fn as_table(settings: &impl Serialize) -> Table {
    Table::try_from(settings).unwrap_or_default()
}

fn differing_keys(one: &Table, other: &Table) -> Vec<String> {
    let [one, other] = [one, other].map(leaves);
    let differing =
        one.iter().filter(|leaf| !other.contains(leaf)).chain(other.iter().filter(|leaf| !one.contains(leaf)));
    differing.map(|(key, _)| key.clone()).unique().collect()
}
