use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use hvo_core::console::scores::percent;
use hvo_core::ordering::{Abstention, Proportion};
use hvo_core::procedure::Procedure;
use hvo_media::workers;
use hvo_run::infer::Finding;
use itertools::{Itertools, izip};
use serde::Serialize;
use serde_json::json;

use super::choice::ModelFlag;
use super::own_steps::{StepInputs, cannot_tell, ensure_some_answer, label};
use crate::cli::context::{Context, DeviceFlag, OrderAlarm};

/// Say whether steps look out of order as they are given, and which is the suspect
#[derive(clap::Args)]
#[command(
    override_usage = "hvo check [OPTIONS] [RUN] <INPUT>...",
    after_help = "Examples:
  hvo check steps.txt
  hvo check clips/
  hvo check joint --strict docs/*.md

The threshold was set on a validation split, so that 1 right order in 20 raises an alarm.
`hvo eval RUN --check` says how many faults it finds."
)]
pub struct Args {
    #[command(flatten)]
    inputs: StepInputs,
    #[command(flatten)]
    model: ModelFlag,
    /// Exit with status 3 if there is an alarm
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    threshold: ThresholdFlag,
    #[command(flatten)]
    device: DeviceFlag,
}

#[derive(clap::Args)]
pub struct ThresholdFlag {
    /// The evidence above which an order raises an alarm [default: the run's own]
    #[arg(long, value_name = "E", value_parser = threshold)]
    pub threshold: Option<f64>,
}

fn threshold(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|evidence| (0.0..=f64::MAX).contains(evidence)).ok_or("expected a number from 0 up")
}

#[derive(Serialize)]
struct CheckResult<'a> {
    id: &'a str,
    /// This is the input that holds the procedure.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<Cow<'a, str>>,
    /// The suspect's line in that file, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    /// `None` if the model cannot tell.
    out_of_order: Option<bool>,
    suspect: Option<usize>,
    /// A violated dependency: a step that must come first, and a step that is given before it.
    broken: Option<[usize; 2]>,
    evidence: f64,
    threshold: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cannot_tell: Option<Abstention>,
}

impl Args {
    pub fn run(mut self, mut context: Context) -> Result<()> {
        let run = self.model.take_run(&mut self.inputs.paths, &context)?;
        let (paths, procedures): (Vec<_>, Vec<_>) = self.inputs.read_by_file()?.into_iter().unzip();
        if procedures.is_empty() {
            return context.out.result(&json!({"procedures": []}), || "There is no list to check.".into());
        }
        let orderers = self.model.open(run, &procedures, &mut context, self.device.choice, NonZeroUsize::MIN)?;
        let alarms: Vec<_> = orderers.0.iter().map(|one| one.alarm(self.threshold.threshold)).collect::<Result<_>>()?;
        let findings = orderers.check(&procedures, &alarms, workers(None))?;
        ensure_some_answer(&procedures, findings.iter().map(|finding| finding.abstention))?;
        let results = izip!(paths, &procedures, findings).map(CheckResult::of).collect_vec();

        let power = |Proportion { value, interval }| {
            format!(
                "On validation, this check finds {}% of the steps moved 3 places or more.\n",
                percent(value, interval)
            )
        };
        // An average of models has not been measured.
        let moved = if let [only] = alarms[..] { only.moved } else { None };
        let threshold = results.iter().map(|one| one.threshold).all_equal_value().unwrap_or(alarms[0].threshold);
        let has_several_inputs = self.inputs.paths.len() > 1;
        let describe =
            |(result, procedure): (&CheckResult, _)| result.location(has_several_inputs) + &result.describe(procedure);
        let text = || results.iter().zip(&procedures).map(describe).chain(moved.map(power)).collect();
        context.out.result(&json!({"procedures": results, "threshold": threshold, "moved": moved}), text)?;
        ensure!(!(self.strict && results.iter().any(|result| result.out_of_order == Some(true))), OrderAlarm);
        Ok(())
    }
}

impl<'a> CheckResult<'a> {
    fn of((path, procedure, finding): (Option<&'a Path>, &'a Procedure, Finding)) -> Self {
        let Finding { suspect, threshold, abstention, broken } = finding;
        let place = broken.map(|_| suspect.place);
        Self {
            id: &procedure.id,
            path: path.map(Path::to_string_lossy),
            line: place.and_then(|place| procedure.steps[place].line),
            out_of_order: abstention.is_none().then_some(broken.is_some()),
            suspect: place,
            broken,
            evidence: suspect.evidence,
            threshold,
            cannot_tell: abstention,
        }
    }

    /// An alarm starts as a compiler's warning does, which editors and CI systems turn into a link.
    fn location(&self, has_several_inputs: bool) -> String {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => format!("{path}:{line}: warning: "),
            (Some(path), None) if has_several_inputs => format!("{path}: "),
            _ => String::new(),
        }
    }

    fn describe(&self, procedure: &Procedure) -> String {
        let name = procedure.name();
        let weighed = format!("evidence {:.2}, threshold {:.2}", self.evidence, self.threshold);
        let quoted = |place: usize| format!("{:?} (step {})", label(&procedure.steps[place]), place + 1);
        match self.suspect.zip(self.broken) {
            None if let Some(reason) = self.cannot_tell => cannot_tell(procedure, reason) + "\n",
            None if self.evidence > self.threshold => {
                format!("{name}: no alarm, since its order is unusual but breaks no dependency ({weighed})\n")
            }
            None => format!("{name}: no alarm ({weighed})\n"),
            Some((suspect, [needed, early])) => format!(
                "{name}: looks out of order ({weighed})\n  The suspect is step {}: {}\n  {} comes before {}, and should follow it.\n",
                suspect + 1,
                label(&procedure.steps[suspect]),
                quoted(early),
                quoted(needed)
            ),
        }
    }
}
