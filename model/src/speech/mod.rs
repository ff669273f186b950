//! Timed transcription with Whisper (Radford et al., 2022).
//!
//! No window is conditioned on the text before it. So windows can be batched, and a mistake cannot spread.

mod hypothesis;
mod mel;
pub mod miniature;
mod network;
mod vocabulary;
mod whisper;
mod window;

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;

use anyhow::Result;

use self::hypothesis::Ending;
use self::whisper::DecodedWindow;
pub use self::whisper::Whisper;
pub use self::window::RATE;
use self::window::{TICK, Window, Windows};

/// The number of windows that are decoded together.
const BATCH: usize = 16;
/// One second, in ticks. A shorter remainder is not decoded again, and less than this counts as no progress.
const LEAST_TICKS: usize = RATE / TICK;
/// A window that yields only a repetition loop is decoded again in halves, until it is this short.
const TOO_SHORT_TO_HALVE: usize = 6 * LEAST_TICKS;

pub struct Transcript {
    /// The language that was given, or else that of most of the speech. `None` if nobody speaks.
    pub language: Option<String>,
    /// Each other language that was heard, with the second at which it first was.
    pub other_languages: Vec<(String, f64)>,
    /// The phrases in order, with their times in seconds.
    pub speech: Vec<(Range<f64>, String)>,
}

fn decode_recording(
    audio: impl Read,
    mut decode_windows: impl FnMut(&[Window]) -> Result<Vec<DecodedWindow>>,
    mut on_progress: impl FnMut(f64),
) -> Result<Vec<(Range<f64>, String)>> {
    let mut recording = Windows::new(audio);
    let mut waiting = VecDeque::new();
    let mut speech: Vec<(Range<f64>, String)> = Vec::new();
    loop {
        while waiting.len() < BATCH
            && let Some(window) = recording.next_window()?
        {
            waiting.push_back(window);
        }
        let batch: Vec<Window> = waiting.drain(..waiting.len().min(BATCH)).collect();
        if batch.is_empty() {
            speech.sort_by(|(a, _), (b, _)| a.start.total_cmp(&b.start));
            return Ok(speech);
        }
        for (window, DecodedWindow { phrases, ending }) in batch.iter().zip(decode_windows(&batch)?) {
            let is_speechless = phrases.is_empty() && ending == Ending::Whole;
            let again = if is_speechless { window.quiet_ticks() } else { undecoded_ticks(window.ticks(), ending) };
            speech.extend(phrases.into_iter().filter_map(|(ticks, text)| Some((window.sounding(ticks)?, text))));
            waiting.extend(again.into_iter().filter_map(|ticks| window.part(ticks)));
        }
        on_progress(recording.passed());
    }
}

/// Each range is shorter than the window, so decoding terminates.
fn undecoded_ticks(ticks: usize, ending: Ending) -> Vec<Range<usize>> {
    match ending {
        Ending::BrokenOff(at) if at + LEAST_TICKS > ticks => Vec::new(),
        Ending::BrokenOff(at) if at >= LEAST_TICKS => std::iter::once(at..ticks).collect(),
        Ending::BrokenOff(at) if ticks > TOO_SHORT_TO_HALVE => vec![at..ticks / 2, ticks / 2..ticks],
        Ending::BrokenOff(_) | Ending::Whole => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::window::tests::humming;
    use super::*;

    /// Each burst is a phrase. It loses its way in a window of over `most_ticks`, and stops after `most_phrases`.
    fn listener(most_ticks: usize, most_phrases: usize) -> impl Fn(&[Window]) -> Result<Vec<DecodedWindow>> {
        let decode_windows = move |window: &Window| {
            if window.ticks() > most_ticks {
                return DecodedWindow { phrases: Vec::new(), ending: Ending::BrokenOff(0) };
            }
            let hums = |tick: usize| window.samples.get(tick * TICK).is_some_and(|&sample| sample > 0.0);
            let ends = (1..=window.ticks()).filter(|&tick| hums(tick - 1) && !hums(tick));
            let edges: Vec<usize> = [0].into_iter().chain(ends).collect();
            let phrases = edges.windows(2).take(most_phrases).map(|edge| (edge[0]..edge[1], "hum".into())).collect();
            let is_cut = edges.len() > most_phrases + 1;
            DecodedWindow {
                phrases,
                ending: if is_cut { Ending::BrokenOff(edges[most_phrases]) } else { Ending::Whole },
            }
        };
        move |windows| Ok(windows.iter().map(decode_windows).collect())
    }

    #[test]
    fn what_a_window_leaves_unsaid_is_heard_again_and_all_is_timed_to_its_sound() {
        let bursts: Vec<Range<f64>> = (0..90).map(|at| f64::from(4 * at + 40)..f64::from(4 * at + 42)).collect();
        let decoded = |listener| decode_recording(&humming(&bursts)[..], listener, |_| ()).unwrap();
        for most_phrases in [99, 2] {
            let times: Vec<_> =
                decoded(listener(usize::MAX, most_phrases)).into_iter().map(|(times, _)| times).collect();
            assert_eq!(times, bursts);
        }
        let in_halves: f64 = decoded(listener(500, 99)).iter().map(|(times, _)| times.end - times.start).sum();
        assert!((in_halves - 180.0).abs() < 1e-6, "{in_halves}");
        assert_eq!(decoded(listener(0, 99)), []);
    }

    #[test]
    fn quiet_speech_after_a_loud_jingle_is_heard_on_its_own() {
        let jingle = std::iter::repeat_n(i16::MAX, 4 * RATE).flat_map(i16::to_ne_bytes);
        let audio: Vec<u8> = jingle.chain(humming(&[1.0..3.0, 4.0..6.0])).collect();
        let deafened = |windows: &[Window]| {
            let mut decoded = listener(usize::MAX, 99)(windows)?;
            let loud = decoded.iter_mut().zip(windows).filter(|(_, window)| window.samples[0] > 0.9);
            loud.for_each(|(decoded, _)| decoded.phrases.clear());
            Ok(decoded)
        };
        let heard = decode_recording(&audio[..], deafened, |_| ()).unwrap();
        assert_eq!(heard, [(5.0..7.0, "hum".into()), (8.0..10.0, "hum".into())]);
    }
}
