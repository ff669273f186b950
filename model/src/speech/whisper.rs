//! Runs Whisper on a batch of windows: language detection, speech detection and greedy decoding.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

use super::Transcript;
use super::hypothesis::{Ending, Hypothesis, LogProbs};
use super::mel::Spectrogram;
use super::network::{Config, Network, TICKS};
use super::vocabulary::Vocabulary;
use super::window::Window;
use crate::compute::{Compute, halve_on_oom, read_f32};
use crate::encoders::{read_config, read_weights};
use crate::layers::KvCache;
use crate::weights::{TensorRole, Weights};

/// Speech gives its language over 0.9 as a rule, and music under 0.6. The model's own mark for no speech misses music.
const SURE_OF_A_LANGUAGE: f32 = 0.7;
const SURE_OF_NO_SPEECH: f32 = 0.6;
/// Below this mean log-probability, the words of a doubtful window are taken for invented.
const UNLIKELY_WORDS: f32 = -1.0;

pub struct Whisper {
    spectrogram: Spectrogram,
    network: Network,
    vocabulary: Vocabulary,
    compute: Compute,
}

/// What is said in one window.
pub struct DecodedWindow {
    /// With their ticks.
    pub phrases: Vec<(Range<usize>, String)>,
    pub ending: Ending,
}

/// The model's predictions for a window from the first decoder step.
struct WindowProbe {
    no_speech: f32,
    /// The probability of each language.
    languages: Vec<f32>,
}

impl WindowProbe {
    fn is_doubtful(&self) -> bool {
        self.no_speech > SURE_OF_NO_SPEECH || self.languages.iter().all(|&share| share < SURE_OF_A_LANGUAGE)
    }
}

impl Whisper {
    pub fn open(folder: &Path, compute: Compute) -> Result<Self> {
        let open = || {
            let config = read_config(folder)?;
            let Config::Whisper(shape) = &config;
            let weights = Weights::for_inference(compute);
            let file = read_weights(folder)?;
            let scope = weights.fresh(0).with_role(TensorRole::Frozen).pretrained(&file, "encoder.conv1.weight")?;
            anyhow::Ok(Self {
                network: Network::new(&scope, &config)?,
                spectrogram: Spectrogram::new(shape.num_mel_bins as usize, compute.device),
                vocabulary: Vocabulary::open(folder, shape.vocab_size)?,
                compute,
            })
        };
        open().with_context(|| format!("{} is no Whisper that hvo can run", folder.display()))
    }

    /// `audio` is one channel at [`super::RATE`], in samples of 16 bits. `language` is a code such as `en`, and is
    /// otherwise that of the first speech. `on_progress` is given the seconds that are done.
    pub fn transcribe(
        &self,
        audio: impl std::io::Read,
        language: Option<&str>,
        on_progress: impl FnMut(f64),
    ) -> Result<Transcript> {
        let _without_gradients = tch::no_grad_guard();
        let given = language.map(|code| self.vocabulary.language_named(code)).transpose()?;
        let language = std::cell::Cell::new(given);
        let decode_windows = |windows: &[Window]| {
            let (decoded, found) = self.decode_windows(windows, language.get())?;
            if decoded.iter().any(|window| !window.phrases.is_empty()) {
                language.set(Some(found));
            }
            Ok(decoded)
        };
        let speech = super::decode_recording(audio, |windows| halve_on_oom(windows, &decode_windows), on_progress)?;
        Ok(Transcript { language: language.get().map(|language| self.vocabulary.code_of(language)), speech })
    }

    /// Also returns the language in which it has decoded.
    fn decode_windows(&self, windows: &[Window], language: Option<u32>) -> Result<(Vec<DecodedWindow>, u32)> {
        let spectrograms = self.spectrogram.of(windows);
        self.compute.forward(|| {
            let mut texts = self.network.start_decoding(&spectrograms);
            let states = self.network.read(windows.iter().map(|_| self.vocabulary.start), &mut texts);
            let probes = self.probes(&states);
            let language = language.unwrap_or_else(|| self.likeliest_language(&probes));

            // Only in English does the model reliably name a sound. So a doubtful window is also written in that.
            let english = self.vocabulary.english;
            let doubtful = (0..windows.len()).filter(|&window| language != english && probes[window].is_doubtful());
            let rows: Vec<(usize, u32)> =
                (0..windows.len()).map(|window| (window, language)).chain(doubtful.map(|at| (at, english))).collect();
            if rows.len() > windows.len() {
                texts.select(rows.iter().map(|&(window, _)| window));
            }
            let mut hypotheses: Vec<Hypothesis> =
                rows.iter().map(|&(window, _)| Hypothesis::new(windows[window].ticks())).collect();
            self.write(&mut hypotheses, texts, states, rows.iter().map(|&(_, language)| language));

            let decoded =
                rows.iter().zip(hypotheses).map(|(&(window, _), hypothesis)| self.decoded(hypothesis, &probes[window]));
            let mut decoded: Vec<DecodedWindow> = decoded.collect::<Result<_>>()?;
            for (in_english, &(window, _)) in decoded.split_off(windows.len()).into_iter().zip(&rows[windows.len()..]) {
                if in_english.phrases.is_empty() {
                    decoded[window] = in_english;
                }
            }
            Ok((decoded, language))
        })
    }

    fn probes(&self, states: &Tensor) -> Vec<WindowProbe> {
        let Vocabulary { languages, no_speech, .. } = &self.vocabulary;
        let next = self.network.next_tokens(states);
        let of_languages = next.narrow(1, languages.start.into(), languages.len() as i64).softmax(1, None);
        let columns = Tensor::cat(&[next.narrow(1, (*no_speech).into(), 1).exp(), of_languages], 1);
        let probe = |row: &[f32]| WindowProbe { no_speech: row[0], languages: row[1..].to_vec() };
        read_f32(&columns).chunks(1 + languages.len()).map(probe).collect()
    }

    /// One window that is sure outvotes many of music.
    fn likeliest_language(&self, probes: &[WindowProbe]) -> u32 {
        let languages = self.vocabulary.languages.clone();
        let first = languages.start;
        let votes = |language: u32| -> f32 {
            probes.iter().map(|window| window.languages[(language - first) as usize].powi(8)).sum()
        };
        languages.max_by(|&a, &b| votes(a).total_cmp(&votes(b))).unwrap_or(first)
    }

    /// Decodes each hypothesis to its end. `texts` has consumed the first token, whose output is `states`.
    fn write(
        &self,
        hypotheses: &mut [Hypothesis],
        mut texts: KvCache,
        mut states: Tensor,
        languages: impl Iterator<Item = u32>,
    ) {
        let prompts: Vec<Vec<u32>> = languages.map(|language| self.vocabulary.prompt(language)).collect();
        for place in 0..prompts[0].len() {
            states = self.network.read(prompts.iter().map(|prompt| prompt[place]), &mut texts);
        }
        loop {
            let choices = read_f32(&self.choices(&states));
            let unfinished = hypotheses.iter_mut().filter(|hypothesis| hypothesis.ending.is_none());
            let mut going_on = Vec::new();
            for (row, (hypothesis, choice)) in unfinished.zip(choices.chunks(4 + TICKS as usize)).enumerate() {
                let log_probs = LogProbs { word: (choice[0] as u32, choice[1]), end: choice[2], times: &choice[3..] };
                let token = self.vocabulary.id_of(hypothesis.add(&log_probs));
                going_on.extend(hypothesis.ending.is_none().then_some((row, token)));
            }
            match going_on.len() {
                0 => return,
                rows if rows < texts.count() => texts.select(going_on.iter().map(|&(row, _)| row)),
                _ => {}
            }
            states = self.network.read(going_on.iter().map(|&(_, token)| token), &mut texts);
        }
    }

    /// `[texts, 3 + times]`: each one's [`LogProbs`], which are all that the host needs to read.
    fn choices(&self, states: &Tensor) -> Tensor {
        let next = self.network.next_tokens(states);
        let end = i64::from(self.vocabulary.end);
        let (of_word, word) = next.narrow(1, 0, end).max_dim(1, true);
        let of_times = next.narrow(1, self.vocabulary.first_time.into(), TICKS + 1);
        Tensor::cat(&[word.to_kind(Kind::Float), of_word, next.narrow(1, end, 1), of_times], 1)
    }

    fn decoded(&self, hypothesis: Hypothesis, probe: &WindowProbe) -> Result<DecodedWindow> {
        let is_invented = probe.is_doubtful() && hypothesis.mean_log_probability() < UNLIKELY_WORDS;
        let mut phrases = Vec::new();
        for phrase in hypothesis.phrases.into_iter().filter(|_| !is_invented) {
            let text = self.vocabulary.spoken(&phrase.words)?;
            if !text.is_empty() {
                phrases.push((phrase.ticks, text));
            }
        }
        let ending = match hypothesis.ending {
            // Where nobody seems to speak, a loop is no reason to listen again.
            Some(Ending::BrokenOff(0)) if probe.is_doubtful() => Ending::Whole,
            ending => ending.unwrap_or(Ending::Whole),
        };
        Ok(DecodedWindow { phrases, ending })
    }
}
