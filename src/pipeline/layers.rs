//! Layers of TOML, later over earlier, and the messages for a wrong key or value.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hvo_model::baselines::Baseline;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::built_in::{self, RECIPES, SIZES};
use super::{Settings, Size};
use crate::source::read_text;

/// What the user has chosen, kept apart from the defaults so that a run can tell which choices are new.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    stack: Vec<Layer>,
    /// Counts where no layer names a size. It lies under all of them, and is no choice of the user's.
    pub default_size: Size,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Layer {
    Size(Size),
    /// `at` holds the `[at.SIZE]` tables, each of which counts only under that size.
    Settings {
        table: Table,
        at: Table,
    },
}

impl Layers {
    /// Adds a built-in pipeline, or a file.
    pub fn add_pipeline(&mut self, name: &Path) -> Result<()> {
        if let Some(size) = name.to_str().and_then(Size::named) {
            self.stack.push(Layer::Size(size));
            return Ok(());
        }
        match RECIPES.iter().find(|(built_in, _)| Path::new(built_in) == name) {
            Some((_, recipe)) => self.add(built_in::parse(recipe)),
            None if name.is_file() => self.add_file(name),
            None => {
                let names = SIZES.iter().chain(RECIPES).map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
                bail!("there is no pipeline {}: give a TOML file, or one of {names}", name.display())
            }
        }
    }

    fn named_size(&self) -> Option<Size> {
        self.stack.iter().rev().find_map(|layer| if let Layer::Size(size) = layer { Some(*size) } else { None })
    }

    pub fn names_a_size(&self) -> bool {
        self.named_size().is_some()
    }

    pub fn size(&self) -> Size {
        self.named_size().unwrap_or(self.default_size)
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

    /// A layer's `size` is applied before the rest of it, and its `[at.SIZE]` after.
    pub fn add(&mut self, mut layer: Table) -> Result<()> {
        if let Some(size) = layer.remove("size") {
            let named = size.as_str().and_then(Size::named);
            self.stack
                .push(Layer::Size(named.with_context(|| format!("size is {size}, and must be paper, base or cpu"))?));
        }
        let at = match layer.remove("at").unwrap_or(Table::new().into()) {
            Value::Table(at) if at.iter().all(|(size, own)| own.is_table() && Size::named(size).is_some()) => at,
            _ => bail!("`at` must hold tables that are named paper, base or cpu"),
        };
        self.stack.push(Layer::Settings { table: layer, at });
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
        let known = leaves(&defaults()).into_iter().chain(leaves(&Size::Paper.file()));
        let wants_text = known.into_iter().any(|(known, value)| known == key && value.is_str());
        match text.parse::<Value>() {
            Ok(value) if value.is_str() || !(wants_text || value.is_datetime()) => self.set(key, value),
            _ => self.set(key, text),
        }
        Ok(())
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let mut value = value.into();
        if key.ends_with(".regions") {
            make_absolute(&mut value);
        }
        self.stack.push(Layer::Settings { table: nested(key, value), at: Table::new() });
    }

    /// All layers as one table, without the defaults.
    pub fn chosen(&self) -> Table {
        let mut size = if self.names_a_size() { Size::Paper } else { self.default_size };
        let mut chosen = Table::new();
        let mut all_at = Table::new();
        for layer in &self.stack {
            match layer {
                Layer::Size(named) => {
                    size = *named;
                    merge(&mut chosen, whole_size(size, &all_at));
                }
                Layer::Settings { table, at } => {
                    merge(&mut chosen, expanded(table.clone()));
                    merge(&mut chosen, layer_at(at, size));
                    merge(&mut all_at, at.clone());
                }
            }
        }
        chosen
    }

    pub fn resolve(&self) -> Result<Settings> {
        let chosen = self.chosen();
        let mut table = defaults();
        // Else a misspelt name would make a dataset of its own, and leave the intended one as it was.
        for (name, dataset) in chosen.get("dataset").and_then(Value::as_table).into_iter().flatten() {
            ensure!(
                table["dataset"].get(name).is_some() || dataset.get("kind").is_some(),
                "there is no dataset {name}: the usual ones are wikihvo and pairwise, and a new one needs dataset.{name}.kind"
            );
        }
        merge(&mut table, expanded(self.size().file()));
        merge(&mut table, chosen);
        let mut baselines = Table::new();
        for name in Baseline::all().map(Baseline::name) {
            let Some(Value::Table(mut own)) = table.remove(name) else { bail!("{name} must be a table of settings") };
            own.insert("name".into(), name.into());
            baselines.insert(name.into(), own.into());
        }
        table.insert("baselines".into(), baselines.into());
        let settings: Settings = serde_path_to_error::deserialize(table).map_err(|error| {
            let (key, message) = (error.path().to_string(), error.inner().message());
            let key = key.strip_prefix("baselines.").unwrap_or(&key);
            match message.strip_prefix("unknown field ") {
                Some(fields) => self.unknown_key(key, fields),
                None => anyhow!("the setting {key} is wrong: {message}"),
            }
        })?;
        settings.validate()?;
        Ok(settings)
    }

    /// `fields` is serde's list: the unknown name, then the names allowed beside it, each in backticks.
    fn unknown_key(&self, key: &str, fields: &str) -> anyhow::Error {
        let below = format!("{key}.");
        let written = leaves(&self.chosen()).into_iter().map(|(leaf, _)| leaf).find(|leaf| leaf.starts_with(&below));
        let written = written.as_deref().unwrap_or(key);
        let parent = key.rfind('.').map_or("", |dot| &key[..=dot]);
        let siblings = fields.split('`').skip(3).step_by(2).map(|field| format!("{parent}{field}"));
        let known = leaves(&defaults()).into_iter().map(|(leaf, _)| leaf).chain(siblings);
        let last_part = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let likeness = |candidate: &String| {
            let similar = strsim::normalized_damerau_levenshtein;
            // Many models have the same keys, and the one that was named is the one that was meant.
            let is_of_same_table = candidate.split('.').next() == written.split('.').next();
            similar(written, candidate)
                + similar(&last_part(written), &last_part(candidate))
                + f64::from(is_of_same_table) / 4.0
        };
        let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        // A mistake that every baseline has was written once, for all of them.
        let (model, rest) = written.split_once('.').unwrap_or_default();
        let is_chosen = |key: String| leaves(&self.chosen()).iter().any(|(chosen, _)| *chosen == key);
        let is_shared = Baseline::all().all(|baseline| is_chosen(format!("{}.{rest}", baseline.name())));
        let [written, nearest] =
            [written, &nearest].map(|key| if is_shared { key.replacen(model, "baselines", 1) } else { key.into() });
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
            ("regions", path) => {
                anchor(path);
                make_absolute(path);
            }
            _ => {}
        }
    }
}

/// A run reads its file of regions again, from whatever folder it is used in.
fn make_absolute(path: &mut Value) {
    if let Some(absolute) = path.as_str().and_then(|text| std::path::absolute(text).ok()) {
        *path = absolute.to_string_lossy().as_ref().into();
    }
}

fn defaults() -> Table {
    static DEFAULTS: LazyLock<Table> = LazyLock::new(|| expanded(Size::Paper.file()));
    DEFAULTS.clone()
}

/// With the default of each setting in which sizes differ, so that it replaces an earlier size whole.
fn whole_size(size: Size, at: &Table) -> Table {
    let own = |size: Size| {
        let mut layer = if size == Size::Paper { Table::new() } else { expanded(size.file()) };
        // What a size asks of a cluster is only a default: the user's word on their cluster holds at every size.
        layer.remove("slurm");
        merge(&mut layer, layer_at(at, size));
        layer
    };
    let sized: HashSet<String> =
        Size::ALL.into_iter().flat_map(|size| leaves(&own(size))).map(|(key, _)| key).collect();
    let mut whole = Table::new();
    for (key, value) in leaves(&defaults()).into_iter().filter(|(key, _)| sized.contains(key)) {
        merge(&mut whole, nested(&key, value));
    }
    merge(&mut whole, own(size));
    whole
}

fn layer_at(at: &Table, size: Size) -> Table {
    expanded(at.get(size.name()).and_then(Value::as_table).cloned().unwrap_or_default())
}

fn nested(key: &str, value: Value) -> Table {
    let mut parts = key.rsplit('.');
    let innermost = Table::from_iter([(parts.next().unwrap_or_default().into(), value)]);
    parts.fold(innermost, |inner, part| Table::from_iter([(part.into(), inner.into())]))
}

/// Writes out the two shorthands: a bare `step_text` is that of every model, and `[baselines]` is each of theirs.
/// What the layer says of one model by name wins over both.
fn expanded(mut layer: Table) -> Table {
    let (mut whole, names) = (Table::new(), || Baseline::all().map(Baseline::name));
    if let Some(choice) = layer.remove("step_text") {
        let models = names().chain(["vota", "pairwise"]);
        models.for_each(|model| merge(&mut whole, nested(&format!("{model}.inputs.step_text"), choice.clone())));
    }
    if let Some(shared) = layer.remove("baselines") {
        names().for_each(|model| merge(&mut whole, nested(model, shared.clone())));
    }
    merge(&mut whole, layer);
    whole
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
    fn a_recipes_settings_for_one_size_count_under_that_size_alone_in_either_order() {
        for (pipelines, epochs) in [
            ("vota-table-3", 5),
            ("vota-table-3 cpu", 3),
            ("cpu vota-table-3", 3),
            ("vota-table-3 base", 10),
            ("cpu vota-table-3 paper", 5),
        ] {
            let mut layers = Layers::default();
            pipelines.split(' ').for_each(|name| layers.add_pipeline(Path::new(name)).unwrap());
            assert_eq!(layers.resolve().unwrap().vota.train.epochs.get(), epochs, "{pipelines}");
        }
    }

    #[test]
    fn a_size_leaves_nothing_of_another_and_every_recipe_goes_with_it() {
        for ((size, _), (recipe, _)) in SIZES.iter().flat_map(|size| RECIPES.iter().map(move |recipe| (size, recipe))) {
            let [alone, after_others] = [&[size, recipe][..], &[&"cpu", &"base", recipe, size]].map(|names| {
                let mut layers = Layers::default();
                names.iter().for_each(|name| layers.add_pipeline(Path::new(name)).unwrap());
                format!("{:?}", layers.resolve().unwrap())
            });
            assert!(alone == after_others, "{size} {recipe}");
        }
    }

    #[test]
    fn the_default_size_lies_under_every_layer_and_yields_to_a_named_one() {
        let mut layers = Layers { default_size: Size::Cpu, ..Layers::default() };
        layers.add_assignment("vota.train.batch=5").unwrap();
        layers.add_pipeline(Path::new("vota-table-3")).unwrap();
        let vota = layers.resolve().unwrap().vota;
        assert_eq!((vota.train.batch.get(), vota.train.epochs.get(), vota.queue.get()), (5, 3, 64));
        assert!(layers.chosen()["vota"].get("queue").is_none());
        layers.add_pipeline(Path::new("paper")).unwrap();
        assert_eq!(layers.resolve().unwrap().vota.queue.get(), 65_536);
    }

    #[test]
    fn what_is_said_of_all_baselines_yields_to_what_is_said_of_one() {
        let mut layers = Layers::default();
        layers.add("svo.beam = 2\nbaselines.beam = 9".parse().unwrap()).unwrap();
        let beam = |name| layers.resolve().unwrap().baselines[&Baseline::named(name).unwrap()].beam.get();
        assert_eq!(["svo", "re-bart", "berson"].map(beam), [2, 9, 9]);
    }

    #[test]
    fn the_cpu_size_asks_for_no_gpu_and_no_size_overrules_the_user() {
        let gpus = |assignments: &[&str]| with(assignments).unwrap().slurm.gpus;
        assert_eq!(
            [gpus(&["size=cpu"]), gpus(&["size=cpu", "size=base"]), gpus(&["slurm.gpus=0", "size=base"])],
            [0, 1, 0]
        );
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
            ("berson.beem=2", "there is no setting berson.beem; the nearest is berson.beam"),
            ("baselines.beem=2", "there is no setting baselines.beem; the nearest is baselines.beam"),
            ("re-bart.train.window=1", "in [re-bart]: train.window is 1"),
            ("svo=2", "svo must be a table of settings"),
            ("frames", "--set takes KEY=VALUE"),
        ] {
            let error = format!("{:#}", with(&[assignment]).unwrap_err());
            assert!(error.contains(message), "{assignment}: {error}");
        }
    }
}
