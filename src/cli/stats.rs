use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use hvo_core::console::note;
use hvo_core::workspace::names_in;
use hvo_data::dataset::{Dataset, Location, MANIFEST, Overview, Rejections};
use hvo_source::{name_of, read_text};
use serde_json::Value;

use super::context::Context;

/// Show the statistics of each built dataset, and what was rejected
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo stats --rejected
  hvo stats --json > stats.json
  hvo stats --check stats.json")]
pub struct Args {
    /// Only this dataset, by name, path or URL
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// List each rejected procedure, and why
    #[arg(long)]
    rejected: bool,
    /// Fail, and show the difference, unless the figures are those in this output of `hvo stats --json`
    #[arg(long, value_name = "FILE", conflicts_with = "rejected")]
    check: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let all = &context.workspace.datasets;
        let wanted =
            self.dataset.map_or_else(|| names_in(all, MANIFEST).iter().map(PathBuf::from).collect(), |one| vec![one]);
        ensure!(!wanted.is_empty(), "there is no dataset in {}: run `hvo build` first", all.display());
        let mut overview = Overview::default();
        for wanted in &wanted {
            let place = Location::find(&context.workspace, wanted)?;
            let rejections = self.rejected.then(|| Rejections::of(&Dataset::at(place.clone())?)).transpose()?;
            // A copied or renamed dataset goes by its folder's name.
            overview.add(&name_of(wanted), &place.manifest()?, rejections);
        }
        if let Some(file) = &self.check {
            check(&serde_json::to_value(&overview)?, file)?;
            note!("The statistics match {}.", file.display());
        }
        context.out.show(&overview)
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

/// A statistic that only `found` has is ignored, so that a file stays valid when a release adds one. A new dataset or a
/// new reason for rejection does count as a difference.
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
