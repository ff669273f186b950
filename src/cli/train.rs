use std::path::PathBuf;

use anyhow::Result;
use hvo_model::device::DeviceChoice;
use hvo_model::settings::MethodSettings;
use serde_json::json;

use super::context::Context;
use super::output::score_tables;
use crate::run::{Request, Trained, train};
use crate::workspace::is_name;

/// Train a model, or continue an unfinished run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo train vota --pipeline cpu
  hvo train pairwise --pipeline cpu --run quick --max-steps 50")]
pub struct Args {
    model: Model,
    /// A dataset's name or path [default: wikihvo for vota, pairwise for pairwise]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// The run's name, or a path [default: the model's name]
    #[arg(long, value_name = "NAME", value_parser = run_name)]
    run: Option<String>,
    /// Seeds the first weights, the batches and dropout [default: 42]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Passes over the training split
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    epochs: Option<i64>,
    /// End after this many updates
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    max_steps: Option<i64>,
    #[command(flatten)]
    device: DeviceFlag,
}

#[derive(clap::Args)]
pub struct DeviceFlag {
    /// auto, cpu, cuda or cuda:N. With auto, a GPU that is present must work
    #[arg(long = "device", default_value = "auto", value_name = "D")]
    pub choice: DeviceChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Model {
    /// Yang and Li's pointer model over text and clips
    Vota,
    /// Batra and Keller's ResNet and BERT model of pairs
    Pairwise,
}

fn run_name(text: &str) -> Result<String, &'static str> {
    if is_name(text) || text.contains('/') {
        Ok(text.into())
    } else {
        Err("a name has letters, digits, - and _; a path has a /")
    }
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        let (model, default_dataset) = match self.model {
            Model::Vota => ("vota", "wikihvo"),
            Model::Pairwise => ("pairwise", "pairwise"),
        };
        context.set("seed", self.seed)?;
        context.set(&format!("{model}.train.epochs"), self.epochs)?;
        context.set(&format!("{model}.train.max_steps"), self.max_steps)?;
        let name = self.run.as_deref().unwrap_or(model);
        let folder = if is_name(name) { context.workspace.runs.join(name) } else { name.into() };
        let request = Request {
            folder: &folder,
            method: match self.model {
                Model::Vota => MethodSettings::Vota(context.settings.vota.clone()),
                Model::Pairwise => MethodSettings::Pairwise(context.settings.pairwise.clone()),
            },
            seed: context.settings.seed,
            chosen: context.layers.chosen(),
            dataset: self.dataset.as_deref(),
            default_dataset,
            device: self.device.choice,
        };
        let Trained { fingerprint, best } = train(&context.workspace, &request)?;

        let result = json!({
            "run": name, "path": folder.to_string_lossy(), "fingerprint": fingerprint,
            "epoch": best.epoch, "steps": best.steps, "loss": best.loss, "validation": best.validation,
        });
        context.out.result(&result, || {
            let (epoch, fingerprint) = (best.epoch, fingerprint.short());
            format!(
                "{name} keeps epoch {epoch}. On validation, fingerprint {fingerprint}\n\n{}",
                score_tables(&best.validation)
            )
        })?;
        context.suggest(&format!("eval {}", shlex::try_quote(name)?));
        Ok(())
    }
}
