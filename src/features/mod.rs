//! A frozen encoder's features, computed once and cached by content.

mod extractor;
mod queue;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use hvo_model::compute::{Compute, Device, on_every_core};
use hvo_model::encoders::{FrozenVision, VISION_FILES, weight_files};
use hvo_model::settings::{Framing, Readout};

pub use self::extractor::extractor;
use self::queue::Queue;
use crate::media::{Jpegs, picture};
use crate::workspace::digest::Digest;
use crate::workspace::files::{Durability, write_atomically};

/// Raised whenever the same encoder and JPEGs would give other features.
const FEATURE_VERSION: u32 = 2;

pub struct Features {
    encoder: FrozenVision,
    folder: PathBuf,
}

/// The ways of computing features. They round differently, and a run must not depend on which filled the cache.
#[derive(Clone, Copy, serde::Serialize)]
enum Rounding {
    Cpu,
    Gpu,
    GpuInBf16,
}

impl Features {
    pub fn open(encoder: &Path, readout: Readout, compute: Compute, cache: &Path) -> Result<Self> {
        let rounding = match compute {
            Compute { device: Device::Cpu, .. } => Rounding::Cpu,
            Compute { uses_bf16: false, .. } => Rounding::Gpu,
            Compute { uses_bf16: true, .. } => Rounding::GpuInBf16,
        };
        let [folder] = folders(encoder, readout, [rounding], cache);
        Ok(Self { encoder: FrozenVision::open(encoder, readout, compute)?, folder })
    }

    /// Computes what the cache lacks of these steps. Each core decodes steps, and encodes them in full batches.
    pub fn fill(&self, steps: impl Iterator<Item = Result<Jpegs>> + Send) -> Result<()> {
        // Emptied by a worker that fails, so that the others stop too.
        let steps = Mutex::new(Some(steps));
        let next_step = || steps.lock().ok()?.as_mut()?.next();
        let work = || {
            let mut queue = Queue::new(self);
            while let Some(jpegs) = next_step() {
                let jpegs = jpegs?;
                let entry = self.entry_of(&jpegs);
                if !entry.exists() {
                    queue.push(entry, &jpegs)?;
                    queue.encode_full_batches()?;
                }
            }
            queue.encode_all().map(drop)
        };
        on_every_core(work, || drop(steps.lock().map(|mut steps| steps.take())))
    }

    /// For each step, the features of its JPEGs end to end. Those that the cache lacks are computed now.
    pub fn of(&self, steps: &[Jpegs]) -> Result<Vec<Vec<f32>>> {
        let mut queue = Queue::new(self);
        let mut cached = Vec::new();
        for jpegs in steps {
            let entry = self.entry_of(jpegs);
            if cached.push_mut(read_entry(&entry)).is_none() {
                queue.push(entry, jpegs)?;
            }
        }
        let mut computed = queue.encode_all()?.into_iter();
        Ok(cached.into_iter().filter_map(|features| features.or_else(|| computed.next())).collect())
    }

    fn entry_of(&self, jpegs: &Jpegs) -> PathBuf {
        Digest::of(jpegs.concat()).path_in(&self.folder)
    }
}

/// All those of the cache that may hold an encoder's features.
pub fn folders_of(encoder: &Path, readout: Readout, cache: &Path) -> [PathBuf; 3] {
    folders(encoder, readout, [Rounding::Cpu, Rounding::Gpu, Rounding::GpuInBf16], cache)
}

fn folders<const N: usize>(encoder: &Path, readout: Readout, roundings: [Rounding; N], cache: &Path) -> [PathBuf; N] {
    let files =
        VISION_FILES.map(|name| encoder.join(name)).into_iter().chain(weight_files(encoder).unwrap_or_default());
    let files: Vec<_> = files.map(|file| Digest::of_file(&file).ok()).collect();
    let identity = |rounding| Digest::of_json(&(FEATURE_VERSION, &files, readout, rounding));
    roundings.map(|rounding| cache.join("features").join(identity(rounding).short()))
}

/// An entry is little-endian floats, then their SHA-256 in hexadecimal. `None` if it is missing or damaged.
fn read_entry(entry: &Path) -> Option<Vec<f32>> {
    let bytes = std::fs::read(entry).ok()?;
    let (floats, checksum) = bytes.split_last_chunk::<64>()?;
    let is_sound = Digest::of(floats).to_string().as_bytes() == checksum;
    is_sound.then(|| floats.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}

fn write_entry(entry: &Path, features: &[f32]) -> Result<()> {
    let mut bytes: Vec<u8> = features.iter().flat_map(|value| value.to_le_bytes()).collect();
    bytes.extend(Digest::of(&bytes).to_string().bytes());
    write_atomically(entry, &bytes, Durability::Disposable)
}

/// Packed RGB, as an encoder takes it.
pub fn framed(jpeg: &[u8], Framing { side, crop }: Framing) -> Result<Vec<u8>> {
    let picture = picture::from_jpeg(jpeg).context("a picture in the dataset is damaged: run `hvo build` again")?;
    Ok(picture::resize(&picture, side, side, crop)?.into_raw())
}
