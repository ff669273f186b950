//! A recording in windows of up to 30 seconds, cut at pauses so that no word is in two.

use std::io::{self, Read};
use std::ops::Range;

/// The sample rate, in hertz.
pub const RATE: usize = 16_000;
pub const LONGEST: usize = 30 * RATE;
/// A window ends after this, in the quietest stretch as long as a `PAUSE`.
const EARLIEST_CUT: usize = 23 * RATE;
const PAUSE: usize = RATE * 2 / 5;
/// The unit of Whisper's times, and of loudness here.
pub const TICK: usize = RATE / 50;
/// 70 dB below full scale.
const SILENCE: f32 = 3e-4;
/// A fraction of a stretch's loudest tick. Its speech starts and ends above this level.
const FAINT: f32 = 0.05;
/// A stretch of this many ticks that stays 20 dB below the window's loudest tick may hide speech.
const QUIET_TICKS: usize = 100;
const QUIET: f32 = 0.1;
/// Silence that is kept before the first sound.
const LEAD: usize = 10 * TICK;

pub struct Window {
    /// The offset in the recording, in samples.
    pub start: usize,
    pub samples: Vec<f32>,
}

/// The root mean square of each tick.
fn loudness(samples: &[f32]) -> Vec<f32> {
    samples.chunks(TICK).map(|tick| (tick.iter().map(|x| x * x).sum::<f32>() / TICK as f32).sqrt()).collect()
}

impl Window {
    pub fn ticks(&self) -> usize {
        self.samples.len().div_ceil(TICK)
    }

    fn samples_in(&self, ticks: &Range<usize>) -> &[f32] {
        let [start, end] = [ticks.start, ticks.end].map(|tick| self.samples.len().min(tick * TICK));
        &self.samples[start..end.max(start)]
    }

    /// `None` if it is silent.
    pub fn part(&self, ticks: Range<usize>) -> Option<Self> {
        let samples = self.samples_in(&ticks);
        let has_sound = loudness(samples).into_iter().any(|level| level > SILENCE);
        has_sound.then(|| Self { start: self.start + ticks.start * TICK, samples: samples.to_vec() })
    }

    /// The stretches that are far quieter than the rest. Next to a loud jingle, the model overlooks speech in them.
    pub fn quiet_ticks(&self) -> Vec<Range<usize>> {
        let levels = loudness(&self.samples);
        let ceiling = QUIET * levels.iter().copied().fold(0.0, f32::max);
        let loud = (0..levels.len()).filter(|&tick| levels[tick] >= ceiling);
        let starts = [0].into_iter().chain(loud.clone().map(|tick| tick + 1));
        let stretches = starts.zip(loud.chain([levels.len()])).map(|(start, end)| start..end);
        stretches.filter(|ticks| ticks.len() >= QUIET_TICKS).collect()
    }

    /// The seconds of the recording between which these ticks have sound. Whisper's own times leave no pauses.
    pub fn sounding(&self, ticks: Range<usize>) -> Option<Range<f64>> {
        let levels = loudness(self.samples_in(&ticks));
        let floor = (FAINT * levels.iter().copied().fold(0.0, f32::max)).max(SILENCE);
        let first = levels.iter().position(|&level| level > floor)?;
        let last = levels.iter().rposition(|&level| level > floor)?;
        let seconds = |tick: usize| (self.start + (ticks.start + tick) * TICK) as f64 / RATE as f64;
        Some(seconds(first)..seconds(last + 1))
    }
}

/// It holds one window's sound at a time, and passes over silence.
pub struct Windows<Audio> {
    /// Mono 16-bit samples in native byte order.
    audio: Audio,
    ahead: Window,
}

impl<Audio: Read> Windows<Audio> {
    pub fn new(audio: Audio) -> Self {
        Self { audio, ahead: Window { start: 0, samples: Vec::new() } }
    }

    /// The seconds of audio that have been consumed.
    pub fn passed(&self) -> f64 {
        self.ahead.start as f64 / RATE as f64
    }

    pub fn next_window(&mut self) -> io::Result<Option<Window>> {
        loop {
            self.fill()?;
            let is_the_last = self.ahead.samples.len() < LONGEST;
            let levels = loudness(&self.ahead.samples);
            let first_sound = levels.iter().position(|&level| level > SILENCE).map(|tick| tick * TICK);
            match first_sound {
                None if is_the_last => return Ok(None),
                None => drop(self.take(LONGEST - LEAD)),
                Some(first) if first > LEAD => drop(self.take(first - LEAD)),
                Some(_) if is_the_last => return Ok(Some(self.take(self.ahead.samples.len()))),
                Some(_) => return Ok(Some(self.take(quietest(&levels)))),
            }
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        let lacking = LONGEST - self.ahead.samples.len();
        self.audio.by_ref().take(2 * lacking as u64).read_to_end(&mut bytes)?;
        let samples = bytes.as_chunks().0.iter().map(|&sample| f32::from(i16::from_ne_bytes(sample)) / 32_768.0);
        self.ahead.samples.extend(samples);
        Ok(())
    }

    fn take(&mut self, samples: usize) -> Window {
        let rest = Window { start: self.ahead.start + samples, samples: self.ahead.samples.split_off(samples) };
        std::mem::replace(&mut self.ahead, rest)
    }
}

/// The sample at which to cut a full window: the latest, of several that are as good.
fn quietest(levels: &[f32]) -> usize {
    let stretches = levels.windows(PAUSE / TICK).map(|stretch| stretch.iter().sum::<f32>());
    let late = stretches.enumerate().skip(EARLIEST_CUT / TICK).rev();
    late.min_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(LONGEST, |(tick, _)| tick * TICK + PAUSE / 2)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::random::Rng;

    /// A hum during each of these seconds, until the last ends.
    pub fn humming(bursts: &[Range<f64>]) -> Vec<u8> {
        let sample_at = |seconds: f64| (seconds * RATE as f64) as usize;
        let mut samples = vec![0i16; bursts.last().map_or(0, |last| sample_at(last.end))];
        bursts.iter().for_each(|burst| samples[sample_at(burst.start)..sample_at(burst.end)].fill(3_000));
        samples.into_iter().flat_map(i16::to_ne_bytes).collect()
    }

    #[test]
    fn windows_have_every_sound_once_and_are_cut_in_pauses() {
        for seed in 0..8 {
            let mut rng = Rng::new(seed);
            let mut bursts: Vec<Range<f64>> = Vec::new();
            for _ in 0..30 {
                let pause = if rng.below(12) == 0 { 70.0 * rng.unit() } else { 0.0 } + 0.5;
                let start = bursts.last().map_or(0.0, |last| last.end) + pause;
                bursts.push(start..start + 1.0 + 4.0 * rng.unit());
            }
            let audio = humming(&bursts);
            let mut windows = Windows::new(&audio[..]);
            let mut rebuilt = vec![0; audio.len() / 2];
            while let Some(Window { start, samples }) = windows.next_window().unwrap() {
                assert!(samples.len() <= LONGEST && samples[0] == 0.0 && samples[LEAD + TICK] > 0.0, "seed {seed}");
                rebuilt[start..].iter_mut().zip(samples).for_each(|(sum, sample)| *sum += (sample * 32_768.0) as i16);
            }
            assert!(rebuilt.into_iter().flat_map(i16::to_ne_bytes).eq(audio), "seed {seed}");
        }
    }
}
