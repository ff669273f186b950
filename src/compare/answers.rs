//! Another program's answers to an exported benchmark.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_model::ordering::{Order, Outcome};
use serde::Deserialize;

use crate::console::count;
use crate::dataset::{Dataset, IndexEntry};
use crate::export::opaque_ids;
use crate::procedure::Split;
use crate::source::{Loose, for_each_line, open_text, parse_json};
use crate::workspace::digest::Digest;

#[derive(Deserialize)]
#[serde(expecting = "an object with `id`, `fingerprint` and `order`")]
struct Line {
    id: String,
    fingerprint: String,
    order: Vec<Loose>,
}

/// Data frames write 2 as 2.0, or as text.
fn order_of(written: &[Loose]) -> Option<Order> {
    let position = |text: &Loose| text.0.strip_suffix(".0").unwrap_or(&text.0).parse().ok();
    Order::new(written.iter().map(position).collect::<Option<_>>()?)
}

pub struct Answers {
    pub label: String,
    pub(super) path: PathBuf,
    pub(super) fingerprint: Digest,
    /// By opaque id, each with its line.
    orders: HashMap<String, (usize, Order)>,
}

impl Answers {
    pub fn read(label: &str, path: &Path) -> Result<Self> {
        let mut orders = HashMap::new();
        let mut first = None;
        let read = for_each_line(open_text(path)?, |number, line| {
            ensure!(
                !line.as_ref().is_ok_and(|line| line.starts_with('[')),
                "it must have an object on each line, and no list around them"
            );
            let Line { id, fingerprint, order } =
                line.and_then(parse_json).with_context(|| format!("line {number}"))?;
            let order = order_of(&order)
                .with_context(|| format!("line {number}: the order must hold each position once, counted from 0"))?;
            let fingerprint: Digest = fingerprint.parse().ok().with_context(|| {
                format!("line {number}: the fingerprint must be all 64 characters of the benchmark's")
            })?;
            ensure!(
                *first.get_or_insert(fingerprint) == fingerprint,
                "line {number} has another fingerprint than the first"
            );
            ensure!(orders.insert(id.clone(), (number, order)).is_none(), "line {number} answers {id:?} a second time");
            Ok(())
        });
        read.with_context(|| format!("in {}", path.display()))?;
        let fingerprint = first.with_context(|| format!("{} has no answer", path.display()))?;
        Ok(Self { label: label.to_owned(), path: path.to_owned(), fingerprint, orders })
    }

    /// Every procedure of the split must be answered, since a score over a chosen part would flatter. Answers for the
    /// other splits are passed over. Each outcome comes with its procedure's key.
    pub(super) fn outcomes(&self, dataset: &Dataset, split: Split) -> Result<Vec<(String, Outcome)>> {
        let entries: HashMap<String, _> = opaque_ids(dataset).collect();
        let unknown = self.orders.iter().filter(|(id, _)| !entries.contains_key(*id));
        if let Some((id, (line, _))) = unknown.min_by_key(|(_, (line, _))| line) {
            anyhow::bail!("line {line}: the benchmark has no procedure {id:?}");
        }
        let mut asked: Vec<_> = entries.iter().filter(|(_, entry)| entry.record.split == Some(split)).collect();
        ensure!(!asked.is_empty(), "the dataset {} has no procedure in its {split} split", dataset.manifest.name);
        asked.sort_by_key(|(id, _)| *id);
        let lacking = asked.iter().filter(|(id, _)| !self.orders.contains_key(*id)).count();
        let outcome = |(id, entry): &(&String, &&IndexEntry)| {
            let (line, order) = self.orders.get(*id).with_context(|| {
                format!("it lacks {lacking} of the {} procedures of the {split} split, such as {id}. --on names another split", asked.len())
            })?;
            let given = order.positions().len();
            let steps = entry.samples.len();
            ensure!(
                given == steps,
                "line {line}: the order has {}, and the procedure has {steps}",
                count(given, "step")
            );
            Ok((entry.key().to_owned(), entry.outcome(order.clone().into())))
        };
        asked.iter().map(outcome).collect()
    }
}
