//! Chooses among a recording's audio tracks.

use std::num::NonZeroUsize;

use hvo_core::console::count;
use hvo_core::procedure::base_language;
use hvo_media::{AudioTrack, MediaError, unreadable};
use itertools::Itertools;

/// Returns positions in `all`: that of the named track, or else those in the named language first, then the default.
pub fn to_try(
    all: &[AudioTrack],
    named: Option<NonZeroUsize>,
    language: Option<&str>,
) -> Result<Vec<usize>, MediaError> {
    let is_wanted = |track: &AudioTrack| language == Some(&*base_language(&track.language));
    match named.map(NonZeroUsize::get) {
        Some(number) if number <= all.len() => Ok(vec![number - 1]),
        Some(number) => unreadable(format!("speech.track is {number}, but it has {}", count(all.len(), "audio track"))),
        None => Ok((0..all.len()).sorted_by_key(|&at| (!is_wanted(&all[at]), !all[at].is_default)).collect()),
    }
}

pub fn choice_among(all: &[AudioTrack], chosen: usize) -> String {
    let label = |(number, track): (usize, &AudioTrack)| match &*track.language {
        "" | "und" => number.to_string(),
        language => format!("{number} ({language})"),
    };
    format!(
        "it has the audio tracks {}, and track {} is transcribed. --language or the setting speech.track chooses another",
        (1..).zip(all).map(label).join(", "),
        chosen + 1
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_track_or_language_comes_before_the_default() {
        let track = |language: &str, is_default| AudioTrack { stream: 0, language: language.into(), is_default };
        let all = [track("", false), track("spa", true), track("ger", false)];
        let tried = |number, language| to_try(&all, NonZeroUsize::new(number), language).ok();
        assert_eq!(tried(0, None).unwrap(), [1, 0, 2]);
        assert_eq!(tried(0, Some("de")).unwrap(), [2, 1, 0]);
        assert_eq!([tried(1, Some("de")), tried(4, None)], [Some(vec![0]), None]);
    }
}
