use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::cli::context::{Context, DeviceFlag, WrongUsage};
use crate::console::scores::score_tables;
use crate::run::{Model, Origin, Request, RunFolder, Summary, default_size, train};
use crate::workspace::is_name;

/// Train a model, or continue an unfinished run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo train vota
  hvo train pairwise --run quick --max-steps 50
  hvo train berson --pipeline base
  hvo train pretrain --corpus psgs_w100.tsv.gz
  hvo train vota --init pretrain")]
pub struct Args {
    model: Model,
    /// A dataset's name or path [default: the usual one of the kind that the model learns from, wikihvo or pairwise]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// For pretrain: wiki_dpr's table, text with a paragraph to a line, or any file that `import` reads
    #[arg(long, value_name = "FILE", conflicts_with = "dataset")]
    corpus: Option<PathBuf>,
    /// Start from the weights of this run, such as one of pretrain
    #[arg(long, value_name = "RUN")]
    init: Option<PathBuf>,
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

fn run_name(text: &str) -> Result<String, &'static str> {
    if is_name(text) || text.contains('/') {
        Ok(text.into())
    } else {
        Err("a name has letters, digits, - and _; a path has a /")
    }
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        if self.corpus.is_some() && !self.model.is_pretraining {
            return Err(WrongUsage(anyhow::anyhow!("--corpus is for `hvo train pretrain`")).into());
        }
        let model = self.model.name();
        context.set("seed", self.seed)?;
        // A method without gradients is done in one pass, which is within any such limit.
        if self.model.entry.learns_by_gradients() {
            context.set(&format!("{model}.train.epochs"), self.epochs)?;
            context.set(&format!("{model}.train.max_steps"), self.max_steps)?;
        }
        let name = self.run.as_deref().unwrap_or(model);
        let folder = if is_name(name) { context.workspace.runs.join(name) } else { name.into() };
        let init = self.init.as_deref().map(|init| RunFolder::locate_finished(&context.workspace, init)).transpose()?;
        if !context.layers.names_a_size() {
            let runs = [RunFolder::at(&folder)].into_iter().chain(init).map(|run| (run, &context.layers));
            context.default_to(default_size(runs, self.device.choice.is_gpu())?)?;
        }
        let request = Request {
            folder: &folder,
            model: self.model,
            settings: &context.settings,
            chosen: context.layers.chosen(),
            origin: self.corpus.map(Origin::Corpus).or(self.dataset.map(Origin::Dataset)),
            init: self.init.as_deref(),
            device: self.device.choice,
        };
        let (definition, Summary { weights, seconds, best }) = train(&context.workspace, &request)?;

        let fingerprint = definition.dataset.fingerprint;
        let mut result = json!({
            "run": name, "path": folder.to_string_lossy(), "fingerprint": fingerprint, "weights": weights,
            "seconds": seconds, "epoch": best.epoch, "steps": best.steps, "loss": best.loss,
            "validation": best.validation,
        });
        if let Some(stage) = definition.pretraining {
            result["corpus"] = json!(stage.corpus);
        }
        context.out.result(&result, || {
            let epoch = best.epoch;
            if best.validation.all.n == 0 {
                return format!("{name} keeps its last epoch, and has no validation scores.");
            }
            let fingerprint = fingerprint.short();
            format!(
                "{name} keeps epoch {epoch}. On validation, fingerprint {fingerprint}\n\n{}",
                score_tables(&best.validation)
            )
        })?;
        let next = match best.validation.all.n {
            _ if self.model.is_pretraining => format!("train {} --init", self.model.entry.name),
            0 => "eval --input FILE".into(),
            _ => "eval".into(),
        };
        context.suggest(&format!("{next} {}", shlex::try_quote(name)?));
        Ok(())
    }
}
