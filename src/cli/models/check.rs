use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::own_steps::{Inputs, label};
use crate::cli::context::{Alarmed, Context, DeviceFlag};
use crate::infer::Predictor;
use crate::media::workers;
use crate::procedure::Procedure;

/// Say whether steps look out of order as they are given, and which is the suspect
#[derive(clap::Args)]
#[command(after_help = "Example:
  hvo check pairwise steps.txt

The threshold was set on the run's validation split, so that 1 right order in 20 raises an alarm.
`hvo eval RUN --check` says how many faults it finds.")]
pub struct Args {
    /// A run's name or path
    run: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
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
    pub fn run(self, context: Context) -> Result<()> {
        let procedures = self.inputs.read()?;
        let predictor = Predictor::open(
            &context.workspace,
            &self.run,
            context.settings.terms(self.device.choice),
            NonZeroUsize::MIN,
        )?;
        let alarm = predictor.alarm(self.threshold.threshold)?;
        let mut verdicts = Vec::new();
        for (procedure, suspect) in procedures.iter().zip(predictor.suspects(&procedures, workers(None))?) {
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
        let result = json!({"procedures": verdicts, "threshold": alarm.threshold});
        context.out.result(&result, || procedures.iter().zip(&verdicts).map(describe).collect())?;
        ensure!(!(self.strict && verdicts.iter().any(|verdict| verdict.out_of_order)), Alarmed);
        Ok(())
    }
}
