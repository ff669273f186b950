//! Where a model's encoders are, or the server that stands in for them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use hvo_model::encoders::Casing;
use hvo_model::methods::{Encoders, Server};

use super::{Definition, RunFolder};
use crate::chat::Chat;
use crate::hub::{self, Modality};

pub struct Pretrained {
    text: Option<PathBuf>,
    vision: Option<PathBuf>,
    casing: Casing,
    server: Option<Arc<dyn Server>>,
}

impl Pretrained {
    /// Finds the published encoders, and downloads them if necessary.
    pub fn fetch(definition: &Definition) -> Result<Self> {
        let fetch = |modality| definition.encoder(modality).map(|name| hub::fetch(name, modality)).transpose();
        let text = fetch(Modality::Text)?;
        let vision = fetch(Modality::Vision)?;
        Ok(Self { text, vision, casing: Casing::default(), server: server_of(definition)? })
    }

    /// Uses the run's own copies of the encoders.
    pub fn of_run(run: &RunFolder, definition: &Definition) -> Result<Self> {
        let Encoders { text, vision, casing, .. } = run.encoders(definition);
        Ok(Self { text: text.map(Into::into), vision: vision.map(Into::into), casing, server: server_of(definition)? })
    }

    pub fn encoders(&self) -> Encoders<'_> {
        Encoders {
            text: self.text.as_deref(),
            vision: self.vision.as_deref(),
            casing: self.casing,
            server: self.server.as_ref(),
        }
    }
}

fn server_of(definition: &Definition) -> Result<Option<Arc<dyn Server>>> {
    let Some(url) = definition.method.inputs().server() else { return Ok(None) };
    Ok(Some(Arc::new(Chat::open(url)?)))
}
