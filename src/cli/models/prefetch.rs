use std::collections::BTreeMap;

use anyhow::Result;
use hvo_core::console::table;
use hvo_core::settings::DeviceChoice;
use hvo_run::hub::{self, Modality};
use hvo_run::run::{Model, default_size};
use serde_json::json;

use crate::cli::context::Context;

/// Download a pipeline's encoders, for a machine that will be offline
#[derive(clap::Args)]
#[command(after_help = "Example:
  hvo prefetch --pipeline cpu

They go into Hugging Face's cache. Share or copy that, point HF_HOME at it, and set HF_HUB_OFFLINE=1.")]
pub struct Args {
    /// [default: those that `hvo run` trains by default]
    #[arg(value_name = "MODEL")]
    models: Vec<Model>,
    /// Also download the Whisper model that `transcribe` and `align` use
    #[arg(long)]
    speech: bool,
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        if !context.layers.names_a_size() {
            context.default_to(default_size([], DeviceChoice::Auto.is_gpu())?)?;
        }
        let mut folders = BTreeMap::new();
        for model in if self.models.is_empty() { Model::of_pipeline(&context.settings)? } else { self.models } {
            for (encoder, modality) in hub::encoders_of(model.method(&context.settings)) {
                folders.insert(encoder.to_owned(), hub::fetch(encoder, modality)?.to_string_lossy().into_owned());
            }
        }
        if self.speech {
            let whisper = &context.settings.speech.model;
            folders.insert(whisper.clone(), hub::fetch(whisper, Modality::Text)?.to_string_lossy().into_owned());
        }
        context.out.result(&json!({"encoders": folders}), || table(2, folders.iter().map(<[_; 2]>::from)))
    }
}
