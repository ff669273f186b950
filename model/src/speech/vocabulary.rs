//! Whisper's tokens. Those of text come first, then its marks and languages, and last a token for each time.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::hypothesis::Token;
use super::network::TICKS;
use crate::encoders::Tokenizer;

/// The number of tokens by which a model for English alone is known.
const OF_ENGLISH_ALONE: i64 = 51_864;

pub struct Vocabulary {
    tokenizer: Tokenizer,
    pub end: u32,
    pub start: u32,
    pub english: u32,
    pub languages: Range<u32>,
    pub no_speech: u32,
    pub first_time: u32,
    /// A model for English alone is told neither this nor the language.
    transcribe: Option<u32>,
}

impl Vocabulary {
    pub fn open(folder: &Path, size: i64) -> Result<Self> {
        let tokenizer = Tokenizer::open(folder, Default::default())?;
        let mark = |name: &str| tokenizer.special(&[&format!("<|{name}|>")]);
        let [start, english, no_times] = [mark("startoftranscript")?, mark("en")?, mark("notimestamps")?];
        ensure!(i64::from(no_times) + 2 + TICKS == size, "its tokenizer and its {size} tokens do not fit");
        let is_multilingual = size != OF_ENGLISH_ALONE;
        Ok(Self {
            end: mark("endoftext")?,
            start,
            english,
            languages: english..if is_multilingual { mark("translate")? } else { english + 1 },
            no_speech: no_times - 1,
            first_time: no_times + 1,
            transcribe: is_multilingual.then_some(mark("transcribe")?),
            tokenizer,
        })
    }

    /// What follows `start`, before the text.
    pub fn prompt(&self, language: u32) -> Vec<u32> {
        self.transcribe.map_or(Vec::new(), |transcribe| vec![language, transcribe])
    }

    pub fn id_of(&self, token: Token) -> u32 {
        match token {
            Token::Word(word) => word,
            Token::Time(tick) => self.first_time + tick as u32,
            Token::End => self.end,
        }
    }

    pub fn code_of(&self, language: u32) -> String {
        self.tokenizer.name_of(language).trim_matches(['<', '|', '>']).to_owned()
    }

    pub fn language_named(&self, code: &str) -> Result<u32> {
        self.languages.clone().find(|&language| self.code_of(language) == code).with_context(|| {
            let codes: Vec<String> = self.languages.clone().map(|language| self.code_of(language)).collect();
            format!("the speech model does not know the language {code:?}. It knows {}", codes.join(", "))
        })
    }

    /// Empty for what is no speech.
    pub fn spoken(&self, words: &[u32]) -> Result<String> {
        Ok(without_sounds(&self.tokenizer.decode(words)?))
    }
}

/// Whisper names what is not speech, as in "[Music]", and puts songs between notes. Forbidden those signs, it would
/// invent words in their place.
fn without_sounds(text: &str) -> String {
    let mut spoken = String::new();
    let mut closing = None;
    for c in text.chars() {
        match (closing, c) {
            (Some(awaited), _) => closing = (c != awaited).then_some(awaited),
            (None, '[') => closing = Some(']'),
            (None, '(' | '（' | '*') if spoken.trim().is_empty() => {
                closing = Some(if c == '(' {
                    ')'
                } else if c == '（' {
                    '）'
                } else {
                    c
                });
            }
            (None, '♪' | '♫') => closing = Some(c),
            (None, _) => spoken.push(c),
        }
    }
    let words: Vec<&str> = spoken.split_whitespace().filter(|word| *word != ">>").collect();
    if spoken.contains(char::is_alphanumeric) { words.join(" ") } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sounds_go_and_words_stay() {
        for audio in [" [BLANK_AUDIO]", " (upbeat music)", "♪ la la ♪", " *Musik*", "（音楽）", " ...", "[Music"]
        {
            assert_eq!(without_sounds(audio), "", "{audio}");
        }
        assert_eq!(without_sounds(" >> Now [cough] type ls * (a star)."), "Now type ls * (a star).");
    }
}
