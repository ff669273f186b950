//! The index by which the page searches without loading any text. site/search.js reads it, and parts words the same way.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use hvo_data::curate::split_words;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::Scripts;

/// A search loads about so much for each of its words.
const SHARD_BYTES: usize = 200_000;

/// For each word, the rows that have it.
#[derive(Default)]
pub struct Index(HashMap<String, Vec<u32>>);

impl Index {
    /// Rows come in order.
    pub fn add(&mut self, row: u32, text: &str) {
        for word in words(text) {
            let rows = self.0.entry(word).or_default();
            if rows.last() != Some(&row) {
                rows.push(row);
            }
        }
    }

    /// Writes runs of neighbouring words, each with the gaps between its rows. Returns the first word of each run.
    pub fn write(self, scripts: &Scripts) -> Result<Vec<String>> {
        // In the order in which JavaScript compares strings.
        let mut words =
            self.0.into_iter().sorted_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16())).peekable();
        let mut firsts = Vec::new();
        while let Some((first, _)) = words.peek() {
            firsts.push(first.clone());
            let mut shard = Vec::new();
            let mut bytes = 0;
            while let Some((word, rows)) = words.next_if(|_| bytes < SHARD_BYTES) {
                let mut gaps = String::new();
                for (before, row) in [0].iter().chain(&rows).zip(&rows) {
                    write!(gaps, "{:x} ", row - before)?;
                }
                bytes += word.len() + gaps.len();
                shard.push((word, gaps.trim_end().to_owned()));
            }
            scripts.write(&format!("words-{}", firsts.len() - 1), &shard)?;
        }
        Ok(firsts)
    }
}

/// Runs of letters and digits, in lower case. Each character of a script without spaces is a word.
fn words(text: &str) -> Vec<String> {
    split_words(&text.nfc().collect::<String>(), char::is_alphanumeric).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_parted_in_any_script() {
        assert_eq!(
            super::words("SAUTE\u{301} 2x, don't 鍋にWok ชา"),
            ["sauté", "2x", "don", "t", "鍋", "に", "wok", "ช", "า"]
        );
    }
}
