//! Another program's predictions for an exported benchmark.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::console::count;
use hvo_core::ordering::{Order, Outcome};
use hvo_core::procedure::Split;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Dataset, IndexEntry};
use hvo_data::export::opaque_ids;
use hvo_source::predictions::{for_each_record, ids_in};

const ORDER: &str = "order predicted prediction pred";

pub struct PredictionFile {
    pub label: String,
    pub(super) path: PathBuf,
    pub(super) fingerprint: Digest,
    /// Maps each opaque id to its location in the file and its order.
    orders: HashMap<String, (String, Order)>,
}

impl PredictionFile {
    pub fn read(label: &str, path: &Path) -> Result<Self> {
        let mut orders = HashMap::new();
        let mut first = None;
        let read = for_each_record(path, ORDER, |fields| {
            let id = fields.text("id")?;
            let positions =
                ids_in(fields.get(ORDER)?)?.iter().map(|position| position.parse().ok()).collect::<Option<_>>();
            let order =
                positions.and_then(Order::new).context("the order must hold each position once, counted from 0")?;
            let fingerprint: Digest = fields
                .text("fingerprint")?
                .parse()
                .ok()
                .context("the fingerprint must be all 64 characters of the benchmark's")?;
            ensure!(*first.get_or_insert(fingerprint) == fingerprint, "it has another fingerprint than the first");
            ensure!(orders.insert(id.clone(), (fields.location, order)).is_none(), "it answers {id:?} a second time");
            Ok(())
        });
        read.with_context(|| format!("in {}", path.display()))?;
        let fingerprint = first.with_context(|| format!("{} has no answer", path.display()))?;
        Ok(Self { label: label.to_owned(), path: path.to_owned(), fingerprint, orders })
    }

    /// Returns each procedure's key and outcome. The whole split must be answered, since a chosen subset could inflate
    /// the score. Predictions for other splits are ignored.
    pub(super) fn outcomes(&self, dataset: &Dataset, split: Split) -> Result<Vec<(String, Outcome)>> {
        let entries: HashMap<String, _> = opaque_ids(dataset).collect();
        let unknown = self.orders.iter().filter(|(id, _)| !entries.contains_key(*id));
        if let Some((id, (line, _))) = unknown.min_by_key(|(_, (line, _))| (line.len(), line)) {
            anyhow::bail!("{line}: the benchmark has no procedure {id:?}");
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
            ensure!(given == steps, "{line}: the order has {}, and the procedure has {steps}", count(given, "step"));
            Ok((entry.key().to_owned(), entry.outcome(order.clone().into())))
        };
        asked.iter().map(outcome).collect()
    }
}
