//! Layers of TOML settings, in which later layers override earlier ones.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use hvo_core::settings::table::{leaves, merge, only, set};
use hvo_core::settings::{DatasetKind, Size};
use hvo_data::release::Release;
use hvo_source::read_text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::built_in::{defaults, recipe, recipe_names};
use super::shorthands::expanded;
use super::{Settings, paths, usual_dataset};

/// What the user has chosen, kept apart from the defaults so that a run can tell which choices are new.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    /// The settings of releases imported into the workspace. Every layer of `stack` overrides them.
    base: Vec<Layer>,
    stack: Vec<Layer>,
    /// The size to use if no layer names one. It does not count as the user's choice.
    pub default_size: Size,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Layer {
    Size(Size),
    /// `at` holds the `[at.SIZE]` tables, each of which applies only at that size.
    Settings {
        table: Table,
        at: Table,
    },
}

impl Layers {
    /// Loads the settings of the releases in the workspace at `root` as the lowest layers, replacing any loaded before.
    /// A release's datasets replace the default ones.
    pub fn load_releases(&mut self, root: &Path) -> Result<()> {
        let mut base = Self::default();
        let files = Release::pipelines(root);
        if !files.is_empty() {
            for kind in [DatasetKind::Sequences, DatasetKind::Pairs] {
                base.set(&format!("dataset.{}.enabled", usual_dataset(kind)), false);
            }
        }
        for file in &files {
            base.add_file(file)?;
        }
        self.base = base.stack;
        Ok(())
    }

    /// Checks that a pipeline gives valid settings when it is laid over the defaults.
    pub fn check(pipeline: &Table) -> Result<()> {
        let mut layers = Self::default();
        layers.add(pipeline.clone())?;
        layers.resolve().map(drop)
    }

    /// Adds a size, a built-in recipe, or a file.
    pub fn add_pipeline(&mut self, name: &Path) -> Result<()> {
        if let Some(size) = name.to_str().and_then(Size::named) {
            self.stack.push(Layer::Size(size));
            Ok(())
        } else if let Some(recipe) = name.to_str().and_then(recipe) {
            self.add(recipe)
        } else if name.is_file() {
            self.add_file(name)
        } else {
            let names = Size::ALL.map(Size::name).into_iter().chain(recipe_names()).join(", ");
            bail!("there is no pipeline {}: give a TOML file, or one of {names}", name.display())
        }
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let mut layer: Table =
            read_text(path)?.parse().with_context(|| format!("{} is not valid TOML", path.display()))?;
        paths::resolve_relative(&mut layer, &path.with_file_name(""));
        self.add(layer).with_context(|| format!("in {}", path.display()))
    }

    /// Like [`Self::add`], but also accepts quoted dotted keys such as "media.frames".
    pub fn add_dotted(&mut self, mut table: Table) -> Result<()> {
        self.add(table.remove_entry("size").into_iter().collect())?;
        for (key, value) in leaves(&table) {
            self.set(&key, value);
        }
        Ok(())
    }

    /// A layer's `size` is applied before the rest of it, and its `[at.SIZE]` after.
    pub fn add(&mut self, mut layer: Table) -> Result<()> {
        if let Some(size) = layer.remove("size") {
            let named = size.as_str().and_then(Size::named);
            let named = named.with_context(|| format!("size is {size}, and must be paper, base or cpu"))?;
            self.stack.push(Layer::Size(named));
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
        let key = key.trim();
        let text = text.trim();
        if key == "size" {
            return self.add(Table::from_iter([(key.into(), text.trim_matches('"').into())]));
        }
        match text.parse::<Value>() {
            Ok(value) if value.is_str() || !(is_string_setting(key) || value.is_datetime()) => self.set(key, value),
            _ => self.set(key, text),
        }
        Ok(())
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let mut value = value.into();
        paths::make_absolute(key, &mut value);
        let mut table = Table::new();
        set(&mut table, key, value);
        self.stack.push(Layer::Settings { table, at: Table::new() });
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

    /// Merges all layers, without the defaults.
    pub fn chosen(&self) -> Table {
        // This is the size in force so far. A later layer that names a size applies its `[at.SIZE]` tables then.
        let mut size = if self.names_a_size() { Size::Paper } else { self.default_size };
        let mut chosen = Table::new();
        let mut all_at = Table::new();
        for layer in self.base.iter().chain(&self.stack) {
            match layer {
                Layer::Size(named) => {
                    size = *named;
                    merge(&mut chosen, size_overrides(size, &all_at));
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

    /// Merges all layers over the defaults.
    pub fn whole(&self) -> Table {
        let mut whole = defaults(self.size()).clone();
        merge(&mut whole, self.chosen());
        whole
    }

    pub fn resolve(&self) -> Result<Settings> {
        Settings::of(self.whole())
    }
}

/// Whether the setting is a string, so that a value such as 555 must not be parsed as a number.
fn is_string_setting(key: &str) -> bool {
    let mut assigned = Table::new();
    set(&mut assigned, key, "");
    let keys: Vec<String> = leaves(&expanded(assigned)).into_iter().map(|(key, _)| key).collect();
    leaves(defaults(Size::Paper)).iter().any(|(known, value)| value.is_str() && keys.contains(known))
}

/// Returns the value at `size` of every setting in which sizes differ, so that nothing of an earlier size remains.
fn size_overrides(size: Size, at: &Table) -> Table {
    let paper: HashMap<String, Value> = leaves(defaults(Size::Paper)).into_iter().collect();
    let all = Size::ALL.into_iter().flat_map(|size| leaves(defaults(size)));
    let mut sized: HashSet<String> =
        all.filter(|(key, value)| paper.get(key) != Some(value)).map(|(key, _)| key).collect();
    // A size's Slurm settings are only defaults, so they never override the user's.
    sized.retain(|key| !key.starts_with("slurm."));
    sized.extend(Size::ALL.into_iter().flat_map(|size| leaves(&layer_at(at, size))).map(|(key, _)| key));
    let mut whole = only(defaults(size), |key| sized.contains(key));
    merge(&mut whole, layer_at(at, size));
    whole
}

fn layer_at(at: &Table, size: Size) -> Table {
    expanded(at.get(size.name()).and_then(Value::as_table).cloned().unwrap_or_default())
}
