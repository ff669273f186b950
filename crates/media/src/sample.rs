//! Samples a build's images and clips into the cache.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::workspace::digest::Digest;
use serde::{Deserialize, Serialize};

use super::appearance::{Appearance, Thumbnail};
use super::cache::Resized;
use super::pool::{self, Work};
use super::worker::Task;
use super::{Cache, Images, MediaError, MediaFile, MediaPart, Sampled, Span, clips, images, unreadable};

const MAX_IMAGE_BYTES: u64 = 256 << 20;

/// A file's hash, and the part of it to sample.
pub type MediaKey = (Digest, MediaPart);
/// The error is the reason for a rejection.
pub type SampleResult = Result<Sampled, String>;

/// All the wanted parts of one file, so that a long video is opened once for all its steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SampleTask {
    file: MediaFile,
    parts: Vec<MediaPart>,
    cache: Cache,
}

/// Returns every result from the cache, and samples those that are missing. No worker starts if none is.
pub fn sample_all(
    wanted: BTreeMap<MediaKey, MediaFile>,
    cache: &Cache,
    workers: usize,
) -> Result<HashMap<MediaKey, SampleResult>> {
    let mut outcomes = HashMap::new();
    let mut tasks = BTreeMap::new();
    for ((digest, part), file) in wanted {
        match cache.outcome(digest, part) {
            Some(outcome) => {
                outcomes.insert((digest, part), outcome);
            }
            None => tasks
                .entry(digest)
                .or_insert(SampleTask { file, parts: Vec::new(), cache: cache.clone() })
                .parts
                .push(part),
        }
    }
    let tasks: Vec<SampleTask> = tasks.into_values().collect();
    let progress = Progress::new("sampling clips and images", tasks.iter().map(Work::size).sum());
    for (task, result) in pool::run(tasks, workers, cache.settings.timeout, &progress)? {
        let results = result.unwrap_or_else(|reason| vec![Err(reason); task.parts.len()]);
        outcomes.extend(task.parts.iter().map(|&part| (task.file.digest, part)).zip(results));
    }
    Ok(outcomes)
}

impl Work for SampleTask {
    type Reply = Vec<SampleResult>;

    fn size(&self) -> usize {
        self.parts.len()
    }

    fn task(&self) -> Task {
        Task::Sample(self.clone())
    }

    fn split(self) -> Vec<Self> {
        self.parts.iter().map(|&part| Self { parts: vec![part], ..self.clone() }).collect()
    }

    /// Errors in the content are cached. A missing or changed file is not, since it may come back.
    fn perform(&self) -> Result<Vec<SampleResult>, MediaError> {
        let MediaFile { path, digest } = &self.file;
        match Digest::of_file(path) {
            Ok(found) if found == *digest => {}
            Ok(_) => {
                return unreadable("the file has changed since it was stored: import it again, or run `hvo verify`");
            }
            Err(cause) => return unreadable(format!("the file cannot be read: {cause}")),
        }
        let span_of = |part: &MediaPart| if let MediaPart::Clip(span) = part { Some(*span) } else { None };
        let spans: Vec<Span> = self.parts.iter().filter_map(span_of).collect();
        let mut clips = match spans.is_empty() {
            true => Vec::new(),
            false => split_errors(clips::sample(path, &spans, &self.cache.settings))?
                .unwrap_or_else(|reason| spans.iter().map(|_| Err(reason.clone())).collect()),
        }
        .into_iter();
        let store = |&part: &MediaPart| {
            let result = match part {
                MediaPart::Picture => split_errors(self.sample_image())?,
                MediaPart::Clip(_) => clips.next().expect("there is a result for each span"),
            };
            Ok(self.cache.put(*digest, part, result)?)
        };
        self.parts.iter().map(store).collect()
    }
}

/// Separates the file's errors, which are results to cache, from the machine's, which are fatal.
fn split_errors<T>(result: Result<T, MediaError>) -> Result<Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(MediaError::Unreadable(reason)) => Ok(Err(reason)),
        Err(MediaError::Fatal(error)) => Err(error),
    }
}

impl SampleTask {
    fn sample_image(&self) -> Result<Resized, MediaError> {
        let settings = &self.cache.settings;
        if fs::metadata(&self.file.path).map_err(anyhow::Error::from)?.len() > MAX_IMAGE_BYTES {
            return unreadable(format!("the image is over the limit of {} MB", MAX_IMAGE_BYTES >> 20));
        }
        let bytes = fs::read(&self.file.path).map_err(anyhow::Error::from)?;
        let image = images::read(&bytes, settings.picture_size)?;
        let images = Images { image: images::to_jpeg(&image, settings.quality)?, ..Images::default() };
        Ok(Resized { seconds: 0.0, appearance: Appearance::of(&[&Thumbnail::of(&image)]), images })
    }
}
