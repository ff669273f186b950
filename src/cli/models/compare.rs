use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow};
use hvo_core::procedure::Split;
use hvo_run::compare::{Evaluator, Format, PredictionFile, Published, RowSpec, Table};
use hvo_run::settings::{Averaging, Columns, Criterion, TableSettings};

use crate::cli::context::{Context, DeviceFlag, UsageError};

/// Put runs, and other programs' predictions, side by side in one of the papers' tables
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo compare vota berson word-counts
  hvo compare vota vota-2 vota-3 --columns lengths --published vota-table-2 --format latex
  hvo compare vota --predictions mine=answers.jsonl

Runs that differ only in their seed share a row, under the first one's name.")]
pub struct Args {
    /// Names or paths
    #[arg(value_name = "RUN", required_unless_present_any = ["predictions", "table"])]
    runs: Vec<PathBuf>,
    /// A row from answers to `hvo export --format benchmark`
    #[arg(long, value_name = "NAME=FILE", value_parser = named_file)]
    predictions: Vec<(String, PathBuf)>,
    /// Start from the pipeline's [table.NAME]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// CSV and JSON give fractions, and both kinds of Acc
    #[arg(long, default_value = "text")]
    format: Format,
    /// [default: orders]
    #[arg(long)]
    columns: Option<Columns>,
    /// How Acc is averaged [default: per-procedure]
    #[arg(long, value_name = "HOW")]
    acc: Option<Averaging>,
    /// The metric that picks the best row and tests the others [default: tau, or for pairs their accuracy]
    #[arg(long, value_name = "MEASURE")]
    by: Option<Criterion>,
    /// The split to score [default: test, or that of the pipeline's table]
    #[arg(long, value_name = "SPLIT")]
    on: Option<Split>,
    /// A dataset's name or path [default: each run's own]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// Where the rows' test sets differ, score the procedures that all of them have
    #[arg(long)]
    intersection: bool,
    /// Also show a paper's figures: vota-table-2, -3 or -4, or pairwise-table-2 or -3. They come from another test
    /// set, and enter no significance test
    #[arg(long, value_name = "TABLE")]
    published: Option<String>,
    #[command(flatten)]
    device: DeviceFlag,
}

fn named_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, file)| !name.trim().is_empty() && !file.is_empty());
    parts.map(|(name, file)| (name.into(), file.into())).ok_or("give a name for the row, then =, then the file")
}

impl Args {
    fn settings(&self, context: &Context) -> Result<TableSettings> {
        let tables = &context.settings.tables;
        let named = |name: &String| {
            tables.get(name).cloned().with_context(|| match tables.keys().cloned().collect::<Vec<_>>() {
                names if names.is_empty() => anyhow!("there is no [table.{name}]: name its recipe with --pipeline"),
                names => anyhow!("there is no [table.{name}]; there are {}", names.join(", ")),
            })
        };
        let table = self.table.as_ref().map(named).transpose()?;
        let table = table.map(|table| table.or_on(context.settings.score_on)).unwrap_or_default();
        let table = TableSettings {
            columns: self.columns.unwrap_or(table.columns),
            acc: self.acc.unwrap_or(table.acc),
            by: self.by.or(table.by),
            on: self.on.or(table.on),
            dataset: self.dataset.clone().or(table.dataset),
            intersection: self.intersection || table.intersection,
            published: self.published.clone().or(table.published),
            ..table
        };
        Published::beside(&table).map(|_| table)
    }

    pub fn run(self, context: Context) -> Result<()> {
        let settings = self.settings(&context).map_err(UsageError)?;
        let workspace = &context.workspace;
        let mut entrants: Vec<_> = settings.rows.iter().map(|row| RowSpec::of_row(row, &context.settings)).collect();
        entrants.extend(RowSpec::of_runs(workspace, &self.runs)?);
        let answers: Vec<_> =
            self.predictions.iter().map(|(name, file)| PredictionFile::read(name, file)).collect::<Result<_>>()?;
        let table = Table::of(
            &Evaluator { workspace, options: context.settings.inference_options(self.device.choice) },
            &settings,
            &entrants,
            &answers,
        )?;
        let rendered = table.render(&settings, self.format)?;
        context.out.result(&table, || rendered)
    }
}
