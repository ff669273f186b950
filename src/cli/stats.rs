use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use hvo_core::console::note;
use hvo_core::console::scores::subset_table;
use hvo_core::procedure::Split;
use hvo_core::workspace::names_in;
use hvo_data::dataset::{Dataset, Location, MANIFEST, Overview, Rejections};
use hvo_source::{name_of, read_text};
use serde_json::{Value, json};

use super::context::{Context, DeviceFlag};
use super::{Program, with_models};
use crate::audit::audit;

/// Show the statistics of each built dataset, and what was rejected
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo stats --rejected
  hvo stats --shortcuts
  hvo stats --json > stats.json
  hvo stats --check stats.json")]
pub struct Args {
    /// Only this dataset, by name, path or URL
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// List each rejected procedure, and why
    #[arg(long)]
    rejected: bool,
    /// Show how far shallow cues, such as matching the edges of clips, order the validation split, beside the best run
    #[arg(long)]
    shortcuts: bool,
    /// Fail, and show the difference, unless the figures are those in this output of `hvo stats --json`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rejected", "shortcuts"])]
    check: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlag,
}

impl Args {
    pub fn run<P: Program>(self, context: Context) -> Result<()> {
        let all = &context.workspace.datasets;
        let named = self.dataset.clone().map(|one| vec![one]);
        let wanted = named.unwrap_or_else(|| names_in(all, MANIFEST).iter().map(PathBuf::from).collect());
        ensure!(!wanted.is_empty(), "there is no dataset in {}: run `hvo build` first", all.display());
        if self.shortcuts {
            return with_models::<P>(|| self.show_with_shortcuts(&context, &wanted));
        }
        context.out.show(&self.overview(&context, &wanted)?)
    }

    fn show_with_shortcuts(&self, context: &Context, wanted: &[PathBuf]) -> Result<()> {
        let overview = self.overview(context, wanted)?;
        let mut result = serde_json::to_value(&overview)?;
        let mut text = overview.to_string();
        let options = context.settings.inference_options(self.device.choice);
        for wanted in wanted {
            let name = name_of(wanted);
            let dataset = Dataset::find(&context.workspace, wanted)?;
            let audit = audit(&context.workspace, &dataset, Split::Validation, options)?;
            result["datasets"][&name]["shortcuts"] = json!(audit.shortcuts);
            result["datasets"][&name]["best_run"] = json!(audit.best_run);
            result["datasets"][&name]["conclusion"] = json!(audit.conclusion);
            let table = subset_table(audit.rows());
            text += &format!("\nShortcuts on the validation split of {name}:\n\n{table}\n{}\n", audit.conclusion);
        }
        context.out.result(&result, || text)
    }

    fn overview(&self, context: &Context, wanted: &[PathBuf]) -> Result<Overview> {
        let mut overview = Overview::default();
        for wanted in wanted {
            let place = Location::find(&context.workspace, wanted)?;
            let rejections = self.rejected.then(|| Rejections::of(&Dataset::at(place.clone())?)).transpose()?;
            // A copied or renamed dataset goes by its folder's name.
            overview.add(&name_of(wanted), &place.manifest()?, rejections);
        }
        if let Some(file) = &self.check {
            check(&serde_json::to_value(&overview)?, file)?;
            note!("The statistics match {}.", file.display());
        }
        Ok(overview)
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
