//! One video for all of a procedure's steps, and what is said in it.

use serde::{Deserialize, Serialize};
use url::Url;

use super::Procedure;

/// Text with its time: a chapter, a subtitle, or a sentence of speech.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    /// Times are in seconds, as a player shows them.
    pub start: f64,
    pub end: f64,
    pub text: String,
}

/// The input of alignment. It is not stored, so narration reaches a dataset only as a step's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recording {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<Url>,
    /// The duration is in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub speech: Vec<Cue>,
}

impl Procedure {
    /// Returns the recording's video, or else the one that all steps share.
    pub fn whole_video(&self) -> Option<&Url> {
        let first = self.steps.first().and_then(|step| step.video.as_ref());
        let shared = first.filter(|&video| self.steps.iter().all(|step| step.video.as_ref() == Some(video)));
        self.recording.video.as_ref().or(shared)
    }

    /// Keeps this recording, id and group, and takes the steps and everything else from `written`.
    pub fn with_steps_of(self, mut written: Self) -> Self {
        let video = self.whole_video().cloned();
        for step in written.steps.iter_mut().filter(|step| step.is_timed() && step.video.is_none()) {
            step.video.clone_from(&video);
        }
        let Self { id, group, title, split, mut recording, .. } = self;
        recording.video = video;
        let title = if written.title.is_empty() { title } else { written.title };
        Self { id, group, title, split: written.split.or(split), recording, ..written }
    }

    pub fn is_narrated(&self) -> bool {
        self.whole_video().is_some() || !self.recording.speech.is_empty()
    }

    /// Whether it has a recording, but no step has times or a clip of its own yet.
    pub fn awaits_times(&self) -> bool {
        let is_placed = |step: &super::Step| {
            step.is_timed() || step.video.as_ref().is_some_and(|own| Some(own) != self.whole_video())
        };
        self.is_narrated() && !self.steps.iter().any(is_placed)
    }
}
