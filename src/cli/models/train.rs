use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use hvo_core::console::scores::{score_tables, subset_table};
use hvo_core::ordering::SubsetScores;
use hvo_core::workspace::is_name;
use hvo_run::infer::{FoldResult, cross_validate, folder_of_fold, pooled_scores};
use hvo_run::run::{Model, Origin, RunFolder, Summary, TrainRequest, default_size, train};
use serde_json::json;

use super::choice::ModelFlag;
use crate::cli::context::{Context, DevicesFlags, UsageError};

/// Train a model, or continue an unfinished run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo train joint
  hvo train joint --folds 5
  hvo train language-model --model http://localhost:8080
  hvo train pairwise --run quick --max-steps 50
  hvo train berson --pipeline base
  hvo train pairwise --devices 4
  hvo train pretrain --corpus psgs_w100.tsv.gz
  hvo train vota --init pretrain")]
pub struct Args {
    model: Model,
    /// A dataset's name, path or URL [default: the usual one of the kind that the model learns from, wikihvo or pairwise]
    #[arg(long, value_name = "D")]
    dataset: Option<PathBuf>,
    /// Pre-train the model on wiki_dpr's table, text with one paragraph on each line, or any file that `import` reads
    #[arg(long, value_name = "FILE", conflicts_with = "dataset")]
    corpus: Option<PathBuf>,
    /// Start from the weights of this run, such as one of pretrain
    #[arg(long, value_name = "RUN")]
    init: Option<PathBuf>,
    /// Cross-validate: train K runs, so that each group of the dataset is tested once. Each uses a ninth of the other
    /// folds for validation, and is named like joint-fold-1
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u8).range(2..=100), conflicts_with = "corpus")]
    folds: Option<u8>,
    #[command(flatten)]
    language_model: ModelFlag,
    /// The run's name, or a path [default: the model's name]
    #[arg(long, value_name = "NAME", value_parser = run_name)]
    run: Option<String>,
    /// Seeds the initial weights, the batches and dropout [default: 42]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Passes over the training split
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    epochs: Option<i64>,
    /// End after this many updates
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    max_steps: Option<i64>,
    #[command(flatten)]
    pub devices: DevicesFlags,
}

fn run_name(text: &str) -> Result<String, &'static str> {
    if is_name(text) || text.contains('/') {
        Ok(text.into())
    } else {
        Err("a name has letters, digits, - and _; a path has a /")
    }
}

impl Args {
    pub fn run(mut self, mut context: Context) -> Result<()> {
        if self.corpus.is_some() {
            self.model = self.model.pretraining_stage().map_err(UsageError)?;
        }
        ensure!(
            !(self.model.is_pretraining && self.folds.is_some()),
            UsageError(anyhow!("pre-training has no test split, so it takes no --folds"))
        );
        let name = &self.run.unwrap_or(self.model.default_run());
        let folder = if is_name(name) { context.workspace.runs.join(name) } else { name.into() };
        let model = self.model.name();
        self.language_model.apply(self.model.entry, &mut context)?;
        context.set("seed", self.seed)?;
        // A method without gradients takes one pass, so these limits do not apply.
        if self.model.entry.learns_by_gradients() {
            context.set(&format!("{model}.train.epochs"), self.epochs)?;
            context.set(&format!("{model}.train.max_steps"), self.max_steps)?;
        }
        let init = self.init.as_deref().map(|init| RunFolder::locate_finished(&context.workspace, init)).transpose()?;
        if !context.layers.names_a_size() {
            let first = if self.folds.is_some() { folder_of_fold(&folder, 0) } else { folder.clone() };
            let runs = [RunFolder::at(&first)].into_iter().chain(init).map(|run| (run, &context.layers));
            context.default_to(default_size(runs, self.devices.device.choice.is_gpu())?)?;
        }
        let request = TrainRequest {
            folder: &folder,
            model: self.model,
            settings: &context.settings,
            chosen: context.layers.chosen(),
            origin: self.corpus.map(Origin::Corpus).or(self.dataset.map(Origin::Dataset)),
            init: self.init.as_deref(),
            fold: None,
            device: self.devices.device.choice,
        };
        if let Some(folds) = self.folds {
            return show_folds(&context, name, &cross_validate(&context.workspace, &request, folds.into())?);
        }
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

pub(super) fn show_folds(context: &Context, name: &str, folds: &[FoldResult]) -> Result<()> {
    let named = |fold: &FoldResult| fold.folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let each: Vec<_> = folds.iter().map(|fold| (named(fold), SubsetScores::of(fold.outcomes()))).collect();
    let scores = pooled_scores(folds);
    let mut result = serde_json::to_value(&scores)?;
    result["run"] = name.into();
    result["folds"] = each.iter().map(|(run, all)| json!({"run": run, "all": all})).collect();
    context.out.result(&result, || {
        let by_fold = subset_table(each.iter().map(|(run, all)| (&**run, all)));
        format!("{by_fold}\n{name}, with each procedure scored by the fold that tests it\n\n{}", score_tables(&scores))
    })
}
