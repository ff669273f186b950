use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use hvo_core::console::scores::percent;
use hvo_core::ordering::Proportion;
use hvo_core::procedure::Procedure;
use hvo_media::workers;
use hvo_run::infer::Finding;
use serde::Serialize;
use serde_json::json;

use super::choice::ModelFlag;
use super::own_steps::{StepInputs, label};
use crate::cli::context::{Context, DeviceFlag, OrderAlarm};

/// Say whether steps look out of order as they are given, and which is the suspect
#[derive(clap::Args)]
#[command(
    override_usage = "hvo check [OPTIONS] [RUN] <INPUT>...",
    after_help = "Examples:
  hvo check steps.txt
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
    out_of_order: bool,
    suspect: Option<usize>,
    /// A violated dependency: a step that must come first, and a step that is given before it.
    broken: Option<[usize; 2]>,
    evidence: f64,
}

impl Args {
    pub fn run(mut self, mut context: Context) -> Result<()> {
        let run = self.model.take_run(&mut self.inputs.paths, &context)?;
        let procedures = self.inputs.read()?;
        let orderer = self.model.open(run, &mut context, self.device.choice, NonZeroUsize::MIN)?;
        let alarm = orderer.alarm(self.threshold.threshold)?;
        let verdict = |(procedure, Finding { suspect, broken }): (&Procedure, Finding)| CheckResult {
            id: procedure.id.clone(),
            out_of_order: broken.is_some(),
            suspect: broken.map(|_| suspect.place),
            broken,
            evidence: suspect.evidence,
        };
        let verdicts: Vec<_> =
            procedures.iter().zip(orderer.check(&procedures, alarm, workers(None))?).map(verdict).collect();
        let describe = |(procedure, verdict): (&Procedure, &CheckResult)| {
            let weighed = format!("evidence {:.2}, threshold {:.2}", verdict.evidence, alarm.threshold);
            let step = |place: usize| format!("step {}: {}", place + 1, label(&procedure.steps[place]));
            let quoted = |place: usize| format!("{:?} (step {})", label(&procedure.steps[place]), place + 1);
            match verdict.suspect.zip(verdict.broken) {
                None if verdict.evidence > alarm.threshold => {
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
        let result = json!({"procedures": verdicts, "threshold": alarm.threshold, "moved": alarm.moved});
        let text = || procedures.iter().zip(&verdicts).map(describe).chain(alarm.moved.map(power)).collect();
        context.out.result(&result, text)?;
        ensure!(!(self.strict && verdicts.iter().any(|verdict| verdict.out_of_order)), OrderAlarm);
        Ok(())
    }
}
