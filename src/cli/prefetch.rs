use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use super::output::table;
use crate::run::Model;
use crate::run::hub::{self, Modality};

/// Download a pipeline's encoders, for a machine that will be offline
#[derive(clap::Args)]
#[command(after_help = "Example:
  hvo prefetch --pipeline cpu

They go into Hugging Face's cache. Share or copy that, point HF_HOME at it, and set HF_HUB_OFFLINE=1.")]
pub struct Args {
    /// [default: all]
    #[arg(value_name = "MODEL")]
    models: Vec<Model>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let mut folders = BTreeMap::new();
        for model in if self.models.is_empty() { vec![Model::Vota, Model::Pairwise] } else { self.models } {
            let method = model.method(&context.settings);
            let text = method.inputs().text.then_some((&method.inputs().text_encoder, Modality::Text));
            let vision = method.visual_input().map(|_| (&method.inputs().vision_encoder, Modality::Vision));
            for (encoder, modality) in text.into_iter().chain(vision) {
                folders.insert(encoder.clone(), hub::fetch(encoder, modality)?.to_string_lossy().into_owned());
            }
        }
        context.out.result(&json!({"encoders": folders}), || table(2, folders.iter().map(<[_; 2]>::from)))
    }
}
