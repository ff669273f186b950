//! Which model a command uses: a run, or the methods that need none.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use hvo_core::procedure::{Procedure, Step};
use hvo_core::settings::DeviceChoice;
use hvo_model::methods::Entry;
use hvo_run::chat;
use hvo_run::infer::{Orderer, Orderers, untrained_methods_for};
use hvo_run::run::RunFolder;

use crate::cli::context::{Context, UsageError};

#[derive(Default, clap::Args)]
pub struct ModelFlag {
    /// A language model: a Hugging Face name, a folder, or a chat server's URL with an optional #MODEL
    #[arg(long = "model", id = "language_model", value_name = "NAME|URL")]
    name: Option<String>,
}

impl ModelFlag {
    /// Applies `--model` to the settings of this method.
    pub fn apply(&self, entry: &Entry, context: &mut Context) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        let key = |input: &str| format!("{}.inputs.{input}", entry.name);
        if !takes_a_model(entry) {
            return Err(UsageError(anyhow!("--model names a language model. Set {}", key("text_encoder"))).into());
        }
        if chat::is_server_url(name) {
            return context.set(&key("server"), Some(chat::allow(name)?));
        }
        context.set(&key("server"), Some(""))?;
        context.set(&key("text_encoder"), Some(name.as_str()))
    }

    /// Removes and returns the first of `paths` if it names a run: that is, if others follow it and it is not a file.
    pub fn take_run(&self, paths: &mut Vec<PathBuf>, context: &Context) -> Result<Option<RunFolder>> {
        let first: &Path = &paths[0];
        let run = RunFolder::locate_finished(&context.workspace, first);
        let is_input = first.is_file() || first == Path::new("-");
        match (paths.len(), run) {
            (1, Ok(_)) if !is_input => {
                Err(UsageError(anyhow!("name the steps after the run {}", first.display())).into())
            }
            (1, _) => Ok(None),
            (_, Ok(run)) => {
                ensure!(self.name.is_none(), UsageError(anyhow!("name either a run or a --model")));
                paths.remove(0);
                Ok(Some(run))
            }
            _ if is_input || self.name.is_some() || (first.is_dir() && !RunFolder::at(first).is_started()) => Ok(None),
            (_, Err(error)) => Err(error),
        }
    }

    /// Opens the models for these procedures. Their searches return at least `orders` orders.
    pub fn open(
        &self,
        run: Option<RunFolder>,
        procedures: &[Procedure],
        context: &mut Context,
        device: DeviceChoice,
        orders: NonZeroUsize,
    ) -> Result<Orderers> {
        if let Some(run) = run {
            return Ok(Orderers(vec![Orderer::of_run(&run, context.settings.inference_options(device), orders)?]));
        }
        let mut orderers = Orderers::default();
        self.add_untrained(&mut orderers, procedures, context, device, orders)?;
        Ok(orderers)
    }

    /// Opens those of the methods without training that these procedures need, and that are not open yet.
    pub fn add_untrained(
        &self,
        orderers: &mut Orderers,
        procedures: &[Procedure],
        context: &mut Context,
        device: DeviceChoice,
        orders: NonZeroUsize,
    ) -> Result<()> {
        let has_server = |entry: &&Entry| context.settings.methods[entry.name].inputs().server().is_some();
        let methods = match &self.name {
            Some(name) => {
                ensure_readable_by(name, procedures)?;
                Entry::all().filter(|entry| takes_a_model(entry)).collect()
            }
            None => {
                Entry::all().find(has_server).map_or_else(|| untrained_methods_for(procedures), |one| Ok(vec![one]))?
            }
        };
        for entry in methods {
            if orderers.0.iter().all(|open| open.definition.method.entry != entry) {
                self.apply(entry, context)?;
                let method = context.settings.methods[entry.name].clone();
                let options = context.settings.inference_options(device);
                orderers.0.push(Orderer::untrained(method, &context.settings, options, orders)?);
            }
        }
        Ok(())
    }
}

/// Refuses steps without text before a local model is downloaded and loaded.
fn ensure_readable_by(model: &str, procedures: &[Procedure]) -> Result<()> {
    let lacks_text = |procedure: &&Procedure| !procedure.steps.iter().all(Step::has_text);
    match procedures.iter().find(lacks_text).filter(|_| !chat::is_server_url(model)) {
        Some(procedure) => bail!(
            "cannot order {}: a step has no text, and a local model reads nothing else. Leave out --model to order clips",
            procedure.id
        ),
        None => Ok(()),
    }
}

fn takes_a_model(entry: &Entry) -> bool {
    entry.keys().contains("inputs.server")
}
