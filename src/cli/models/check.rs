use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use hvo_core::console::scores::percent;
use hvo_core::ordering::{Abstention, Proportion};
use hvo_core::procedure::Procedure;
use hvo_media::workers;
use hvo_run::infer::Finding;
use itertools::Itertools;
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
struct CheckResult {
    id: String,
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
        let procedures = self.inputs.read()?;
        let orderers = self.model.open(run, &procedures, &mut context, self.device.choice, NonZeroUsize::MIN)?;
        let alarms: Vec<_> = orderers.0.iter().map(|one| one.alarm(self.threshold.threshold)).collect::<Result<_>>()?;
        let findings = orderers.check(&procedures, &alarms, workers(None))?;
        ensure_some_answer(&procedures, findings.iter().map(|finding| finding.abstention))?;
        let verdict =
            |(procedure, Finding { suspect, threshold, abstention, broken }): (&Procedure, Finding)| CheckResult {
                id: procedure.id.clone(),
                out_of_order: abstention.is_none().then_some(broken.is_some()),
                suspect: broken.map(|_| suspect.place),
                broken,
                evidence: suspect.evidence,
                threshold,
                cannot_tell: abstention,
            };
        let verdicts: Vec<_> = procedures.iter().zip(findings).map(verdict).collect();
        let describe = |(procedure, verdict): (&Procedure, &CheckResult)| {
            let weighed = format!("evidence {:.2}, threshold {:.2}", verdict.evidence, verdict.threshold);
            let step = |place: usize| format!("step {}: {}", place + 1, label(&procedure.steps[place]));
            let quoted = |place: usize| format!("{:?} (step {})", label(&procedure.steps[place]), place + 1);
            match verdict.suspect.zip(verdict.broken) {
                None if let Some(reason) = verdict.cannot_tell => cannot_tell(procedure, reason) + "\n",
                None if verdict.evidence > verdict.threshold => {
                    format!(
                        "{}: no alarm, since its order is unusual but breaks no dependency ({weighed})\n",
                        procedure.name()
                    )
                }
                None => format!("{}: no alarm ({weighed})\n", procedure.name()),
                Some((suspect, [needed, early])) => format!(
                    "{}: looks out of order ({weighed})\n  The suspect is {}\n  {} comes before {}, and should follow it.\n",
                    procedure.name(),
                    step(suspect),
                    quoted(early),
                    quoted(needed)
                ),
            }
        };
        let power = |Proportion { value, interval }| {
            format!(
                "On validation, this check finds {}% of the steps moved 3 places or more.\n",
                percent(value, interval)
            )
        };
        // An average of models has not been measured.
        let moved = if let [only] = alarms[..] { only.moved } else { None };
        let threshold = verdicts.iter().map(|one| one.threshold).all_equal_value().unwrap_or(alarms[0].threshold);
        let result = json!({"procedures": verdicts, "threshold": threshold, "moved": moved});
        let text = || procedures.iter().zip(&verdicts).map(describe).chain(moved.map(power)).collect();
        context.out.result(&result, text)?;
        ensure!(!(self.strict && verdicts.iter().any(|verdict| verdict.out_of_order == Some(true))), OrderAlarm);
        Ok(())
    }
}
