use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use hvo_core::console::note;
use hvo_core::console::scores::{detection_table, notes_on_seen, subset_table};
use hvo_core::ordering::{Agreement, Combination, Detection, Scores, SubsetScores};
use hvo_core::procedure::Split;
use hvo_core::workspace::output::{InputFiles, OutputFile};
use hvo_data::dataset::Dataset;
use hvo_media::workers;
use hvo_model::train::Truncations;
use hvo_run::graph::GraphScores;
use hvo_run::infer::{Ensemble, Members, ScoredProcedure, score_folds};
use hvo_run::settings::RowSettings;
use hvo_source::{ReadOptions, predictions};
use itertools::Itertools;
use serde::Serialize;

use super::check::ThresholdFlag;
use super::train::show_folds;
use crate::cli::context::{Context, DeviceFlag, UsageError};
use crate::cli::score::ScoreReport;

/// Score a run on a dataset, or on a file of procedures in true order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo eval vota
  hvo eval pairwise --input mine.jsonl
  hvo eval text --with images")]
pub struct Args {
    /// The name or path of a run, or of a cross-validation
    run: PathBuf,
    #[command(flatten)]
    others: EnsembleFlags,
    #[command(flatten)]
    device: DeviceFlag,
    /// A dataset's name, path or URL [default: the run's own]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// The split to score [default: test]
    #[arg(long, value_name = "SPLIT")]
    on: Option<Split>,
    /// Score the records of this file: all of them, or with --on those given that split
    #[arg(long, value_name = "FILE", conflicts_with = "dataset")]
    input: Option<PathBuf>,
    /// Also write each procedure's predicted and true order, as `hvo score` reads them
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    /// Also say how many swapped and moved steps `hvo check` finds
    #[arg(long, conflicts_with = "with")]
    check: bool,
    /// Also score the graphs of `hvo graph` against the records' `before`
    #[arg(long, conflicts_with = "with")]
    graph: bool,
    #[command(flatten)]
    threshold: ThresholdFlag,
}

// The other members of an ensemble, for `eval` and `order`.
#[derive(clap::Args)]
pub struct EnsembleFlags {
    /// Another run, to form an ensemble with
    #[arg(long, value_name = "RUN")]
    pub with: Vec<PathBuf>,
    /// How an ensemble decides
    #[arg(long, value_name = "HOW", default_value = "most-probable", requires = "with")]
    combine: Combine,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Combine {
    /// The most probable of the runs' best orders
    MostProbable,
    /// The best order under the mean of their pair probabilities
    Average,
}

impl EnsembleFlags {
    pub fn combination(&self) -> Combination {
        match self.combine {
            Combine::MostProbable => Combination::MostProbable,
            Combine::Average => Combination::Average,
        }
    }
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    scores: ScoreReport<'a>,
    seen_in_training: usize,
    seen_left_out: usize,
    cut: Truncations,
    #[serde(skip_serializing_if = "Option::is_none")]
    ensemble: Option<EnsembleReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Detection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<GraphScores>,
}

#[derive(Serialize)]
struct EnsembleReport {
    combination: Combination,
    members: Vec<Member>,
    right_in: Agreement,
}

#[derive(Serialize)]
struct Member {
    run: String,
    all: SubsetScores,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let output = |file: &PathBuf| OutputFile::new(file, InputFiles::from_iter(&self.input));
        let output = self.predictions.as_ref().map(output).transpose().map_err(UsageError)?;
        let options = context.settings.inference_options(self.device.choice);
        if let Some(folds) = score_folds(&context.workspace, &self.run, options)? {
            let has_other_input = self.dataset.is_some() || self.input.is_some() || self.on.is_some();
            ensure!(
                !(has_other_input || self.check || self.graph) && self.others.with.is_empty(),
                UsageError(anyhow!("a cross-validation is scored on its own folds. For these flags, name one fold"))
            );
            write_predictions(output, folds.iter().flat_map(|fold| &fold.answers))?;
            return show_folds(&context, &self.run.to_string_lossy(), &folds);
        }
        let combine = self.others.combination();
        let team = RowSettings { with: self.others.with, combine, ..RowSettings::of(self.run) };
        let ensemble = Ensemble::open(&context.workspace, &team, options)?;
        let alarm = self.check.then(|| ensemble.first().orderer.alarm(self.threshold.threshold)).transpose()?;
        self.graph.then(|| ensemble.first().orderer.learned_dependencies()).transpose()?;
        let split = self.on.unwrap_or(Split::Test);
        let ((evaluation, members), title) = if let Some(file) = &self.input {
            let options = ReadOptions::default();
            let mut procedures = hvo_source::read_whole(file, &options)?;
            procedures.retain(|procedure| self.on.is_none() || procedure.split == self.on);
            (ensemble.evaluate(|run| run.evaluate_procedures(&procedures, workers(None)))?, file.display().to_string())
        } else {
            let dataset = match &self.dataset {
                Some(wanted) => Dataset::find(&context.workspace, wanted)?,
                None => ensemble.first().own_dataset(&context.workspace)?,
            };
            let title = format!("the {split} split of {}", dataset.manifest.name);
            (ensemble.evaluate(|run| run.evaluate_and_cache(&dataset, split, &context.workspace.cache))?, title)
        };
        write_predictions(output, &evaluation.answers)?;
        let outcomes = evaluation.outcomes();

        let names: Vec<String> = team.runs().map(|run| run.display().to_string()).collect();
        let members = members.map(|Members { outcomes, agreement }| {
            let member =
                |(run, outcomes): (&String, &Vec<_>)| Member { run: run.clone(), all: Scores::of(outcomes).all };
            let members = names.iter().zip(&outcomes).map(member).collect();
            EnsembleReport { combination: combine, members, right_in: agreement }
        });
        let orderer = &ensemble.first().orderer;
        let detect = |alarm| {
            let found = orderer.detection(&evaluation.answers, alarm);
            found.context("--check needs procedures of 4 to 10 steps that have an order, and there is none")
        };
        let graph = || {
            orderer.graph_scores(&evaluation.answers).context("--graph needs records with `before`, and there is none")
        };
        let graph = self.graph.then(graph).transpose()?;
        let check = alarm.map(detect).transpose()?;
        let fingerprint = evaluation.fingerprint;
        let unscored = evaluation.unscored;
        let scores = ScoreReport { fingerprint, scores: &Scores::of(&outcomes), unscored };
        let report = Report {
            scores,
            seen_in_training: evaluation.seen_in_training(),
            seen_left_out: evaluation.seen_left_out.len(),
            cut: evaluation.cuts,
            ensemble: members,
            check,
            graph,
        };
        notes_on_seen(report.seen_left_out, report.seen_in_training).for_each(|line| note!("{line}"));
        let marked = names.iter().zip(ensemble.definitions()).map(|(name, run)| run.marked(name)).join(" with ");
        context.out.result(&report, || {
            report.scores.describe(&format!("{marked} on {title}"))
                + &report.ensemble.as_ref().map(EnsembleReport::describe).unwrap_or_default()
                + &report.check.as_ref().map(detection_table).unwrap_or_default()
                + &report.graph.as_ref().map(GraphScores::to_string).unwrap_or_default()
        })
    }
}

fn write_predictions<'a>(
    file: Option<OutputFile>,
    answers: impl IntoIterator<Item = &'a ScoredProcedure>,
) -> Result<()> {
    let line = |ScoredProcedure { id, group, outcome, .. }: &ScoredProcedure| predictions::line(id, group, outcome);
    file.map_or(Ok(()), |file| file.write(answers.into_iter().map(line).collect::<String>().as_bytes()))
}

impl EnsembleReport {
    fn describe(&self) -> String {
        let Agreement { all, only, none } = &self.right_in;
        let alone = self.members.iter().zip(only).map(|(member, only)| format!("{only} in {} only, ", member.run));
        let (every, no) = if self.members.len() == 2 { ("both", "neither") } else { ("all", "none") };
        format!(
            "\nEach by itself:\n{}\nWholly right: {all} in {every}, {}{none} in {no}.\n",
            subset_table(self.members.iter().map(|member| (&*member.run, &member.all))),
            alone.collect::<String>()
        )
    }
}
