//! The features of an exported benchmark.

use std::path::Path;

use anyhow::Result;
use hvo_core::settings::{DatasetKind, DeviceChoice, Readout};
use hvo_core::workspace::files::create_folder;
use hvo_data::export::FeatureExtractor;
use hvo_media::Jpegs;
use hvo_model::compute::{Compute, open_device};
use hvo_model::methods::Entry;
use hvo_model::weights::write_npy;
use itertools::Itertools;

use super::{FeatureCache, StepFrames};
use crate::hub::{self, Modality};
use crate::settings::Settings;

struct Embeddings {
    encoder: String,
    features: FeatureCache,
}

/// Uses the image encoder of the default method for sequences, so that the two share a cache. Returns `None` if its
/// settings turn vision off.
pub fn extractor(settings: &Settings, device: DeviceChoice, cache: &Path) -> Result<Option<Box<dyn FeatureExtractor>>> {
    let Some(usual) = Entry::usual_for(DatasetKind::Sequences) else { return Ok(None) };
    let method = &settings.methods[usual.name];
    let Some((encoder, _)) = hub::encoders_of(method).find(|(_, modality)| *modality == Modality::Vision) else {
        return Ok(None);
    };
    let compute = Compute::for_features(open_device(device)?, method.train().precision);
    let features = FeatureCache::open(&hub::fetch(encoder, Modality::Vision)?, Readout::Embedding, compute, cache)?;
    Ok(Some(Box::new(Embeddings { encoder: encoder.to_owned(), features })))
}

impl FeatureExtractor for Embeddings {
    fn encoder(&self) -> &str {
        &self.encoder
    }

    fn prepare(&self, steps: &mut (dyn Iterator<Item = Result<Jpegs>> + Send)) -> Result<()> {
        self.features.fill(steps.map_ok(StepFrames::from))
    }

    /// Writes `[steps, frames, width]`. An image counts as a clip of one frame.
    fn write(&self, steps: &[Jpegs], file: &Path) -> Result<()> {
        create_folder(&file.with_file_name(""))?;
        let frames = steps.first().map_or(1, Vec::len);
        let steps = steps.iter().cloned().map(StepFrames::from).collect_vec();
        write_npy(file, &self.features.of(&steps)?.concat(), &[steps.len() as i64, frames as i64, -1])
    }
}
