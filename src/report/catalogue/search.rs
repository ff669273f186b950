//! An inverted index, so that the page can search without loading any text. site/search.js must split words alike.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use hvo_data::curate::split_words;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::Scripts;

/// A search loads about this many bytes for each of its words.
const SHARD_BYTES: usize = 200_000;

/// Maps each word to the rows that contain it.
#[derive(Default)]
pub struct Index(HashMap<String, Vec<u32>>);

impl Index {
    /// Rows must be added in ascending order.
    pub fn add(&mut self, row: u32, text: &str) {
        for word in words(text) {
            let rows = self.0.entry(word).or_default();
            if rows.last() != Some(&row) {
                rows.push(row);
            }
        }
    }

    /// Writes the sorted words in shards, with delta-encoded row numbers. Returns the first word of each shard.
    pub fn write(self, scripts: &Scripts) -> Result<Vec<String>> {
        // JavaScript compares strings by their UTF-16 code units.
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

/// Returns the runs of letters and digits, in lower case and without accents. A word with an apostrophe is given
/// without it, and so is each part after one, since "l'eau" must be found by "eau".
fn words(text: &str) -> Vec<String> {
    const APOSTROPHES: [char; 2] = ['\'', '’'];
    let plain: String = text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc().collect();
    let words = split_words(&plain, |c| c.is_alphanumeric() || APOSTROPHES.contains(&c));
    let forms = words.flat_map(|word| {
        let word = word.trim_matches(APOSTROPHES).to_lowercase();
        [word.replace(APOSTROPHES, "")]
            .into_iter()
            .chain(word.split(APOSTROPHES).skip(1).map(String::from))
            .collect_vec()
    });
    forms.filter(|form| !form.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_parted_in_any_script() {
        assert_eq!(
            super::words("SAUTE\u{301} 2x, don't 鍋にWok ชา"),
            ["saute", "2x", "dont", "t", "鍋", "に", "wok", "ช", "า"]
        );
    }
}
