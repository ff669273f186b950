//! Splits text into words, to count, search and hash them.

use unicode_normalization::{UnicodeNormalization, is_nfc};

fn is_chinese_or_japanese(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Chinese, Japanese, Thai and Lao are written without spaces, so each of their letters counts as a word.
fn is_unspaced(c: char) -> bool {
    is_chinese_or_japanese(c) || (matches!(c, '\u{e00}'..='\u{eff}') && c.is_alphanumeric())
}

/// Yields the runs of `in_word` characters, and ends a run after each `ends_word` character.
fn split(text: &str, in_word: impl Fn(char) -> bool, ends_word: fn(char) -> bool) -> impl Iterator<Item = &str> {
    text.split(move |c| !in_word(c)).flat_map(move |run| run.split_inclusive(ends_word))
}

/// Yields the runs of `in_word` characters, and each letter of a script without spaces by itself.
pub fn split_words(text: &str, in_word: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let parts = split(text, in_word, is_unspaced).map(|word| word.split_at(word.find(is_unspaced).unwrap_or(0)));
    parts.flat_map(<[&str; 2]>::from).filter(|word| !word.is_empty())
}

/// Counts the runs between spaces. A run in a script without spaces counts once for each of its letters.
pub fn word_count(text: &str) -> usize {
    let in_run = |run: &str| if run.is_ascii() { 1 } else { split_words(run, is_unspaced).count().max(1) };
    text.split_whitespace().map(in_run).sum()
}

/// Returns the FNV-1a hash of each word in lower case.
///
/// Dataset splits and stored runs depend on these hashes, so the rule must not change: Thai and Lao are not split into
/// letters here, and a Chinese character is joined to any Latin letters before it.
pub fn words(text: &str) -> Vec<u64> {
    let add = |hash: u64, c: char| (hash ^ u64::from(c)).wrapping_mul(0x100_0000_01b3);
    let add_lower =
        |hash, c: char| if c.is_ascii() { add(hash, c.to_ascii_lowercase()) } else { c.to_lowercase().fold(hash, add) };
    let hash = |word: &str| word.chars().fold(0xcbf2_9ce4_8422_2325, add_lower);
    let hashes = |text: &str| split(text, char::is_alphanumeric, is_chinese_or_japanese).map(hash).collect();
    // An accent may be a separate character, as in text from macOS file names.
    if is_nfc(text) { hashes(text) } else { hashes(&text.nfc().collect::<String>()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_letter_of_a_script_without_spaces_counts_as_a_word() {
        let texts = ["Don't sauté it - yet", "卵を割る。", "ชงชา", "ຊາ ຮ້ອນ"];
        assert_eq!(texts.map(word_count), [5, 4, 4, 5]);
    }

    #[test]
    fn stored_hashes_keep_their_values_and_their_word_boundaries() {
        assert_eq!(words("A, foobar!"), [0xaf63_dc4c_8601_ec8c, 0x8594_4171_f739_67e8]);
        assert_eq!(words("SAUTE\u{301}"), words("sauté"));
        assert_eq!(["鍋にwok", "wok鍋", "ชงชา"].map(|text| words(text).len()), [3, 1, 1]);
    }
}
