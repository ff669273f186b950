//! Converts the merged table to typed settings. Errors name the wrong key or value, and the remedy.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use hvo_core::settings::Size;
use hvo_core::settings::table::{leaves, wrong_value};
use hvo_model::methods::{self, Entry, MethodSettings};
use toml::{Table, Value};

use super::Settings;
use super::built_in::defaults;
use super::shorthands::{BASELINES, baselines};

impl Settings {
    pub(super) fn of(mut table: Table) -> Result<Self> {
        ensure_datasets_have_kind(&table)?;
        let methods = take_methods(&mut table)?;
        let mut settings = typed(table)?;
        settings.validate()?;
        for dataset in settings.datasets.values_mut().filter(|dataset| dataset.filters.leave_out.as_os_str().is_empty())
        {
            dataset.filters.leave_out.clone_from(&settings.marks.leave_out);
        }
        for entry in Entry::all().filter(|entry| entry.is_pretrained) {
            settings
                .pretraining_methods
                .insert(entry.name, methods[entry.name].for_pretraining(&settings.pretrain.train)?);
        }
        settings.methods = methods;
        Ok(settings)
    }
}

/// Without this check, a misspelt name would define a new dataset and leave the intended one unchanged.
fn ensure_datasets_have_kind(table: &Table) -> Result<()> {
    for (name, dataset) in table.get("dataset").and_then(Value::as_table).into_iter().flatten() {
        ensure!(
            dataset.get("kind").is_some(),
            "there is no dataset {name}: the usual ones are wikihvo and pairwise, and a new one needs dataset.{name}.kind"
        );
    }
    Ok(())
}

fn take_methods(table: &mut Table) -> Result<BTreeMap<&'static str, MethodSettings>> {
    for name in methods::left_out() {
        table.remove(&name);
        table.remove(BASELINES);
    }
    let mut methods = BTreeMap::new();
    for entry in Entry::all() {
        let name = entry.name;
        let Some(Value::Table(own)) = table.remove(name) else { bail!("{name} must be a table of settings") };
        let keys = entry.keys();
        if let Some((key, _)) = leaves(&own).into_iter().find(|(key, _)| !keys.contains(key)) {
            return Err(unknown_key(&format!("{name}.{key}"), []));
        }
        methods.insert(name, MethodSettings::new(entry, &own)?);
    }
    Ok(methods)
}

fn typed(table: Table) -> Result<Settings> {
    serde_path_to_error::deserialize(table.clone()).map_err(|error| {
        let key = error.path().to_string();
        let message = error.inner().message();
        let Some(fields) = message.strip_prefix("unknown field ") else {
            let parse = |table: Table| table.try_into::<Settings>();
            return anyhow!("the setting {key} is wrong: {}", wrong_value(&table, &key, message, parse));
        };
        // serde stops at an unknown table, and the user wrote a key below it.
        let written =
            leaves(&table).into_iter().map(|(leaf, _)| leaf).find(|leaf| leaf.starts_with(&format!("{key}.")));
        // serde's message lists the unknown name and then the allowed names, each in backticks.
        let parent = key.rfind('.').map_or("", |dot| &key[..=dot]);
        let siblings = fields.split('`').skip(3).step_by(2).map(|field| format!("{parent}{field}"));
        unknown_key(written.as_ref().unwrap_or(&key), siblings)
    })
}

fn unknown_key(written: &str, siblings: impl IntoIterator<Item = String>) -> anyhow::Error {
    let keys_under =
        |name: &'static str, entry: &Entry| entry.keys().into_iter().map(move |key| format!("{name}.{key}"));
    let known = leaves(defaults(Size::Paper))
        .into_iter()
        .map(|(key, _)| key)
        .chain(Entry::all().flat_map(|entry| keys_under(entry.name, entry)))
        .chain(baselines().flat_map(|entry| keys_under(BASELINES, entry)))
        .chain(siblings);
    let nearest = known.max_by(|a, b| similarity(written, a).total_cmp(&similarity(written, b))).unwrap_or_default();
    match written.split_once('.').and_then(|(name, key)| Some((Entry::named(name)?.name, key))) {
        Some((name, key)) if Entry::all().any(|other| other.keys().contains(key)) => {
            anyhow!("there is no setting {written}: {name} has no use for it. `hvo settings {name}` lists those it has")
        }
        _ => anyhow!("there is no setting {written}; the nearest is {nearest}"),
    }
}

fn similarity(written: &str, known: &str) -> f64 {
    let similar = strsim::normalized_damerau_levenshtein;
    let last_segment = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    // Many methods share keys, so a key in the table that the user named gets a bonus.
    let is_of_same_table = known.split('.').next() == written.split('.').next();
    similar(written, known) + similar(&last_segment(written), &last_segment(known)) + f64::from(is_of_same_table) / 4.0
}
