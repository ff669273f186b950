//! Layers of TOML, later over earlier, and the messages for a wrong key or value.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::{Table, Value};

use super::Settings;
use crate::source::read_text;

const DEFAULTS: &str = include_str!("../../pipelines/paper.toml");
const SIZES: [(&str, &str); 3] = [
    ("paper", ""),
    ("base", include_str!("../../pipelines/base.toml")),
    ("cpu", include_str!("../../pipelines/cpu.toml")),
];
/// Each combines with any size.
const RECIPES: [(&str, &str); 1] = [("released", include_str!("../../pipelines/released.toml"))];

/// What the user has chosen, kept apart from the defaults so that a run can tell which choices are new.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    chosen: Table,
}

impl Layers {
    /// Adds a built-in pipeline, or a file.
    pub fn add_pipeline(&mut self, name: &Path) -> Result<()> {
        let built_in = || SIZES.into_iter().chain(RECIPES);
        match built_in().find(|(built_in, _)| Path::new(built_in) == name) {
            Some(pipeline) => {
                if SIZES.contains(&pipeline) {
                    self.reset_size();
                }
                self.add(parse_built_in(pipeline.1))
            }
            None if name.is_file() => self.add_file(name),
            None => {
                let names = built_in().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
                bail!("there is no pipeline {}: give a TOML file, or one of {names}", name.display())
            }
        }
    }

    /// Chooses the default of each setting in which sizes differ, so that a size replaces an earlier one whole.
    fn reset_size(&mut self) {
        let sized: Vec<_> =
            SIZES.iter().flat_map(|(_, text)| leaves(&parse_built_in(text))).map(|(key, _)| key).collect();
        let defaults = leaves(&parse_built_in(DEFAULTS)).into_iter();
        defaults.filter(|(key, _)| sized.contains(key)).for_each(|(key, value)| self.set(&key, value));
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut layer: Table =
            read_text(path)?.parse().with_context(|| format!("{} is not valid TOML", path.display()))?;
        anchor_paths(&mut layer, &path.with_file_name(""));
        self.add(layer).with_context(|| format!("in {}", path.display()))
    }

    /// Like [`Self::add`], for a table whose keys may be such as "vota.lambda", in quotes.
    pub fn add_dotted(&mut self, mut table: Table) -> Result<()> {
        self.add(table.remove_entry("size").into_iter().collect())?;
        leaves(&table).into_iter().for_each(|(key, value)| self.set(&key, value));
        Ok(())
    }

    /// A layer's `size` is applied before the rest of it.
    pub fn add(&mut self, mut layer: Table) -> Result<()> {
        if let Some(size) = layer.remove("size") {
            let name = size.as_str().filter(|name| SIZES.iter().any(|(size, _)| size == name));
            self.add_pipeline(Path::new(
                name.with_context(|| format!("size is {size}, and must be paper, base or cpu"))?,
            ))?;
        }
        self.overlay(layer);
        Ok(())
    }

    /// Adds `KEY=VALUE`. The value is TOML, and needs no quotes where it is text.
    pub fn add_assignment(&mut self, assignment: &str) -> Result<()> {
        let (key, text) =
            assignment.split_once('=').with_context(|| format!("--set takes KEY=VALUE, not {assignment}"))?;
        let (key, text) = (key.trim(), text.trim());
        if key == "size" {
            return self.add(Table::from_iter([(key.into(), text.trim_matches('"').into())]));
        }
        let wants_text = leaves(&parse_built_in(DEFAULTS)).iter().any(|(known, value)| known == key && value.is_str());
        match text.parse::<Value>() {
            Ok(value) if value.is_str() || !(wants_text || value.is_datetime()) => self.set(key, value),
            _ => self.set(key, text),
        }
        Ok(())
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let nested = key.rsplit('.').fold(value.into(), |inner, part| Table::from_iter([(part.into(), inner)]).into());
        if let Value::Table(layer) = nested {
            self.overlay(layer);
        }
    }

    fn overlay(&mut self, mut layer: Table) {
        // A bare `step_text` is short for that of every model.
        if let Some(choice) = layer.remove("step_text") {
            ["vota", "pairwise"]
                .iter()
                .for_each(|model| self.set(&format!("{model}.inputs.step_text"), choice.clone()));
        }
        merge(&mut self.chosen, layer);
    }

    pub fn chosen(&self) -> &Table {
        &self.chosen
    }

    pub fn resolve(&self) -> Result<Settings> {
        let mut table = parse_built_in(DEFAULTS);
        // Else a misspelt name would make a dataset of its own, and leave the intended one as it was.
        for (name, dataset) in self.chosen.get("dataset").and_then(Value::as_table).into_iter().flatten() {
            ensure!(
                table["dataset"].get(name).is_some() || dataset.get("kind").is_some(),
                "there is no dataset {name}: the usual ones are wikihvo and pairwise, and a new one needs dataset.{name}.kind"
            );
        }
        merge(&mut table, self.chosen.clone());
        let settings: Settings = serde_path_to_error::deserialize(table).map_err(|error| {
            let (key, message) = (error.path().to_string(), error.inner().message());
            match message.strip_prefix("unknown field ") {
                Some(fields) => self.unknown_key(&key, fields),
                None => anyhow!("the setting {key} is wrong: {message}"),
            }
        })?;
        settings.validate()?;
        Ok(settings)
    }

    /// `fields` is serde's list: the unknown name, then the names allowed beside it, each in backticks.
    fn unknown_key(&self, key: &str, fields: &str) -> anyhow::Error {
        let below = format!("{key}.");
        let written = leaves(&self.chosen).into_iter().map(|(leaf, _)| leaf).find(|leaf| leaf.starts_with(&below));
        let written = written.as_deref().unwrap_or(key);
        let parent = key.rfind('.').map_or("", |dot| &key[..=dot]);
        let siblings = fields.split('`').skip(3).step_by(2).map(|field| format!("{parent}{field}"));
        let known = leaves(&parse_built_in(DEFAULTS)).into_iter().map(|(leaf, _)| leaf).chain(siblings);
        let last_part = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let likeness = |candidate: &String| {
            let similar = strsim::normalized_damerau_levenshtein;
            similar(written, candidate) + similar(&last_part(written), &last_part(candidate))
        };
        let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        anyhow!("there is no setting {written}; the nearest is {nearest}")
    }
}

/// Makes the material that a pipeline's file names relative to its `folder`, wherever hvo runs.
fn anchor_paths(table: &mut Table, folder: &Path) {
    let anchor = |value: &mut Value| {
        if let Some(relative) = value.as_str().filter(|text| !text.is_empty()) {
            *value = folder.join(relative).to_string_lossy().as_ref().into();
        }
    };
    for (key, value) in table {
        match (key.as_str(), value) {
            (_, Value::Table(inner)) => anchor_paths(inner, folder),
            ("import", Value::Array(paths)) => paths.iter_mut().for_each(anchor),
            ("media" | "corpus" | "table", path) => anchor(path),
            _ => {}
        }
    }
}

fn parse_built_in(text: &str) -> Table {
    text.parse().expect("the built-in pipelines are tested")
}

fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => merge(inner, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// Every value that is not a table, under its dotted key.
pub fn leaves(table: &Table) -> Vec<(String, Value)> {
    let below = |(key, value): (&String, &Value)| match value {
        Value::Table(inner) => leaves(inner).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)).collect(),
        leaf => vec![(key.clone(), leaf.clone())],
    };
    table.iter().flat_map(below).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use hvo_model::settings::StepText;

    fn with(assignments: &[&str]) -> Result<Settings> {
        let mut layers = Layers::default();
        assignments.iter().try_for_each(|assignment| layers.add_assignment(assignment))?;
        layers.resolve()
    }

    #[test]
    fn a_size_replaces_an_earlier_size_and_leaves_the_data_and_the_recipe_alone() {
        let mut layers = Layers::default();
        layers.add_assignment("media.frames=4").unwrap();
        layers.add_pipeline(Path::new("released")).unwrap();
        for (name, batch) in [("cpu", 8), ("base", 4), ("cpu", 8), ("paper", 4)] {
            layers.add_pipeline(Path::new(name)).unwrap();
            let settings = layers.resolve().unwrap();
            assert_eq!((settings.vota.train.batch.get(), settings.media.frames), (batch, 4));
            assert!(settings.vota.pointer_terms);
        }
    }

    #[test]
    fn values_need_no_quotes() {
        let settings =
            with(&["split.ratio=10:10:10", "crawl.delay=1", "crawl.contact=555", "step_text=headline"]).unwrap();
        assert_eq!(settings.split.ratio.to_string(), "1:1:1");
        assert_eq!((settings.crawl.delay, settings.crawl.contact.as_str()), (1.0, "555"));
        assert_eq!(settings.vota.inputs.step_text, StepText::Headline);
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_remedy() {
        for (assignment, message) in [
            ("media.frame=8", "there is no setting media.frame; the nearest is media.frames"),
            ("crawel.delay=1", "there is no setting crawel.delay; the nearest is crawl.delay"),
            ("vota.epochs=1", "there is no setting vota.epochs; the nearest is vota.train.epochs"),
            ("dataset.wikihvo.filters.min_step=3", "the nearest is dataset.wikihvo.filters.min_steps"),
            ("dataset.wikihow.require=text", "there is no dataset wikihow: the usual ones are wikihvo and pairwise"),
            ("vota.train.batch=0", "the setting vota.train.batch is wrong"),
            ("vota.lambda=nan", "in [vota]: lambda is NaN, but must be from 0 to 1"),
            ("frames", "--set takes KEY=VALUE"),
        ] {
            let error = format!("{:#}", with(&[assignment]).unwrap_err());
            assert!(error.contains(message), "{assignment}: {error}");
        }
    }
}
