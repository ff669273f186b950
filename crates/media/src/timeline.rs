//! Chooses which frames of a clip to sample. It uses only integer arithmetic, so rounding never loses a frame.

use serde::{Deserialize, Serialize};

const MICROSECONDS: i128 = 1_000_000;
/// Annotations are often rounded up to a whole second. A span that ends later than this means the video was cut.
const END_TOLERANCE_SECONDS: f64 = 1.0;

/// A half-open interval of a video, in microseconds from the start of the file, as a player shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    /// `None` is the end of the video's last frame.
    pub end: Option<u64>,
}

impl Span {
    pub fn from_seconds(start: Option<f64>, end: Option<f64>) -> Self {
        let microseconds = |seconds: f64| (seconds * 1e6).round() as u64;
        Self { start: start.map_or(0, microseconds), end: end.map(microseconds) }
    }

    pub fn seconds(self) -> (f64, Option<f64>) {
        (self.start as f64 / 1e6, self.end.map(|end| end as f64 / 1e6))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SamplingRule {
    /// Divides the span equally, and takes the frame on screen at the middle of each part.
    Middles,
    /// Follows VOTA's released code, which counts frames and ignores their times. Where that gives a short clip too few
    /// frames, hvo repeats the last.
    Released,
}

/// When each displayed frame of a video is on screen.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// Presentation timestamps in ticks of the time base. They are sorted, and there is at least one.
    starts: Vec<i64>,
    end: i64,
    /// When the file starts and ends. If the audio is longer than the video, the first and last frames are held.
    file: std::ops::Range<i64>,
    /// Seconds per tick, as a numerator and a denominator.
    time_base: (i128, i128),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FrameChoice {
    /// The indices of the sampled frames. A short clip repeats some.
    pub frames: Vec<usize>,
    pub middle: usize,
    /// The frames that are on screen at any time in the span.
    pub shown: std::ops::RangeInclusive<usize>,
    /// Where the span starts, and how long it lasts.
    pub start_seconds: f64,
    pub seconds: f64,
}

impl Timeline {
    /// `last_duration` is in ticks; if it is unknown, the last frame lasts as long as the one before.
    pub fn new(starts: Vec<i64>, last_duration: i64, (numerator, denominator): (i32, i32)) -> Option<Self> {
        let last = *starts.last().filter(|_| numerator > 0 && denominator > 0 && starts.is_sorted())?;
        let before_last = starts.iter().rev().find(|&&start| start < last);
        let duration =
            if last_duration > 0 { last_duration } else { before_last.map_or(1, |&start| last.saturating_sub(start)) };
        let end = last.checked_add(duration).filter(|end| end.checked_sub(starts[0]).is_some())?;
        Some(Self { file: starts[0]..end, end, starts, time_base: (numerator.into(), denominator.into()) })
    }

    /// Extends the timeline to a file that starts `before` ticks before the video, and ends `after` ticks after it.
    pub fn within_file(self, before: i64, after: i64) -> Option<Self> {
        let file = self.starts[0].checked_sub(before.max(0))?..self.end.checked_add(after.max(0))?;
        file.end.checked_sub(file.start).map(|_| Self { file, ..self })
    }

    pub fn starts(&self) -> &[i64] {
        &self.starts
    }

    pub fn seconds_at(&self, index: usize) -> f64 {
        self.seconds_of(self.instant(self.starts[index]))
    }

    pub fn duration(&self) -> f64 {
        self.seconds_of(self.instant(self.file.end))
    }

    /// An *instant* counts units of `1 / (denominator * 10^6)` seconds, in which ticks and microseconds are whole.
    fn instant(&self, ticks: i64) -> i128 {
        i128::from(ticks - self.file.start) * self.time_base.0 * MICROSECONDS
    }

    fn seconds_of(&self, instant: i128) -> f64 {
        instant as f64 / (self.time_base.1 * MICROSECONDS) as f64
    }

    fn on_screen_at(&self, instant: i128) -> usize {
        self.starts.partition_point(|&start| self.instant(start) <= instant).saturating_sub(1)
    }

    /// The error says why the span does not fit the video.
    pub fn choose(&self, span: Span, count: usize, rule: SamplingRule) -> Result<FrameChoice, String> {
        let video_end = self.instant(self.file.end);
        let frames_end = self.instant(self.end);
        let instant_of = |time: u64| i128::from(time) * self.time_base.1;
        // A span with an open end is limited to the video stream where possible, even if the audio is longer.
        let start = if span == Span::default() { self.instant(self.starts[0]) } else { instant_of(span.start) };
        let end = span.end.map_or(if start < frames_end { frames_end } else { video_end }, instant_of);
        if start >= video_end || self.seconds_of(end - video_end) > END_TOLERANCE_SECONDS {
            let (edge, at) = if start >= video_end { ("starts", start) } else { ("ends", end) };
            return Err(format!(
                "the span {edge} at {:.2} s, but the video lasts {:.2} s",
                self.seconds_of(at),
                self.duration()
            ));
        }
        let end = end.min(video_end);
        if end <= start {
            return Err("the span is empty".into());
        }
        let middle_of = |part: usize, parts: usize| {
            self.on_screen_at(start + (end - start) * (2 * part as i128 + 1) / (2 * parts as i128))
        };
        let shown = self.on_screen_at(start)..=self.on_screen_at(end - 1);
        let frames = match rule {
            SamplingRule::Middles => (0..count).map(|part| middle_of(part, count)).collect(),
            SamplingRule::Released => {
                released_rule(shown.end() - shown.start() + 1, count).map(|frame| shown.start() + frame).collect()
            }
        };
        Ok(FrameChoice {
            frames,
            middle: middle_of(0, 1),
            shown,
            start_seconds: self.seconds_of(start),
            seconds: self.seconds_of(end - start),
        })
    }
}

fn released_rule(frames: usize, count: usize) -> impl Iterator<Item = usize> {
    let taken = frames.min(count);
    let edge = move |part: usize| ((frames - 1) as f64 / taken as f64 * part as f64).round_ties_even() as usize;
    (0..count).map(move |part| part.min(taken - 1)).map(move |part| (edge(part) + edge(part + 1)) / 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use hvo_core::random::Rng;

    fn at_25_fps(frames: i64) -> Timeline {
        Timeline::new((0..frames).map(|frame| 7_000 + frame * 512).collect(), 0, (1, 12_800)).unwrap()
    }

    fn span(start: f64, end: f64) -> Span {
        Span::from_seconds(Some(start), Some(end))
    }

    #[test]
    fn frames_are_at_the_middles_of_equal_spans_and_short_clips_repeat() {
        let choose = |frames, count| at_25_fps(frames).choose(Span::default(), count, SamplingRule::Middles).unwrap();
        assert_eq!(choose(100, 4).frames, [12, 37, 62, 87]);
        // A middle that falls on the edge between two frames belongs to the later one.
        assert_eq!((choose(8, 4).frames, choose(8, 4).middle), (vec![1, 3, 5, 7], 4));
        assert_eq!(choose(3, 6).frames, [0, 0, 1, 1, 2, 2]);
    }

    #[test]
    fn a_frame_that_stays_long_is_sampled_often() {
        let timeline = Timeline::new(vec![0, 100, 200, 700], 100, (1, 1_000)).unwrap();
        let choice = timeline.choose(Span::default(), 8, SamplingRule::Middles).unwrap();
        assert_eq!(choice.frames, [0, 1, 2, 2, 2, 2, 2, 3]);
    }

    #[test]
    fn one_second_at_25_fps_is_25_frames_wherever_it_starts() {
        for first in 0..200 {
            let start = first as f64 * 0.04;
            let choice = at_25_fps(250).choose(span(start, start + 1.0), 25, SamplingRule::Middles).unwrap();
            assert_eq!(choice.shown, first..=first + 24);
            assert_eq!(choice.frames, Vec::from_iter(choice.shown));
        }
    }

    #[test]
    fn a_span_past_the_end_is_refused_unless_it_is_rounding() {
        let choose = |start, end| at_25_fps(50).choose(span(start, end), 4, SamplingRule::Middles);
        assert_eq!(choose(1.0, 2.9).unwrap().seconds, 1.0);
        assert_eq!(choose(1.0, 3.5).unwrap_err(), "the span ends at 3.50 s, but the video lasts 2.00 s");
        assert_eq!(choose(2.0, 2.5).unwrap_err(), "the span starts at 2.00 s, but the video lasts 2.00 s");
    }

    #[test]
    fn times_count_from_the_files_start_and_the_outer_frames_are_held() {
        // The file has one second of audio, two of video, and three more of audio.
        let timeline = at_25_fps(50).within_file(12_800, 3 * 12_800).unwrap();
        let frames = |span| timeline.choose(span, 2, SamplingRule::Middles).unwrap().frames;
        assert_eq!([span(0.0, 1.0), span(1.0, 3.0), span(4.0, 6.0)].map(frames), [[0, 0], [12, 37], [49, 49]]);
        assert_eq!(frames(Span::default()), [12, 37]);
    }

    #[test]
    fn the_released_rule_rounds_halves_to_even() {
        // 11 frames in 4 parts: edges at 0, 2.5, 5, 7.5 and 10 round to 0, 2, 5, 8 and 10.
        assert_eq!(released_rule(11, 4).collect::<Vec<_>>(), [1, 3, 6, 9]);
        assert_eq!(released_rule(3, 5).collect::<Vec<_>>(), [0, 1, 1, 1, 1]);
    }

    #[test]
    fn chosen_frames_are_on_screen_at_their_times_in_random_videos() {
        let mut rng = Rng::new(4);
        for _ in 0..1_000 {
            let mut edges = vec![rng.below(5_000) as i64 - 2_500];
            (0..1 + rng.below(60)).for_each(|frame| edges.push(edges[frame] + 1 + rng.below(200) as i64));
            let frames = edges.len() - 1;
            let timeline =
                Timeline::new(edges[..frames].to_vec(), edges[frames] - edges[frames - 1], (1, 1_000)).unwrap();
            let start = rng.below((edges[frames] - edges[0]) as usize) as i64;
            let length = 1 + rng.below((edges[frames] - edges[0] - start) as usize) as i64;
            let choice = timeline
                .choose(span(start as f64 / 1e3, (start + length) as f64 / 1e3), 16, SamplingRule::Middles)
                .unwrap();
            for (part, frame) in (0..).zip(choice.frames) {
                let in_32nds = 32 * (edges[0] + start) + (2 * part + 1) * length;
                assert!((32 * edges[frame]..32 * edges[frame + 1]).contains(&in_32nds));
            }
        }
    }
}
