//! Finds the times of steps in a narrated recording.

mod edges;
mod output;
mod placing;
mod scores;
mod wording;

use std::ops::Range;

use hvo_core::console::{clock, count, note};
use hvo_core::procedure::{Cue, MAX_SECONDS, Procedure, Recording, Step, TimedBy, base_language, full_text};
use hvo_data::import::AlignFn;
use hvo_media::{MediaError, RecordingFile, Subtitles, Tracks, unreadable};
use hvo_model::methods::Server;
use hvo_source::speech_in_track;
use itertools::Itertools;

pub use self::output::{AlignmentFile, Clips};
use self::placing::Placement;
pub use self::scores::AlignmentScores;
use crate::speech::Transcriber;

pub struct Aligner {
    pub transcriber: Transcriber,
    /// This chat server rewrites proposed steps as instructions.
    pub server: Option<Box<dyn Server>>,
    /// Whether to propose steps even for a procedure that has some.
    pub always_proposes: bool,
}

pub struct Aligned {
    /// A step that is not found has no times.
    pub procedure: Procedure,
    pub is_proposed: bool,
    /// This is set if the video is a local file with a video track.
    video: Option<RecordingFile>,
    /// These are the spans that the input had. Only scoring reads them.
    given: Vec<Option<Range<f64>>>,
}

impl Aligner {
    /// Makes the function that an import calls. It rejects a weak alignment.
    pub fn for_import(mut self, min_confidence: f64) -> AlignFn {
        Box::new(move |procedure| {
            let aligned = self.align(procedure)?;
            aligned.weakness(min_confidence).map_or(Ok(aligned.procedure), unreadable)
        })
    }

    pub fn align(&mut self, procedure: Procedure) -> Result<Aligned, MediaError> {
        let (recording, video) = self.load_recording(&procedure)?;
        let Recording { speech, duration, .. } = &recording;
        let duration = duration.unwrap_or_default();
        let is_proposed = self.always_proposes || procedure.steps.is_empty();
        let (mut steps, mut spans) = if is_proposed {
            self.propose(&procedure.title, speech, duration)?
        } else {
            let texts = procedure.steps.iter().map(|step| full_text(&step.headline, &step.text)).collect_vec();
            if texts.iter().all(String::is_empty) {
                return unreadable("its steps have no text to look for");
            }
            (procedure.steps.clone(), placing::place(&texts, speech, duration))
        };

        let near_edges = edges::surroundings(spans.iter().flatten(), duration);
        let cuts = video.as_ref().map(|video| video.shot_cuts(near_edges)).transpose()?.unwrap_or_default();
        edges::snap(spans.iter_mut().flatten(), speech, &cuts);
        for (step, placed) in steps.iter_mut().zip(spans) {
            step.video = recording.video.clone().filter(|_| placed.is_some());
            step.start = placed.as_ref().map(|placed| placed.seconds.start);
            step.end = placed.as_ref().map(|placed| placed.seconds.end);
            step.confidence = Some(placed.map_or(0.0, |placed| (placed.confidence * 1e3).round() / 1e3));
        }

        let given = scores::spans_of(&procedure.steps, duration);
        let procedure = if is_proposed { procedure.without_other_orders() } else { procedure };
        let procedure = Procedure { recording, steps, timed_by: Some(TimedBy::Model), ..procedure };
        Ok(Aligned { procedure, is_proposed, video, given })
    }

    /// Fills in the duration and the speech, which comes from the record, embedded subtitles or Whisper, in that order.
    fn load_recording(&mut self, procedure: &Procedure) -> Result<(Recording, Option<RecordingFile>), MediaError> {
        let video = procedure.whole_video().cloned();
        let path = video.as_ref().and_then(|url| url.to_file_path().ok().filter(|_| url.scheme() == "file"));
        let mut speech = procedure.recording.speech.clone();
        let mut duration = procedure.recording.duration;
        let mut with_video_track = None;
        match path {
            Some(path) if path.is_file() => {
                let recorded = self.transcriber.recorded(&path);
                let Tracks { seconds, has_video, audio, subtitles } = recorded.tracks()?;
                if speech.is_empty() {
                    speech = self.speech_among(subtitles);
                }
                if speech.is_empty() {
                    speech = self.transcriber.transcribe(&path, Some(audio))?.speech;
                }
                duration = Some((seconds * 1e3).floor() / 1e3);
                with_video_track = has_video.then_some(recorded);
            }
            _ if !speech.is_empty() => {}
            Some(path) => return unreadable(format!("there is no video {}", path.display())),
            None if video.is_some() => {
                return unreadable("its video is not on this machine: download it, and name the file");
            }
            None => {
                return unreadable(
                    "it has no `video` and no `speech`. For a list of steps, name the video and --steps",
                );
            }
        }

        let duration = duration.unwrap_or_else(|| speech.iter().map(|cue| cue.end).fold(0.0, f64::max));
        if duration > MAX_SECONDS {
            return unreadable(format!("it lasts {duration} seconds; the limit is {MAX_SECONDS}"));
        }
        let first_start = speech.iter().map(|cue| cue.start).reduce(f64::min);
        let speech = without_overlaps(speech, duration);
        if speech.is_empty() {
            return unreadable(match first_start.map(|start| start as u64) {
                Some(start) => format!(
                    "its subtitles start at {}:{:02}:{:02}, after the video ends at {}. Shift them to start at 0",
                    start / 3_600,
                    start / 60 % 60,
                    start % 60,
                    clock(duration)
                ),
                None => format!("nothing is said in its {duration} seconds"),
            });
        }
        Ok((Recording { video, duration: Some(duration), speech }, with_video_track))
    }

    /// Returns the speech of the first track that may be in the requested language.
    fn speech_among(&self, tracks: Vec<Subtitles>) -> Vec<Cue> {
        let may_be_wanted = |track: &Subtitles| {
            let own = base_language(&track.language);
            self.transcriber.language().is_none_or(|wanted| [wanted, "und", ""].contains(&&*own))
        };
        tracks.into_iter().find(may_be_wanted).map_or(Vec::new(), |track| speech_in_track(track.cues))
    }

    fn propose(
        &self,
        title: &str,
        speech: &[Cue],
        duration: f64,
    ) -> Result<(Vec<Step>, Vec<Option<Placement>>), MediaError> {
        let mut proposed = Vec::new();
        let mut bad_replies = 0;
        for placed in placing::propose(speech, duration) {
            let Some(Cue { start, end, text: narration }) = wording::narration_in(speech, &placed.seconds) else {
                continue;
            };
            let placed = Placement { seconds: start..end, ..placed };
            let worded = self.server.as_deref().map(|server| wording::worded(server, title, &narration)).transpose()?;
            bad_replies += usize::from(worded == Some(None));
            proposed.push((Step { text: worded.flatten().unwrap_or(narration), ..Step::default() }, Some(placed)));
        }
        if bad_replies > 0 {
            note!("The model has not worded {}, for which the narration stands.", count(bad_replies, "step"));
        }
        if proposed.is_empty() {
            return unreadable("too little is said in it to propose a step");
        }
        Ok(proposed.into_iter().unzip())
    }
}

/// Sorts the cues and removes overlaps. A cue without an end lasts until the next one.
fn without_overlaps(mut speech: Vec<Cue>, duration: f64) -> Vec<Cue> {
    speech.retain(|cue| cue.start < duration);
    speech.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut next_start = duration;
    for cue in speech.iter_mut().rev() {
        cue.end = if cue.end > cue.start { cue.end.min(next_start) } else { next_start };
        next_start = cue.start;
    }
    speech
}

impl Aligned {
    fn duration(&self) -> f64 {
        self.procedure.recording.duration.unwrap_or_default()
    }

    /// Returns the reason to reject it, if no written step was found, or if their mean confidence is below `least`.
    pub fn weakness(&self, least: f64) -> Option<String> {
        let steps = &self.procedure.steps;
        let mean = steps.iter().filter_map(|step| step.confidence).sum::<f64>() / steps.len() as f64;
        let found = steps.iter().filter(|step| step.is_timed()).count();
        (!self.is_proposed && (mean < least || found == 0)).then(|| {
            format!(
                "its alignment is weak: {found} of {} found, with a mean confidence of {mean:.2} where \
                 align.min_confidence is {least}. Are these the steps of that video, in its language?",
                count(steps.len(), "step")
            )
        })
    }
}
