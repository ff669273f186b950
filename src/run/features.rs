//! A frozen encoder's features, computed once and cached by content.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use hvo_model::device::Device;
use hvo_model::encoders::{CONFIG, Framing, FrozenVision, PREPROCESSOR, Readout, weights_in};

use crate::digest::Digest;
use crate::files::{Durability, write_atomically};
use crate::media::picture;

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
        let files = [encoder.join(CONFIG), encoder.join(PREPROCESSOR), weights_in(encoder)]
            .map(|file| Digest::of_file(&file).ok());
        // A GPU rounds differently, and a run on the CPU must not depend on whether one filled the cache.
        let identity = Digest::of_json(&(FEATURE_VERSION, files, readout, device.is_cuda()));
        Ok(Self {
            framing: network.framing(),
            encoder: Mutex::new(network),
            folder: cache.join("features").join(identity.short()),
        })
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

/// Packed RGB, as an encoder takes it.
pub fn framed(jpeg: &[u8], Framing { side, crop }: Framing) -> Result<Vec<u8>> {
    let picture = picture::from_jpeg(jpeg).context("a picture in the dataset is damaged: run `hvo build` again")?;
    Ok(picture::resize(&picture, side, side, crop)?.into_raw())
}
