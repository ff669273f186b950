//! A frozen encoder's features, computed once and cached by content.

mod extractor;
mod queue;
mod thumbnails;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use hvo_core::settings::{ImageTransform, Readout};
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_media::{Jpegs, images};
use hvo_model::compute::{Compute, Device, on_every_core, prefers_onednn};
use hvo_model::encoders::{FrozenVision, VISION_FILES, weight_files};

pub use self::extractor::extractor;
use self::queue::{DecodedStep, Queue};
pub use self::thumbnails::ThumbnailCache;

/// Increase this whenever the same encoder and JPEGs would give other features.
const FEATURE_VERSION: u32 = 3;
const DAMAGED_IMAGE: &str = "an image in the dataset is damaged: run `hvo build` again";

pub struct FeatureCache {
    encoder: FrozenVision,
    device: Device,
    folder: PathBuf,
}

/// A step's frames or its one image, with the key under which their features are cached.
pub struct StepFrames {
    pub key: Digest,
    jpegs: Jpegs,
}

impl From<Jpegs> for StepFrames {
    fn from(jpegs: Jpegs) -> Self {
        Self { key: Digest::blake3(jpegs.concat()), jpegs }
    }
}

/// These backends round differently, so each has its own cache. The names of the variants enter the cache keys.
#[derive(Clone, Copy, serde::Serialize)]
enum Rounding {
    Cpu,
    CpuWithOneDnn,
    Gpu,
    GpuInBf16,
}

impl Rounding {
    const ALL: [Self; 4] = [Self::Cpu, Self::CpuWithOneDnn, Self::Gpu, Self::GpuInBf16];

    fn of(compute: Compute, prefers_onednn: bool) -> Self {
        match compute {
            Compute { device: Device::Cpu, .. } if prefers_onednn => Self::CpuWithOneDnn,
            Compute { device: Device::Cpu, .. } => Self::Cpu,
            Compute { uses_bf16: false, .. } => Self::Gpu,
            Compute { uses_bf16: true, .. } => Self::GpuInBf16,
        }
    }
}

impl FeatureCache {
    pub fn open(encoder: &Path, readout: Readout, compute: Compute, cache: &Path) -> Result<Self> {
        let [folder] = folders(encoder, readout, [Rounding::of(compute, prefers_onednn())], cache);
        Ok(Self { encoder: FrozenVision::open(encoder, readout, compute)?, device: compute.device, folder })
    }

    /// Computes the features that the cache lacks. All cores decode steps, which are then encoded in full batches.
    pub fn fill(&self, steps: impl Iterator<Item = Result<StepFrames>> + Send) -> Result<()> {
        // A worker that fails empties this, so that the others stop too.
        let steps = Mutex::new(Some(steps));
        let next_step = || steps.lock().ok()?.as_mut()?.next();
        // On a CPU, each thread encodes what it has decoded. A GPU has one queue, so that only its last batch is
        // padded.
        let gpu_queue = Mutex::new(Queue::new(self));
        let work = || {
            let own_queue = Mutex::new(Queue::new(self));
            let queue = if self.device == Device::Cpu { &own_queue } else { &gpu_queue };
            while let Some(frames) = next_step().transpose()? {
                if !self.entry_of(frames.key).path.exists() {
                    let decoded = DecodedStep::new(self, &frames)?;
                    let mut queue = locked(queue)?;
                    queue.push(decoded);
                    queue.encode_full_batches()?;
                }
            }
            locked(&own_queue)?.encode_all().map(drop)
        };
        on_every_core(self.device, work, || drop(steps.lock().map(|mut steps| steps.take())))?;
        locked(&gpu_queue)?.encode_all().map(drop)
    }

    /// Returns each step's flattened `[frames, features]`, and computes any that are not cached.
    pub fn of(&self, steps: &[StepFrames]) -> Result<Vec<Vec<f32>>> {
        let mut queue = Queue::new(self);
        let mut cached = Vec::new();
        for frames in steps {
            if cached.push_mut(self.cached(frames.key)).is_none() {
                queue.push(DecodedStep::new(self, frames)?);
            }
        }
        let mut computed = queue.encode_all()?.into_iter();
        Ok(cached.into_iter().filter_map(|features| features.or_else(|| computed.next())).collect())
    }

    /// The features of the frames with this key, unless their entry is missing or damaged.
    pub fn cached(&self, key: Digest) -> Option<Vec<f32>> {
        read_entry(&self.entry_of(key))
    }

    fn entry_of(&self, key: Digest) -> CacheEntry {
        CacheEntry::nested(&self.folder, key)
    }
}

fn locked<'a, 'f>(queue: &'a Mutex<Queue<'f>>) -> Result<MutexGuard<'a, Queue<'f>>> {
    queue.lock().ok().context("another thread has failed to encode its frames")
}

/// Returns every folder of the cache that may hold an encoder's features.
pub fn folders_of(encoder: &Path, readout: Readout, cache: &Path) -> [PathBuf; 4] {
    folders(encoder, readout, Rounding::ALL, cache)
}

fn folders<const N: usize>(encoder: &Path, readout: Readout, roundings: [Rounding; N], cache: &Path) -> [PathBuf; N] {
    let files =
        VISION_FILES.map(|name| encoder.join(name)).into_iter().chain(weight_files(encoder).unwrap_or_default());
    let files: Vec<_> = files.map(|file| Digest::blake3_of_file(&file).ok()).collect();
    let identity = |rounding| Digest::of_json(&(FEATURE_VERSION, &files, readout, rounding));
    roundings.map(|rounding| cache.join("features").join(identity(rounding).short()))
}

/// An entry ends with the hash of the rest, in hexadecimal. `None` if it is missing or damaged.
fn read_checked(entry: &CacheEntry) -> Option<Vec<u8>> {
    let mut bytes = entry.read()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(64)?);
    (Digest::blake3(&bytes).to_string().as_bytes() == checksum).then_some(bytes)
}

fn write_checked(entry: &CacheEntry, mut bytes: Vec<u8>) -> Result<()> {
    bytes.extend(Digest::blake3(&bytes).to_string().bytes());
    entry.write(&bytes)
}

fn read_entry(entry: &CacheEntry) -> Option<Vec<f32>> {
    Some(read_checked(entry)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}

fn write_entry(entry: &CacheEntry, features: &[f32]) -> Result<()> {
    write_checked(entry, features.iter().flat_map(|value| value.to_le_bytes()).collect())
}

/// Decodes, resizes and crops a JPEG to the packed RGB that an encoder takes.
pub(crate) fn preprocess_image(jpeg: &[u8], ImageTransform { side, crop }: ImageTransform) -> Result<Vec<u8>> {
    let image = images::from_jpeg(jpeg).context(DAMAGED_IMAGE)?;
    Ok(images::resize(&image, side, side, crop)?.into_raw())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn onednn_and_mkl_fill_different_folders_and_garbage_collection_knows_both() {
        let empty = tempfile::tempdir().unwrap();
        let roundings = [false, true].map(|prefers_onednn| Rounding::of(Compute::CPU, prefers_onednn));
        assert_eq!(serde_json::to_string(&roundings).unwrap(), r#"["Cpu","CpuWithOneDnn"]"#);
        let [mkl, onednn] = folders(empty.path(), Readout::Embedding, roundings, empty.path());
        let known = folders_of(empty.path(), Readout::Embedding, empty.path());
        assert!(mkl != onednn && known.contains(&mkl) && known.contains(&onednn));
    }
}
