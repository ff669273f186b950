use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use hvo_core::console::{note, table};
use hvo_core::ordering::{Abstention, Alarm, Prediction};
use hvo_core::procedure::{Procedure, name_without_secrets, without_secrets};
use hvo_media::workers;
use hvo_model::compute::catch_torch_panic;
use hvo_run::infer::{OrderFile, Orderers, order_together};
use hvo_run::run::RunFolder;
use hvo_source::for_each_line;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::choice::ModelFlag;
use super::eval::EnsembleFlags;
use super::own_steps::{StepInputs, cannot_tell, ensure_some_answer, label};
use crate::cli::context::{Context, DeviceFlag, UsageError};
use crate::cli::output::Output;

/// Adjacent steps below this probability are marked, since at least one in four such pairs is reversed.
const MIN_CONFIDENCE: f64 = 0.75;

/// Put your own shuffled steps in order
#[derive(clap::Args)]
#[command(
    override_usage = "hvo order [OPTIONS] [RUN] <INPUT>...",
    after_help = "Examples:
  hvo order steps.txt --title 'How to Make Tea'
  hvo order steps.txt --model http://localhost:8080
  hvo order joint steps.txt --top 3
  hvo order clips/
  hvo order vota clips/ --out sheet.jpg
  hvo order joint shuffled.jsonl --out ordered.jsonl
  hvo order joint - --stream

A folder without numbers is read alphabetically, and a file's name may be its caption."
)]
pub struct Args {
    #[command(flatten)]
    inputs: StepInputs,
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    others: EnsembleFlags,
    /// Show the K best orders, at most 100, each with its probability relative to the best. random and b-tsort give one
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    top: u8,
    /// Write the steps in order: records (.jsonl), a step to a line (.txt), or a contact sheet (.jpg or .png),
    /// which leaves out captions that are not in Latin-1
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep the model loaded, read a record from each line of standard input, and answer each at once on a line of JSON
    #[arg(long, conflicts_with = "out")]
    stream: bool,
    #[command(flatten)]
    device: DeviceFlag,
}

#[derive(Default, Serialize)]
struct Ordered<'a> {
    id: &'a str,
    /// `None` if the model cannot tell.
    order: Option<&'a [usize]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cannot_tell: Option<Abstention>,
    confidence: Vec<f64>,
    /// The positions whose step might as well come after the next.
    unsure: Vec<usize>,
    /// The best orders, starting with `order` itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top: Vec<Candidate<'a>>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    order: &'a [usize],
    /// Its uncalibrated probability divided by the best order's.
    relative: f64,
}

/// What can still be told of a bad record.
#[derive(Deserialize)]
struct Named {
    id: String,
}

impl Args {
    pub fn run(mut self, mut context: Context) -> Result<()> {
        let run = self.model.take_run(&mut self.inputs.paths, &context)?;
        if self.stream {
            return self.answer_each_line(run, context);
        }
        let procedures = self.inputs.read()?;
        let top = usize::from(self.top);
        let target = self
            .out
            .take()
            .map(|file| OrderFile::new(file, &self.inputs.paths, &procedures))
            .transpose()
            .map_err(UsageError)?;
        let members = self.open(run, &procedures, &mut context)?;
        let predictions = order_together(&members, self.others.combination(), &procedures, workers(None))?;
        ensure_some_answer(&procedures, predictions.iter().map(|prediction| prediction.abstention))?;
        let is_calibrated = is_calibrated(&members, &predictions);
        if let Some(target) = target {
            let answered = procedures.iter().zip(&predictions).filter(|(_, found)| found.abstention.is_none());
            target.write(answered.map(|(procedure, found)| (procedure, &found.order)))?;
        }
        let results: Vec<_> =
            procedures.iter().zip(&predictions).map(|(one, best)| Ordered::of(one, best, top)).collect();
        context.out.result(&json!({"procedures": results, "calibrated": is_calibrated}), || {
            results.iter().zip(&procedures).map(|(result, one)| result.describe(one)).join("\n")
        })
    }

    /// The first member is the `run`, or else the methods that need none. The others are those of `--with`.
    fn open(&self, run: Option<RunFolder>, procedures: &[Procedure], context: &mut Context) -> Result<Vec<Orderers>> {
        let orders = NonZeroUsize::try_from(usize::from(self.top))?;
        let mut members = vec![self.model.open(run, procedures, context, self.device.choice, orders)?];
        for other in &self.others.with {
            let run = RunFolder::locate_finished(&context.workspace, other)?;
            members.push(self.model.open(Some(run), procedures, context, self.device.choice, orders)?);
        }
        Ok(members)
    }

    /// Every line that is not blank gets one line in answer, so that a caller never waits in vain.
    fn answer_each_line(&self, run: Option<RunFolder>, mut context: Context) -> Result<()> {
        let reads_stdin = self.inputs.paths == [Path::new("-")];
        ensure!(reads_stdin, UsageError(anyhow!("--stream reads standard input, so give - in place of the steps")));
        let has_run = run.is_some();
        let mut members = self.open(run, &[], &mut context)?;
        let top = NonZeroUsize::try_from(usize::from(self.top))?;
        let out = Output { is_json: true };
        let mut answer = |line: &str| {
            let procedures = [self.inputs.read_record(line)?];
            if !has_run {
                self.model.add_untrained(&mut members[0], &procedures, &mut context, self.device.choice, top)?;
            }
            // One media worker stays between records, and more would each have to start.
            let found = order_together(&members, self.others.combination(), &procedures, 1)?;
            anyhow::Ok(json!(Ordered::of(&procedures[0], &found[0], top.get())))
        };
        for_each_line(std::io::stdin().lock(), |number, line| {
            let id = line
                .as_ref()
                .ok()
                .and_then(|line| serde_json::from_str::<Named>(line).ok())
                .map(|one| name_without_secrets(&one.id));
            let failure = |cause: anyhow::Error| json!({"id": id, "line": number, "error": without_secrets(&format!("{cause:#}"))});
            out.record(&line.and_then(|line| catch_torch_panic(|| answer(line))).unwrap_or_else(failure))
        })
    }
}

/// Prints a note if the probabilities are not calibrated.
fn is_calibrated(members: &[Orderers], predictions: &[Prediction]) -> bool {
    if members.iter().flat_map(|member| &member.0).any(|model| model.calibration_state.calibration.is_none()) {
        let fewest = Alarm::FEWEST_ORDERS;
        note!("These probabilities are not calibrated. `hvo train` does that, given {fewest} validation procedures.");
        return false;
    }
    let is_a_mean = predictions.iter().any(|found| found.order_score.is_some() && found.calibration.is_none());
    if is_a_mean {
        note!("These probabilities come from the mean of several models' scores, and are not calibrated.");
    }
    !is_a_mean
}

impl<'a> Ordered<'a> {
    fn of(procedure: &'a Procedure, best: &'a Prediction, top: usize) -> Self {
        let id = &procedure.id;
        if best.abstention.is_some() {
            return Self { id, cannot_tell: best.abstention, ..Self::default() };
        }
        let others = best.runners_up.iter().map(|other| (&other.order, other.score));
        let candidates = [(&best.order, best.score)].into_iter().chain(others).take(if top > 1 { top } else { 0 });
        let top = candidates
            .map(|(order, score)| Candidate { order: order.positions(), relative: (score - best.score).exp() });
        let confidence = best.confidence();
        let unsure = confidence.iter().positions(|&sure| sure < MIN_CONFIDENCE).collect();
        Self { id, order: Some(best.order.positions()), cannot_tell: None, confidence, unsure, top: top.collect() }
    }

    fn describe(&self, procedure: &Procedure) -> String {
        if let Some(reason) = self.cannot_tell {
            return cannot_tell(procedure, reason) + "\n";
        }
        let line = |(position, &given): (usize, &usize)| {
            let sure = self.confidence.get(position).map(|sure| format!("; {:.0}% before the next", 100.0 * sure));
            let label = label(&procedure.steps[given]);
            let mark = if self.unsure.contains(&position) { "  unsure" } else { "" };
            format!("{:>4}. {label}  (given as {}{}){mark}\n", position + 1, given + 1, sure.unwrap_or_default())
        };
        let lines: String = self.order.into_iter().flatten().enumerate().map(line).collect();
        let mut text = format!("{}\n{lines}", procedure.name());
        if !self.confidence.is_empty() && self.confidence.iter().all(|&sure| sure == 0.5) {
            text += "Nothing shows which way these steps run, so the reverse order is as likely.\n";
        }
        if self.top.len() > 1 {
            let row = |candidate: &Candidate| {
                let given: Vec<String> = candidate.order.iter().map(|given| (given + 1).to_string()).collect();
                [given.join(" "), format!("{:.2}", candidate.relative)]
            };
            let header = ["Best orders, by the given numbers", "Likelihood, beside the best"].map(String::from);
            text += &format!("\n{}", table(1, [header].into_iter().chain(self.top.iter().map(row))));
        }
        text
    }
}
