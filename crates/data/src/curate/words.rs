//! Text as a row of hashed words. The hash is written out here, since splits depend on it.

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::filters::is_unspaced;

/// FNV-1a hashes of the words in lower case. Each character of a script without spaces is a word.
pub fn words(text: &str) -> Vec<u64> {
    // An accent may be a character of its own, as in text from a Mac's files.
    if is_nfc(text) { hash_words(text) } else { hash_words(&text.nfc().collect::<String>()) }
}

fn hash_words(text: &str) -> Vec<u64> {
    const EMPTY: u64 = 0xcbf2_9ce4_8422_2325;
    let mut words = Vec::new();
    let mut word = EMPTY;
    let add = |word: u64, c: char| (word ^ u64::from(c)).wrapping_mul(0x100_0000_01b3);
    for c in text.chars().chain([' ']) {
        if c.is_alphanumeric() {
            word = if c.is_ascii() { add(word, c.to_ascii_lowercase()) } else { c.to_lowercase().fold(word, add) };
        }
        if word != EMPTY && (!c.is_alphanumeric() || is_unspaced(c)) {
            words.push(std::mem::replace(&mut word, EMPTY));
        }
    }
    words
}
