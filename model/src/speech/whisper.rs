//! Runs Whisper on a batch of windows: language detection, speech detection and greedy decoding.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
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
/// A window is in another language than the rest if that one is likelier than not, and the usual one is below this.
const RULED_OUT: f32 = 0.03;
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

/// A window with speech, and the language that it sounds like.
struct Heard {
    seconds: f64,
    ticks: usize,
    language: u32,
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

    /// `audio` is one channel at [`super::RATE`], in samples of 16 bits. `language` is a code such as `en`.
    /// Without it, each window is written in its own. `on_progress` is given the seconds that are done.
    pub fn transcribe(
        &self,
        audio: impl std::io::Read,
        language: Option<&str>,
        on_progress: impl FnMut(f64),
    ) -> Result<Transcript> {
        let _without_gradients = tch::no_grad_guard();
        let given = language.map(|code| self.vocabulary.language_named(code)).transpose()?;
        let heard = RefCell::new(Vec::new());
        let decode_windows = |windows: &[Window]| self.decode_windows(windows, given, &mut heard.borrow_mut());
        let speech = super::decode_recording(audio, |windows| halve_on_oom(windows, &decode_windows), on_progress)?;
        let heard = heard.into_inner();
        let language = given.or(commonest_language(&heard));
        let others =
            heard.iter().filter(|window| Some(window.language) != language).unique_by(|window| window.language);
        Ok(Transcript {
            language: language.map(|language| self.vocabulary.code_of(language)),
            other_languages: others.map(|window| (self.vocabulary.code_of(window.language), window.seconds)).collect(),
            speech,
        })
    }

    /// Adds the windows that have speech to `heard`.
    fn decode_windows(
        &self,
        windows: &[Window],
        given: Option<u32>,
        heard: &mut Vec<Heard>,
    ) -> Result<Vec<DecodedWindow>> {
        let spectrograms = self.spectrogram.of(windows);
        self.compute.forward(|| {
            let mut texts = self.network.start_decoding(&spectrograms);
            let states = self.network.read(windows.iter().map(|_| self.vocabulary.start), &mut texts);
            let probes = self.probes(&states);
            let usual = given.or(commonest_language(heard)).unwrap_or_else(|| self.likeliest_language(&probes));
            let languages = probes.iter().map(|probe| self.language_of(probe, usual)).collect_vec();

            // Only in English does the model reliably name a sound. So a doubtful window is also written in that.
            let english = self.vocabulary.english;
            let mut rows = languages.iter().map(|&own| given.unwrap_or(own)).enumerate().collect_vec();
            let doubtful =
                rows.iter().filter(|&&(window, language)| language != english && probes[window].is_doubtful());
            rows.extend(doubtful.map(|&(window, _)| (window, english)).collect_vec());
            if rows.len() > windows.len() {
                texts.select(rows.iter().map(|&(window, _)| window));
            }
            let mut hypotheses = rows.iter().map(|&(window, _)| Hypothesis::new(windows[window].ticks())).collect_vec();
            self.write(&mut hypotheses, texts, states, rows.iter().map(|&(_, language)| language));

            let mut by_window = rows.iter().map(|&(window, _)| window).zip(hypotheses).into_group_map();
            let decode = |(at, window): (usize, &Window)| {
                let decoded = self.decoded(&by_window.remove(&at).unwrap_or_default(), &probes[at])?;
                if let Some((first, _)) = decoded.phrases.first() {
                    let seconds = window.sounding(first.clone()).map_or(0.0, |sound| sound.start);
                    let ticks = decoded.phrases.iter().map(|(ticks, _)| ticks.len()).sum();
                    heard.push(Heard { seconds, ticks, language: languages[at] });
                }
                Ok(decoded)
            };
            windows.iter().enumerate().map(decode).collect()
        })
    }

    fn language_of(&self, probe: &WindowProbe, usual: u32) -> u32 {
        let mut languages = self.vocabulary.languages.clone();
        let first = languages.start;
        let probability = |language: u32| probe.languages[(language - first) as usize];
        languages.find(|&own| probability(own) > 0.5 && probability(usual) < RULED_OUT).unwrap_or(usual)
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

    /// The first hypothesis is in the window's language, and the last in English.
    fn decoded(&self, hypotheses: &[Hypothesis], probe: &WindowProbe) -> Result<DecodedWindow> {
        let spoken = |hypothesis: &Hypothesis| -> Result<Vec<(Range<usize>, String)>> {
            let texts = hypothesis
                .phrases
                .iter()
                .map(|phrase| Ok((phrase.ticks.clone(), self.vocabulary.spoken(&phrase.words)?)));
            texts.filter_ok(|(_, text)| !text.is_empty()).collect()
        };
        let (own, english) = (&hypotheses[0], &hypotheses[hypotheses.len() - 1]);
        let is_unlikely = hypotheses.iter().all(|hypothesis| hypothesis.mean_log_probability() < UNLIKELY_WORDS);
        let is_invented = probe.is_doubtful() && (is_unlikely || spoken(english)?.is_empty());
        let ending = match if is_invented { english.ending } else { own.ending } {
            // Where nobody seems to speak, a loop is no reason to listen again.
            Some(Ending::BrokenOff(0)) if probe.is_doubtful() => Ending::Whole,
            ending => ending.unwrap_or(Ending::Whole),
        };
        Ok(DecodedWindow { phrases: if is_invented { Vec::new() } else { spoken(own)? }, ending })
    }
}

fn commonest_language(heard: &[Heard]) -> Option<u32> {
    let ticks = heard.iter().map(|window| (window.language, window.ticks)).into_grouping_map().sum();
    ticks.into_iter().max_by_key(|&(language, ticks)| (ticks, language)).map(|(language, _)| language)
}
