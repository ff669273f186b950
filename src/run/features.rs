//! A frozen encoder's features, computed once and cached by content.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use hvo_model::device::Device;
use hvo_model::encoders::{CONFIG, Framing, FrozenVision, PREPROCESSOR, Readout, weights_in};
use hvo_model::methods::VisualInput;
use hvo_model::weights::write_npy;

use super::folder::RunFolder;
use super::hub::{self, Modality};
use crate::digest::Digest;
use crate::export::Extractor;
use crate::files::{Durability, create_folder, write_atomically};
use crate::media::picture;
use crate::workspace::Workspace;

/// Raised whenever the same encoder and JPEGs would give other features.
const FEATURE_VERSION: u32 = 1;

pub struct Features {
    encoder: Mutex<FrozenVision>,
    framing: Framing,
    folder: PathBuf,
}

impl Features {
    pub fn open(encoder: &Path, readout: Readout, device: Device, cache: &Path) -> Result<Self> {
        let network = FrozenVision::open(encoder, readout, device)?;
        let [of_cpu, of_gpu] = Self::folders(encoder, readout, cache);
        let folder = if device == Device::Cpu { of_cpu } else { of_gpu };
        Ok(Self { framing: network.framing(), encoder: Mutex::new(network), folder })
    }

    /// The CPU's and the GPU's. They round differently, and a run must not depend on which filled the cache.
    pub fn folders(encoder: &Path, readout: Readout, cache: &Path) -> [PathBuf; 2] {
        let files = [encoder.join(CONFIG), encoder.join(PREPROCESSOR), weights_in(encoder)]
            .map(|file| Digest::of_file(&file).ok());
        let identity = |is_gpu| Digest::of_json(&(FEATURE_VERSION, files, readout, is_gpu));
        [false, true].map(|is_gpu| cache.join("features").join(identity(is_gpu).short()))
    }

    /// The features of one step's JPEGs, end to end. A step is always a batch of its own, so they never vary.
    pub fn of(&self, jpegs: &[Vec<u8>]) -> Result<Vec<f32>> {
        let path = Digest::of(jpegs.concat()).path_in(&self.folder);
        // An entry is little-endian floats, then their SHA-256 in hexadecimal.
        if let Ok(entry) = std::fs::read(&path)
            && let Some((floats, checksum)) = entry.split_last_chunk::<64>()
            && Digest::of(floats).to_string().as_bytes() == checksum
        {
            return Ok(floats.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());
        }
        // A short clip repeats frames.
        let runs: Vec<&[Vec<u8>]> = jpegs.chunk_by(|a, b| a == b).collect();
        let pixels: Vec<Vec<u8>> = runs.iter().map(|run| framed(&run[0], self.framing)).collect::<Result<_>>()?;
        let distinct = self.encoder.lock().unwrap_or_else(PoisonError::into_inner).encode(&pixels.concat())?;
        let each = distinct.chunks(distinct.len() / runs.len()).zip(runs);
        let features: Vec<f32> = each.flat_map(|(features, run)| features.repeat(run.len())).collect();
        let mut entry: Vec<u8> = features.iter().flat_map(|value| value.to_le_bytes()).collect();
        entry.extend(Digest::of(&entry).to_string().bytes());
        write_atomically(&path, &entry, Durability::Disposable).map(|()| features)
    }
}

/// Writes each procedure as `[steps, frames, width]`. A picture is a clip of one frame.
pub fn extractor(encoder: &str, device: Device, cache: &Path) -> Result<Extractor> {
    let features = Features::open(&hub::fetch(encoder, Modality::Vision)?, Readout::Embedding, device, cache)?;
    let write = move |steps: &[Vec<Vec<u8>>], file: &Path| {
        let values: Vec<Vec<f32>> = steps.iter().map(|jpegs| features.of(jpegs)).collect::<Result<_>>()?;
        create_folder(&file.with_file_name(""))?;
        write_npy(file, &values.concat(), &[steps.len() as i64, steps.first().map_or(1, Vec::len) as i64, -1])
    };
    Ok(Extractor { encoder: encoder.to_owned(), write: Box::new(write) })
}

/// The folders of the cache that the workspace's runs read.
pub fn features_in_use(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for (_, run) in RunFolder::all_in(workspace) {
        let definition = run.definition()?;
        if let Some((encoder, VisualInput::Frames(readout) | VisualInput::Picture(readout))) =
            run.encoders(&definition).vision.zip(definition.method.visual_input())
        {
            folders.extend(Features::folders(encoder, readout, &workspace.cache));
        }
    }
    Ok(folders)
}

/// Packed RGB, as an encoder takes it.
pub fn framed(jpeg: &[u8], Framing { side, crop }: Framing) -> Result<Vec<u8>> {
    let picture = picture::from_jpeg(jpeg).context("a picture in the dataset is damaged: run `hvo build` again")?;
    Ok(picture::resize(&picture, side, side, crop)?.into_raw())
}
