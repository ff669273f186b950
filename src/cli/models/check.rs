use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use hvo_model::ordering::Share;
use serde::Serialize;
use serde_json::json;

use super::choice::ModelFlag;
use super::own_steps::{Inputs, label};
use crate::cli::context::{Alarmed, Context, DeviceFlag};
use crate::console::scores::percent;
use crate::media::workers;
use crate::procedure::Procedure;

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
    inputs: Inputs,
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
struct Verdict<'a> {
    id: &'a str,
    out_of_order: bool,
    suspect: Option<usize>,
    evidence: f64,
}

impl Args {
    pub fn run(mut self, mut context: Context) -> Result<()> {
        let run = self.model.take_run(&mut self.inputs.paths, &context)?;
        let procedures = self.inputs.read()?;
        let orderer = self.model.open(run, &mut context, self.device.choice, NonZeroUsize::MIN)?;
        let alarm = orderer.alarm(self.threshold.threshold)?;
        let mut verdicts = Vec::new();
        for (procedure, suspect) in procedures.iter().zip(orderer.suspects(&procedures, workers(None))?) {
            let id = &procedure.id;
            let out_of_order = alarm.is_raised_by(suspect);
            let evidence = suspect.evidence;
            let suspect = out_of_order.then_some(suspect.place);
            verdicts.push(Verdict { id, out_of_order, suspect, evidence });
        }
        let describe = |(procedure, verdict): (&Procedure, &Verdict)| {
            let weighed = format!("evidence {:.2}, threshold {:.2}", verdict.evidence, alarm.threshold);
            match verdict.suspect {
                None => format!("{}: no alarm ({weighed})\n", procedure.name()),
                Some(place) => format!(
                    "{}: looks out of order ({weighed})\n  The suspect is step {}: {}\n",
                    procedure.name(),
                    place + 1,
                    label(&procedure.steps[place])
                ),
            }
        };
        let power = |Share { value, interval }| {
            format!(
                "On validation, this check finds {}% of the steps moved 3 places or more.\n",
                percent(value, interval)
            )
        };
        let result = json!({"procedures": verdicts, "threshold": alarm.threshold, "moved": alarm.moved});
        let text = || procedures.iter().zip(&verdicts).map(describe).chain(alarm.moved.map(power)).collect();
        context.out.result(&result, text)?;
        ensure!(!(self.strict && verdicts.iter().any(|verdict| verdict.out_of_order)), Alarmed);
        Ok(())
    }
}
