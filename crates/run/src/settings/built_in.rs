//! What is compiled in: the defaults at each size, the description of each setting, and the recipes of pipelines/.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hvo_core::settings::table::{leaves, merge, quoted};
use hvo_core::settings::{Size, TrainSettings};
use hvo_model::methods::Entry;
use include_dir::{Dir, include_dir};
use toml::{Table, Value};

use super::{PRETRAIN, Settings};

/// What `hvo init` writes, with the word SIZE to be replaced.
pub const TEMPLATE: &str = include_str!("workspace.toml");

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pipelines");

static DESCRIPTIONS: LazyLock<BTreeMap<String, Value>> =
    LazyLock::new(|| leaves(&parse(include_str!("descriptions.toml"))).into_iter().collect());

fn parse(text: &str) -> Table {
    text.parse().expect("what is built in is tested")
}

/// Returns every setting that has a default, including the methods'.
pub fn defaults(size: Size) -> &'static Table {
    static AT_EACH_SIZE: LazyLock<[Table; 3]> = LazyLock::new(|| Size::ALL.map(defaults_at));
    &AT_EACH_SIZE[size as usize]
}

fn defaults_at(size: Size) -> Table {
    let mut defaults = parse(include_str!("defaults.toml"));
    let at = defaults.remove("at");
    if let Some(Value::Table(own)) = at.as_ref().and_then(|at| at.get(size.name())) {
        merge(&mut defaults, own.clone());
    }
    defaults.extend(Entry::all().map(|entry| (entry.name.into(), entry.values_at(size).into())));
    defaults
}

/// Says what a setting means. `key` is dotted, and quoted as in TOML.
pub fn describe(key: &str) -> Option<&'static str> {
    let (table, rest) = key.split_once('.').unwrap_or_default();
    let after_name = if rest.starts_with('"') { rest.split_once("\".") } else { rest.split_once('.') };
    let pattern = match (table, after_name) {
        ("run", Some((_, own))) if own.starts_with("set.") => "run.NAME.set".into(),
        ("dataset" | "run" | "table", Some((_, own))) => format!("{table}.NAME.{own}"),
        _ => format!("METHOD.{rest}"),
    };
    DESCRIPTIONS.get(key).or(DESCRIPTIONS.get(&pattern))?.as_str()
}

impl Settings {
    /// Lists keys that exist even when no layer gives them a value. Those of runs and tables hold the word NAME.
    pub fn optional_keys(&self) -> impl Iterator<Item = String> {
        let of_methods = Entry::all().flat_map(|entry| entry.keys().into_iter().map(|key| (entry.name, key)));
        let of_runs_and_tables = DESCRIPTIONS.keys().filter(|key| key.starts_with("run.") || key.starts_with("table."));
        of_methods
            .chain(TrainSettings::OPTIONAL.map(|key| (PRETRAIN, key.into())))
            .map(|(table, key)| format!("{table}.{key}"))
            .chain(self.datasets.keys().map(|name| format!("dataset.{}.fetch", quoted(name))))
            .chain(of_runs_and_tables.cloned())
            .chain(["models", "speech.track"].map(String::from))
    }
}

/// Every recipe works at every size.
pub fn recipe_names() -> impl Iterator<Item = &'static str> {
    RECIPES.files().filter_map(|file| file.path().file_stem()?.to_str())
}

pub fn recipe(name: &str) -> Option<Table> {
    RECIPES.get_file(format!("{name}.toml"))?.contents_utf8().map(parse)
}
