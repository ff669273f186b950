use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::context::Context;
use super::output::table;
use crate::console::note;
use crate::curate::DatasetKind;
use crate::dataset::stats::Stats;
use crate::dataset::{Dataset, MANIFEST, Manifest, RejectedEntry};
use crate::release::Comparison;
use crate::source::read_text;
use crate::workspace::names_in;

/// Show both papers' Table 1 for the built datasets, and what was rejected
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo stats --rejected
  hvo stats --json > stats.json
  hvo stats --check stats.json")]
pub struct Args {
    /// Only this dataset, by name or path
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// List each rejected procedure, and why
    #[arg(long)]
    rejected: bool,
    /// Fail, and show the difference, unless the figures are those in this output of `hvo stats --json`
    #[arg(long, value_name = "FILE", conflicts_with = "rejected")]
    check: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    datasets: BTreeMap<&'a str, Entry<'a>>,
    /// After a build from links-only releases.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub releases: BTreeMap<&'a str, Comparison>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    stats: &'a Stats,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejections: Option<Vec<RejectedEntry>>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let all = &context.workspace.datasets;
        let folders = match &self.dataset {
            Some(wanted) => vec![Dataset::locate(&context.workspace, wanted)?],
            None => names_in(all, MANIFEST).iter().map(|name| all.join(name)).collect(),
        };
        ensure!(!folders.is_empty(), "there is no dataset in {}: run `hvo build` first", all.display());
        // A copied or renamed dataset goes by its folder's name.
        let read = |folder: &PathBuf| Ok(Manifest { name: crate::source::name_of(folder), ..Manifest::read(folder)? });
        let manifests: Vec<Manifest> = folders.iter().map(read).collect::<Result<_>>()?;
        let mut report = Report::of(&manifests);
        for (entry, folder) in report.datasets.values_mut().zip(&folders).filter(|_| self.rejected) {
            entry.rejections = Some(RejectedEntry::read_all(folder)?);
        }
        if let Some(file) = &self.check {
            check(&serde_json::to_value(&report)?, file)?;
            note!("The statistics match {}.", file.display());
        }
        context.out.result(&report, || report.describe())
    }
}

fn check(found: &Value, file: &Path) -> Result<()> {
    let not_stats = || format!("{} is not the output of `hvo stats --json`", file.display());
    let expected: Value = serde_json::from_str(&read_text(file)?).with_context(not_stats)?;
    ensure!(expected["datasets"].is_object(), not_stats());
    let mut lines = Vec::new();
    differences(&expected["datasets"], &found["datasets"], "", &mut lines);
    ensure!(lines.is_empty(), "the statistics differ from {}:\n{}", file.display(), lines.join("\n"));
    Ok(())
}

/// A figure that only `found` has is no difference, so that a file stays valid when a release adds one. Datasets and
/// reasons for rejection are not figures: a new one is a difference.
fn differences(expected: &Value, found: &Value, path: &str, lines: &mut Vec<String>) {
    let shown = |value: &Value| match value {
        Value::Null => "none".into(),
        Value::Object(_) => "present".into(),
        value => value.to_string(),
    };
    match (expected, found) {
        (Value::Object(old), Value::Object(new)) => {
            let added =
                new.keys().filter(|key| (path.is_empty() || path.ends_with(".rejected")) && !old.contains_key(*key));
            old.keys()
                .chain(added)
                .for_each(|key| differences(&expected[key], &found[key], &format!("{path}.{key}"), lines));
        }
        _ if expected == found || expected.as_f64().is_some_and(|number| Some(number) == found.as_f64()) => {}
        _ => lines.push(format!(
            "  {}: expected {}, found {}",
            path.trim_start_matches('.'),
            shown(expected),
            shown(found)
        )),
    }
}

impl<'a> Report<'a> {
    pub fn of(manifests: &'a [Manifest]) -> Self {
        Self {
            datasets: manifests
                .iter()
                .map(|manifest| (&*manifest.name, Entry { stats: &manifest.stats, rejections: None }))
                .collect(),
            releases: BTreeMap::new(),
        }
    }

    pub fn describe(&self) -> String {
        let mut entries: Vec<_> = self.datasets.iter().collect();
        entries.sort_by_key(|(_, entry)| entry.stats.kind == DatasetKind::Pairs);
        let releases = self.releases.iter().map(|(name, comparison)| describe_comparison(name, comparison));
        entries.into_iter().map(|(name, entry)| entry.describe(name)).chain(releases).collect::<Vec<_>>().join("\n")
    }
}

fn describe_comparison(name: &str, found: &Comparison) -> String {
    if found.same_fingerprint {
        return format!("{name} has the fingerprint of its release.\n");
    }
    let settings = if found.same_settings { "" } else { "  It was built with other settings.\n" };
    let lists = [("changed", &found.changed), ("gone", &found.gone), ("never had a URL", &found.no_url)];
    let lines = lists
        .into_iter()
        .flat_map(|(what, list)| list.iter().map(move |one| format!("  {what}: {}: {}\n", one.id, one.detail)));
    let totals = lists.map(|(what, list)| format!("{} {what}", list.len())).join(", ");
    format!("{}{name} differs from its release: {totals}.\n{settings}", lines.collect::<String>())
}

impl Entry<'_> {
    fn describe(&self, name: &str) -> String {
        let stats = self.stats;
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
