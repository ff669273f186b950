//! The files of pipelines/ that are compiled in.

use toml::Table;

macro_rules! named {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../pipelines/", $name, ".toml")))),*] };
}

/// In the order of [`super::Size`].
pub const SIZES: &[(&str, &str)] = named!["paper", "base", "cpu"];
/// Each combines with any size.
pub const RECIPES: &[(&str, &str)] = named![
    "released",
    "vota-table-2",
    "vota-table-3",
    "vota-table-4",
    "vota-figure-5",
    "pairwise-table-2",
    "pairwise-table-3",
    "best"
];

pub fn parse(text: &str) -> Table {
    text.parse().expect("the built-in pipelines are tested")
}
