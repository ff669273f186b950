//! Several datasets' statistics, as JSON and as text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use hvo_model::settings::DatasetKind;
use itertools::Itertools;
use serde::Serialize;

use super::stats::Stats;
use super::{Manifest, RejectedEntry};
use crate::console::table;

#[derive(Default, Serialize)]
pub struct Overview {
    datasets: BTreeMap<String, Entry>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    stats: Stats,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejections: Option<Vec<RejectedEntry>>,
}

impl Overview {
    /// With `rejections`, each of them is listed.
    pub fn add(&mut self, name: &str, manifest: &Manifest, rejections: Option<Vec<RejectedEntry>>) {
        self.datasets.insert(name.into(), Entry { stats: manifest.stats.clone(), rejections });
    }

    /// Sequences come before pairs.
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
                format!(
                    "{name}: {} for every step, fingerprint {}\n\n{rows}\n",
                    stats.contents,
                    stats.fingerprint.short()
                )
            }
        };
        let (considered, stages) = stats.funnel();
        let head = [["Procedures", "Rejected", "Left"], ["considered", "", &considered.to_string()]]
            .map(|row| row.map(String::from));
        let stages =
            stages.map(|(reason, rejected, left)| [reason.to_string(), rejected.to_string(), left.to_string()]);
        let funnel = head.into_iter().chain(stages);
        text += &if stats.rejected.is_empty() { "  Nothing was rejected.\n".into() } else { table(1, funnel) };
        if let Some(entries) = self.rejections.as_ref().filter(|entries| !entries.is_empty()) {
            let line = |entry: &RejectedEntry| {
                format!("  {}/{}: {}: {}\n", entry.collection, entry.id, entry.rejection.reason, entry.rejection.detail)
            };
            text += &format!("\n{}", entries.iter().map(line).collect::<String>());
        }
        text
    }
}
