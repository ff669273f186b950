//! Transcribes recordings with Whisper, and caches each transcript under the recording's hash.

mod subtitles;
mod tracks;

use std::io::BufReader;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvo_core::console::{Progress, clock, note};
use hvo_core::procedure::{Cue, base_language};
use hvo_core::settings::{DeviceChoice, Precision};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::cache::CacheEntry;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::stamps::state_of_files;
use hvo_media::{AudioFormat, AudioTrack, MediaError, RecordingFile, unreadable};
use hvo_model::compute::{Compute, catch_torch_panic, open_device, prepare_process};
use hvo_model::speech::{RATE, Whisper};
use serde::{Deserialize, Serialize};

pub use self::subtitles::SubtitleFormat;
use crate::hub::{self, Modality};
use crate::settings::Settings;

/// Increase this whenever the same recording and model would give another transcript.
const VERSION: u32 = 2;
const PCM: AudioFormat = AudioFormat { rate: RATE as u32, channels: 1 };

#[derive(Serialize, Deserialize)]
pub struct Transcript {
    /// This is `None` if nobody speaks.
    pub language: Option<String>,
    pub speech: Vec<Cue>,
}

/// A transcript as it is cached, with what the user is told each time that it is used.
#[derive(Serialize, Deserialize)]
struct Annotated {
    #[serde(flatten)]
    transcript: Transcript,
    #[serde(default)]
    notes: Vec<String>,
}

/// The model is loaded only when a recording needs it.
pub struct Transcriber {
    model: String,
    language: Option<String>,
    track: Option<NonZeroUsize>,
    device: DeviceChoice,
    cache: PathBuf,
    timeout: u32,
    whisper: Option<Whisper>,
}

impl Transcriber {
    pub fn new(workspace: &Workspace, settings: &Settings, device: DeviceChoice, language: Option<&str>) -> Self {
        Self {
            model: settings.speech.model.clone(),
            language: language.map(base_language),
            track: settings.speech.track,
            device,
            cache: workspace.cache.join("speech"),
            timeout: settings.media.timeout,
            whisper: None,
        }
    }

    /// Returns the language that the user has named.
    pub fn language(&self) -> Option<&str> {
        self.language.as_deref()
    }

    pub fn recorded(&self, path: &Path) -> RecordingFile {
        RecordingFile { path: path.to_owned(), timeout: self.timeout }
    }

    /// A caller that has read the tracks passes them, since reading them takes a pass over the whole file.
    pub fn transcribe(&mut self, path: &Path, tracks: Option<Vec<AudioTrack>>) -> Result<Transcript, MediaError> {
        let Annotated { transcript, notes } = self.cached_or_heard(path, tracks)?;
        notes.iter().for_each(|remark| note!("{}: {remark}", path.display()));
        Ok(transcript)
    }

    fn cached_or_heard(&mut self, path: &Path, tracks: Option<Vec<AudioTrack>>) -> Result<Annotated, MediaError> {
        let media = Digest::of_file(path).or_else(|cause| unreadable(format!("it cannot be read: {cause}")))?;
        // The cache key needs the model, which must not be downloaded before the audio is known to be readable.
        if hub::is_available_offline(&self.model, Modality::Text)
            && let Some(transcript) = self.entry(media)?.read_json()
        {
            return Ok(transcript);
        }
        // This also rejects a truncated file, which would otherwise pass for a shorter recording.
        let tracks = tracks.map_or_else(|| self.recorded(path).tracks().map(|all| all.audio), Ok)?;
        let heard = self.first_track_with_speech(path, &tracks)?;
        self.entry(media)?.write_json(&heard)?;
        Ok(heard)
    }

    fn first_track_with_speech(&mut self, path: &Path, all: &[AudioTrack]) -> Result<Annotated, MediaError> {
        let recorded = self.recorded(path);
        let mut silent = None;
        for at in tracks::to_try(all, self.track, self.language())? {
            let sound = recorded.audio(&all[at], PCM)?;
            let mut heard = catch_torch_panic(|| self.run_whisper(sound.as_file(), path))?;
            if !heard.transcript.speech.is_empty() {
                heard.notes.extend((all.len() > 1 && self.track.is_none()).then(|| tracks::choice_among(all, at)));
                return Ok(heard);
            }
            silent = Some(heard);
        }
        silent.map_or_else(|| unreadable("it has no sound"), Ok)
    }

    fn folder(&self) -> Result<PathBuf> {
        Ok(hub::fetch(&self.model, Modality::Text).context("the setting speech.model")?.canonicalize()?)
    }

    fn entry(&self, media: Digest) -> Result<CacheEntry> {
        let model = state_of_files([&*self.folder()?]);
        Ok(CacheEntry::nested(&self.cache, Digest::of_json(&(VERSION, media, model, &self.language, self.track))))
    }

    fn run_whisper(&mut self, sound: &std::fs::File, path: &Path) -> Result<Annotated> {
        let whisper = match self.whisper.take() {
            Some(whisper) => whisper,
            None => {
                prepare_process();
                let compute = Compute::for_features(open_device(self.device)?, Precision::Auto);
                Whisper::open(&self.folder()?, compute)?
            }
        };
        let whisper = self.whisper.insert(whisper);
        let seconds = sound.metadata()?.len() / PCM.bytes_of(RATE as u64);
        let name = path.file_name().unwrap_or_default().display();
        let progress = Progress::new(&format!("seconds heard of {name}"), seconds as usize);
        let mut shown = 0;
        let show = |done: f64| progress.advance(done as usize - std::mem::replace(&mut shown, done as usize));
        let heard = whisper.transcribe(BufReader::new(sound), self.language.as_deref(), show)?;
        let to_the_millisecond = |seconds: f64| (seconds * 1e3).round() / 1e3;
        let cue = |(seconds, text): (std::ops::Range<f64>, String)| Cue {
            start: to_the_millisecond(seconds.start),
            end: to_the_millisecond(seconds.end),
            text,
        };
        let remark = |(other, seconds): &(String, f64)| match &self.language {
            Some(given) => {
                format!("at {} it sounds like {other}, but is written in {given}, as --language says", clock(*seconds))
            }
            None => format!(
                "at {} it is written in {other}, unlike most of it. --language keeps to one language",
                clock(*seconds)
            ),
        };
        let notes = heard.other_languages.iter().map(remark).collect();
        let transcript = Transcript { language: heard.language, speech: heard.speech.into_iter().map(cue).collect() };
        Ok(Annotated { transcript, notes })
    }
}
