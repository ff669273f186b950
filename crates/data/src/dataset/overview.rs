//! Several datasets' statistics, as JSON and as text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use hvo_core::console::table;
use hvo_core::settings::DatasetKind;
use itertools::Itertools;
use serde::Serialize;

use super::stats::Stats;
use super::{Dataset, Manifest, RejectedEntry};
use crate::curate::DroppedStep;

#[derive(Default, Serialize)]
pub struct Overview {
    datasets: BTreeMap<String, Entry>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    stats: Stats,
    #[serde(flatten)]
    listed: Option<Rejections>,
}

#[derive(Serialize)]
pub struct Rejections {
    rejections: Vec<RejectedEntry>,
    /// Each dropped step comes with its procedure's id.
    dropped: Vec<(String, DroppedStep)>,
}

impl Rejections {
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let each = dataset
            .entries
            .iter()
            .flat_map(|entry| entry.dropped.iter().map(|step| (entry.record.id.clone(), step.clone())));
        Ok(Self { rejections: dataset.rejected()?, dropped: each.collect() })
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let rejected = self.rejections.iter().map(|RejectedEntry { collection, id, rejection }| {
            format!("  {collection}/{id}: {}: {}\n", rejection.reason, rejection.detail)
        });
        let dropped = self.dropped.iter().map(|(id, DroppedStep { rejection, .. })| {
            format!("  {id}, kept without a step: {}: {}\n", rejection.reason, rejection.detail)
        });
        rejected.chain(dropped)
    }
}

impl Overview {
    pub fn add(&mut self, name: &str, manifest: &Manifest, listed: Option<Rejections>) {
        self.datasets.insert(name.into(), Entry { stats: manifest.stats.clone(), listed });
    }

    /// Lists datasets of sequences before datasets of pairs.
    pub fn each(&self) -> impl Iterator<Item = (&str, &Stats)> {
        self.entries().map(|(name, entry)| (name.as_str(), &entry.stats))
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.datasets.iter().sorted_by_key(|(_, entry)| entry.stats.kind == DatasetKind::Pairs)
    }
}

impl Display for Overview {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.entries().map(|(name, entry)| entry.describe(name)).join("\n"))
    }
}

impl Entry {
    fn describe(&self, name: &str) -> String {
        let stats = &self.stats;
        let mut text = match stats.kept() {
            0 => format!("{name}: empty\n\n"),
            _ => {
                let header = ["", "Train", "Validation", "Test"].map(String::from);
                let rows = table(1, [header].into_iter().chain(stats.table()));
                format!("{name}: {}, fingerprint {}\n\n{rows}\n", stats.describe_contents(), stats.fingerprint.short())
            }
        };
        let (considered, stages) = stats.funnel();
        let head = [["Procedures", "Rejected", "Left"], ["considered", "", &considered.to_string()]]
            .map(|row| row.map(String::from));
        let stages =
            stages.map(|(reason, rejected, left)| [reason.to_string(), rejected.to_string(), left.to_string()]);
        let funnel = head.into_iter().chain(stages);
        if !stats.rejected.is_empty() {
            text += &table(1, funnel);
        } else if stats.dropped_steps.is_empty() {
            text += "  Nothing was rejected.\n";
        }
        if !stats.dropped_steps.is_empty() {
            let dropped = stats.dropped_steps.iter().map(|(reason, steps)| [reason.to_string(), steps.to_string()]);
            let header = ["Steps of kept procedures", "Dropped"].map(String::from);
            text += &format!("\n{}", table(1, [header].into_iter().chain(dropped)));
        }
        if let Some(listed) = &self.listed {
            text += &format!("\n{}", listed.lines().collect::<String>());
        }
        text
    }
}
