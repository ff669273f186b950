//! A frozen encoder's features, computed once and cached by content.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use hvo_model::compute::{Compute, Device, on_every_core};
use hvo_model::encoders::{CONFIG, Framing, FrozenVision, PREPROCESSOR, Readout, weights_in};
use hvo_model::methods::VisualInput;
use hvo_model::weights::write_npy;

use super::folder::RunFolder;
use super::hub::{self, Modality};
use crate::digest::Digest;
use crate::export::Extractor;
use crate::files::{Durability, create_folder, write_atomically};
use crate::media::{Jpegs, picture};
use crate::workspace::Workspace;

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

fn folders<const N: usize>(encoder: &Path, readout: Readout, roundings: [Rounding; N], cache: &Path) -> [PathBuf; N] {
    let files = [encoder.join(CONFIG), encoder.join(PREPROCESSOR), weights_in(encoder)];
    let files = files.map(|file| Digest::of_file(&file).ok());
    let identity = |rounding| Digest::of_json(&(FEATURE_VERSION, files, readout, rounding));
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

/// Steps on their way through the encoder. A batch takes the pictures that are next, of whichever steps.
struct Queue<'a> {
    features: &'a Features,
    steps: VecDeque<Waiting>,
    /// The distinct pictures of those steps, in order: first the ones that are encoded, and then the rest as RGB.
    encoded: Vec<Vec<f32>>,
    decoded: Vec<Vec<u8>>,
}

struct Waiting {
    entry: PathBuf,
    /// How often each of its distinct pictures stands in a row. A short clip repeats frames.
    repeats: Vec<usize>,
}

impl<'a> Queue<'a> {
    fn new(features: &'a Features) -> Self {
        Self { features, steps: VecDeque::new(), encoded: Vec::new(), decoded: Vec::new() }
    }

    fn push(&mut self, entry: PathBuf, jpegs: &Jpegs) -> Result<()> {
        let mut repeats = Vec::new();
        for run in jpegs.chunk_by(|a, b| a == b) {
            self.decoded.push(framed(&run[0], self.features.encoder.framing())?);
            repeats.push(run.len());
        }
        self.steps.push_back(Waiting { entry, repeats });
        Ok(())
    }

    fn encode_full_batches(&mut self) -> Result<()> {
        let left_over = self.decoded.len() % self.features.encoder.batch_size();
        self.encode(self.decoded.len() - left_over).map(drop)
    }

    fn encode_all(&mut self) -> Result<Vec<Vec<f32>>> {
        self.encode(self.decoded.len())
    }

    /// Caches and returns the features of the steps that so many more pictures complete.
    fn encode(&mut self, pictures: usize) -> Result<Vec<Vec<f32>>> {
        let pictures: Vec<Vec<u8>> = self.decoded.drain(..pictures).collect();
        self.encoded.extend(self.features.encoder.encode(&pictures)?);
        let mut complete = Vec::new();
        while let Some(step) = self.steps.pop_front_if(|step| step.repeats.len() <= self.encoded.len()) {
            let distinct = self.encoded.drain(..step.repeats.len()).zip(step.repeats);
            let features: Vec<f32> = distinct.flat_map(|(features, repeats)| features.repeat(repeats)).collect();
            write_entry(&step.entry, &features)?;
            complete.push(features);
        }
        Ok(complete)
    }
}

/// Gives a benchmark its features.
struct Embeddings {
    encoder: String,
    features: Features,
}

pub fn extractor(encoder: &str, compute: Compute, cache: &Path) -> Result<Box<dyn Extractor>> {
    let features = Features::open(&hub::fetch(encoder, Modality::Vision)?, Readout::Embedding, compute, cache)?;
    Ok(Box::new(Embeddings { encoder: encoder.to_owned(), features }))
}

impl Extractor for Embeddings {
    fn encoder(&self) -> &str {
        &self.encoder
    }

    fn prepare(&self, steps: &mut (dyn Iterator<Item = Result<Jpegs>> + Send)) -> Result<()> {
        self.features.fill(steps)
    }

    /// As `[steps, frames, width]`. A picture is a clip of one frame.
    fn write(&self, steps: &[Jpegs], file: &Path) -> Result<()> {
        create_folder(&file.with_file_name(""))?;
        let frames = steps.first().map_or(1, Vec::len);
        write_npy(file, &self.features.of(steps)?.concat(), &[steps.len() as i64, frames as i64, -1])
    }
}

/// The folders of the cache that the workspace's runs read.
pub fn features_in_use(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let mut in_use = Vec::new();
    for (_, run) in RunFolder::all_in(workspace) {
        let definition = run.definition()?;
        if let Some((encoder, VisualInput::Frames(readout) | VisualInput::Picture(readout))) =
            run.encoders(&definition).vision.zip(definition.method.visual_input())
        {
            let roundings = [Rounding::Cpu, Rounding::Gpu, Rounding::GpuInBf16];
            in_use.extend(folders(encoder, readout, roundings, &workspace.cache));
        }
    }
    Ok(in_use)
}

/// Packed RGB, as an encoder takes it.
pub fn framed(jpeg: &[u8], Framing { side, crop }: Framing) -> Result<Vec<u8>> {
    let picture = picture::from_jpeg(jpeg).context("a picture in the dataset is damaged: run `hvo build` again")?;
    Ok(picture::resize(&picture, side, side, crop)?.into_raw())
}
