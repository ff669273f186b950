//! The papers' own figures. They are of other test sets, and are never tested against a row.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use hvo_core::ordering::{Figure, Figures, Measure, Subset};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::departures::Sizes;
use super::grid::{Column, asked_for};
use crate::settings::TableSettings;

#[derive(Deserialize)]
struct PublishedTable {
    source: String,
    test_set: String,
    sizes: Sizes,
    caveat: Option<String>,
    columns: Vec<(Subset, Measure)>,
    /// Whether all but tau are percentages.
    percent: bool,
    rows: Vec<(String, Vec<f64>)>,
}

#[derive(Serialize)]
pub struct Published {
    pub(super) source: String,
    pub(super) test_set: String,
    pub(super) sizes: Sizes,
    /// What is unsure about its figures.
    pub(super) caveat: Option<String>,
    pub(super) rows: Vec<PublishedRow>,
}

#[derive(Serialize)]
pub(super) struct PublishedRow {
    pub label: String,
    pub scores: Figures,
}

impl Published {
    /// Returns the published figures that a table asks for. They must cover at least one of its columns.
    pub fn beside(table: &TableSettings) -> Result<Option<Self>> {
        let Some(name) = &table.published else { return Ok(None) };
        let published = Self::named(name)?;
        let has = |(subset, measure): &Column| {
            published.rows[0].scores.get(subset).is_some_and(|own| own.contains_key(measure))
        };
        let remedy = if published.rows[0].scores.contains_key(&Subset::AdjacentPairs) { "pairs" } else { "orders" };
        ensure!(asked_for(table).iter().any(has), "{name} has none of this table's columns; use --columns {remedy}");
        Ok(Some(published))
    }

    fn named(name: &str) -> Result<Self> {
        let mut tables: BTreeMap<String, PublishedTable> = toml::from_str(include_str!("published.toml"))?;
        let PublishedTable { source, test_set, sizes, caveat, columns, percent, rows } =
            tables.remove(name).with_context(|| {
                format!("there is no published table {name}; there are {}", tables.into_keys().join(", "))
            })?;
        let row = |(label, values): (String, Vec<f64>)| {
            let mut scores = Figures::new();
            for (&(subset, measure), value) in columns.iter().zip(values) {
                // Rounding makes 62.68% exactly 0.6268, and not a neighbouring float.
                let mean = if percent && measure != Measure::Tau { (value * 100.0).round() / 1e4 } else { value };
                scores.entry(subset).or_default().insert(measure, Figure { mean, spread: None, interval: None });
            }
            PublishedRow { label, scores }
        };
        Ok(Self { source, test_set, sizes, caveat, rows: rows.into_iter().map(row).collect() })
    }
}
