//! What is compiled in: the defaults at each size, and the recipes of pipelines/.

use std::sync::LazyLock;

use hvo_core::settings::Size;
use hvo_core::settings::table::merge;
use hvo_model::methods::Entry;
use include_dir::{Dir, include_dir};
use toml::{Table, Value};

/// What `hvo init` writes, with the word SIZE to be replaced.
pub const TEMPLATE: &str = include_str!("workspace.toml");

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pipelines");

fn parse(text: &str) -> Table {
    text.parse().expect("what is built in is tested")
}

/// Every setting that has a default, the methods' too.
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

/// Each combines with any size.
pub fn recipe_names() -> impl Iterator<Item = &'static str> {
    RECIPES.files().filter_map(|file| file.path().file_stem()?.to_str())
}

pub fn recipe(name: &str) -> Option<Table> {
    RECIPES.get_file(format!("{name}.toml"))?.contents_utf8().map(parse)
}
