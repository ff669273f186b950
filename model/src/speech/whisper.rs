//! Whisper on a batch of windows: their language, whether anybody speaks, and the likeliest words one by one.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

use super::Transcript;
use super::draft::{Draft, Ending, Odds};
use super::mel::Spectrogram;
use super::network::{Config, Network, TICKS};
use super::vocabulary::Vocabulary;
use super::window::Window;
use crate::compute::{Compute, in_halves, read_f32};
use crate::encoders::{read_config, read_weights};
use crate::layers::Remembered;
use crate::weights::{Role, Weights};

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
pub struct Heard {
    /// With their ticks.
    pub phrases: Vec<(Range<usize>, String)>,
    pub ending: Ending,
}

/// What the model makes of a window before it writes.
struct Impression {
    no_speech: f32,
    /// The probability of each.
    languages: Vec<f32>,
}

impl Impression {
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
            let scope = weights.fresh(0).with_role(Role::Fixed).pretrained(&file, "encoder.conv1.weight")?;
            anyhow::Ok(Self {
                network: Network::new(&scope, &config)?,
                spectrogram: Spectrogram::new(shape.num_mel_bins as usize, compute.device),
                vocabulary: Vocabulary::open(folder, shape.vocab_size)?,
                compute,
            })
        };
        open().with_context(|| format!("{} is no Whisper that hvo can run", folder.display()))
    }

    /// `sound` is one channel at [`super::RATE`], in samples of 16 bits. `language` is a code such as `en`, and is
    /// otherwise that of the first speech. `on_progress` is given the seconds that are done.
    pub fn transcribe(
        &self,
        sound: impl std::io::Read,
        language: Option<&str>,
        on_progress: impl FnMut(f64),
    ) -> Result<Transcript> {
        let _without_gradients = tch::no_grad_guard();
        let given = language.map(|code| self.vocabulary.language_named(code)).transpose()?;
        let language = std::cell::Cell::new(given);
        let hear = |windows: &[Window]| {
            let (heard, found) = self.hear(windows, language.get())?;
            if heard.iter().any(|window| !window.phrases.is_empty()) {
                language.set(Some(found));
            }
            Ok(heard)
        };
        let speech = super::listen(sound, |windows| in_halves(windows, &hear), on_progress)?;
        Ok(Transcript { language: language.get().map(|language| self.vocabulary.code_of(language)), speech })
    }

    /// Also returns the language that it has written in.
    fn hear(&self, windows: &[Window], language: Option<u32>) -> Result<(Vec<Heard>, u32)> {
        let spectrograms = self.spectrogram.of(windows);
        self.compute.forward(|| {
            let mut texts = self.network.hear(&spectrograms);
            let states = self.network.read(windows.iter().map(|_| self.vocabulary.start), &mut texts);
            let impressions = self.impressions(&states);
            let language = language.unwrap_or_else(|| self.likeliest_language(&impressions));

            // Only in English does the model reliably name a sound. So a doubtful window is also written in that.
            let english = self.vocabulary.english;
            let doubtful =
                (0..windows.len()).filter(|&window| language != english && impressions[window].is_doubtful());
            let rows: Vec<(usize, u32)> =
                (0..windows.len()).map(|window| (window, language)).chain(doubtful.map(|at| (at, english))).collect();
            if rows.len() > windows.len() {
                texts.select(rows.iter().map(|&(window, _)| window));
            }
            let mut drafts: Vec<Draft> = rows.iter().map(|&(window, _)| Draft::new(windows[window].ticks())).collect();
            self.write(&mut drafts, texts, states, rows.iter().map(|&(_, language)| language));

            let heard = rows.iter().zip(drafts).map(|(&(window, _), draft)| self.heard(draft, &impressions[window]));
            let mut heard: Vec<Heard> = heard.collect::<Result<_>>()?;
            for (in_english, &(window, _)) in heard.split_off(windows.len()).into_iter().zip(&rows[windows.len()..]) {
                if in_english.phrases.is_empty() {
                    heard[window] = in_english;
                }
            }
            Ok((heard, language))
        })
    }

    fn impressions(&self, states: &Tensor) -> Vec<Impression> {
        let Vocabulary { languages, no_speech, .. } = &self.vocabulary;
        let next = self.network.next_tokens(states);
        let of_languages = next.narrow(1, languages.start.into(), languages.len() as i64).softmax(1, None);
        let columns = Tensor::cat(&[next.narrow(1, (*no_speech).into(), 1).exp(), of_languages], 1);
        let impression = |row: &[f32]| Impression { no_speech: row[0], languages: row[1..].to_vec() };
        read_f32(&columns).chunks(1 + languages.len()).map(impression).collect()
    }

    /// One window that is sure outvotes many of music.
    fn likeliest_language(&self, impressions: &[Impression]) -> u32 {
        let languages = self.vocabulary.languages.clone();
        let first = languages.start;
        let votes = |language: u32| -> f32 {
            impressions.iter().map(|window| window.languages[(language - first) as usize].powi(8)).sum()
        };
        languages.max_by(|&a, &b| votes(a).total_cmp(&votes(b))).unwrap_or(first)
    }

    /// Finishes a draft for each of `texts`, which have read their first token and given `states` for it.
    fn write(
        &self,
        drafts: &mut [Draft],
        mut texts: Remembered,
        mut states: Tensor,
        languages: impl Iterator<Item = u32>,
    ) {
        let prompts: Vec<Vec<u32>> = languages.map(|language| self.vocabulary.prompt(language)).collect();
        for place in 0..prompts[0].len() {
            states = self.network.read(prompts.iter().map(|prompt| prompt[place]), &mut texts);
        }
        loop {
            let choices = read_f32(&self.choices(&states));
            let unfinished = drafts.iter_mut().filter(|draft| draft.ending.is_none());
            let mut going_on = Vec::new();
            for (row, (draft, choice)) in unfinished.zip(choices.chunks(4 + TICKS as usize)).enumerate() {
                let odds = Odds { word: (choice[0] as u32, choice[1]), end: choice[2], times: &choice[3..] };
                let token = self.vocabulary.id_of(draft.add(&odds));
                going_on.extend(draft.ending.is_none().then_some((row, token)));
            }
            match going_on.len() {
                0 => return,
                rows if rows < texts.count() => texts.select(going_on.iter().map(|&(row, _)| row)),
                _ => {}
            }
            states = self.network.read(going_on.iter().map(|&(_, token)| token), &mut texts);
        }
    }

    /// `[texts, 3 + times]`: each one's [`Odds`], which are all that the host needs to read.
    fn choices(&self, states: &Tensor) -> Tensor {
        let next = self.network.next_tokens(states);
        let end = i64::from(self.vocabulary.end);
        let (of_word, word) = next.narrow(1, 0, end).max_dim(1, true);
        let of_times = next.narrow(1, self.vocabulary.first_time.into(), TICKS + 1);
        Tensor::cat(&[word.to_kind(Kind::Float), of_word, next.narrow(1, end, 1), of_times], 1)
    }

    fn heard(&self, draft: Draft, impression: &Impression) -> Result<Heard> {
        let is_invented = impression.is_doubtful() && draft.mean_log_probability() < UNLIKELY_WORDS;
        let mut phrases = Vec::new();
        for phrase in draft.phrases.into_iter().filter(|_| !is_invented) {
            let text = self.vocabulary.spoken(&phrase.words)?;
            if !text.is_empty() {
                phrases.push((phrase.ticks, text));
            }
        }
        let ending = match draft.ending {
            // Where nobody seems to speak, a loop is no reason to listen again.
            Some(Ending::BrokenOff(0)) if impression.is_doubtful() => Ending::Whole,
            ending => ending.unwrap_or(Ending::Whole),
        };
        Ok(Heard { phrases, ending })
    }
}
