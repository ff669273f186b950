//! Recognizes the number or time that marks a step by its shape, in any language.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

const TIME: &str = r"\d{1,2}(?::\d\d){1,2}(?:[.,]\d{1,3})?";
const ROMAN: [&str; 20] = [
    "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii", "xiii", "xiv", "xv", "xvi", "xvii",
    "xviii", "xix", "xx",
];
const WORDS: [&str; 12] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
const HAN_DIGITS: &str = "一二三四五六七八九";

/// Matches a word such as "Step", then a time or a number, then any suffix, as in "1st of 3".
fn mark_pattern() -> String {
    let word = r"(?<word>\p{L}[\p{L}\p{M}]{2,15}\s+(?:(?i:n[or]?)[.°º]\s*)?|[\p{Lo}\p{Lm}]{1,5}?\s*)??[#№]?";
    let time = format!(r"(?<time>{TIME})(?:\s*(?:[-–—]|-->)\s*{TIME})?");
    let digits =
        r"(?<digits>\d{1,3}(?:\.\d{1,3})*|[①-⑳])(?:(?:st|nd|rd|th|er|ère|ème|[a-z])\b|[º°ª步]|단계|\u{fe0f}?\u{20e3})?";
    let letters = format!(r"(?<letters>(?i:{}|[ivx]{{2,5}}|[a-z])\b|[{HAN_DIGITS}十]{{1,3}})步?", WORDS.join("|"));
    format!(r"{word}(?:{time}|{digits}|{letters})(?:\s*(?:of|/)\s*\d+)?")
}

static AT_START: LazyLock<Regex> = LazyLock::new(|| {
    let opening = r"(?:[\s*_#>~`•(\[（【-]|<[a-z][a-z0-9]*>)*";
    let closing = r"(?<closing>(?:[\s*_~`.:)\]|：．、）】–—-]|</[a-z][a-z0-9]*>)*)";
    Regex::new(&format!("^{opening}{}{closing}", mark_pattern())).expect("the pattern is valid")
});

static AT_END: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?:\s*[(\[（]|\s+[|@–—-]\s*){}[)\]）]?\s*$", mark_pattern())).expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StepCounter {
    /// This is 2, or 2.1 for a sub-step. Letters and numerals are converted to numbers.
    Number(Vec<u32>),
    /// A time stays as it is written.
    Time(String),
}

#[derive(Clone, Debug)]
pub struct StepMarker<'a> {
    /// The word before it, in lower case.
    pub word: String,
    pub count: StepCounter,
    /// Whether punctuation or a line break follows it, which tells "2. Eggs" from "2 eggs".
    pub is_set_off: bool,
    /// This is the step's text without the marker.
    pub rest: &'a str,
}

impl StepCounter {
    /// Whether this number comes next: 3 follows 2, and both 2.4 and 3.1 follow 2.3.
    pub fn follows(&self, earlier: &Self) -> bool {
        let (Self::Number(own), Self::Number(earlier)) = (self, earlier) else { return false };
        let shared = own.iter().zip(earlier).take_while(|(own, earlier)| own == earlier).count();
        let Some((&first, deeper)) = own[shared..].split_first() else { return false };
        earlier.get(shared).map_or(first <= 1, |&before| first == before + 1) && deeper.iter().all(|&part| part <= 1)
    }
}

impl<'a> StepMarker<'a> {
    pub fn at_start(text: &'a str) -> Option<Self> {
        // The search is slow, and nearly all steps start with plain words.
        let is_plain = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let found = (!text.split_whitespace().take(3).all(is_plain)).then(|| AT_START.captures(text))??;
        let rest = &text[found.get_match().end()..];
        let closing = &found["closing"];
        if closing.is_empty() && rest.starts_with(|next: char| next.is_numeric() || next == ',') {
            return None;
        }
        // In "3-D" and "3 - 4 minutes" the dash does not end a marker.
        let is_a_range = closing == "-" || (rest.starts_with(char::is_numeric) && ["-", "–"].contains(&closing.trim()));
        let has_punctuation = closing.contains(|c: char| !c.is_whitespace() || c == '\n' || c == '\t');
        Self::new(&found, rest.is_empty() || (has_punctuation && !is_a_range), rest)
    }

    pub fn at_end(text: &'a str) -> Option<Self> {
        let may_be_one = text.ends_with(|last: char| last.is_numeric() || ")]）".contains(last));
        let found = may_be_one.then(|| AT_END.captures(text))??;
        Self::new(&found, true, &text[..found.get_match().start()])
    }

    fn new(found: &Captures, is_set_off: bool, rest: &'a str) -> Option<Self> {
        let count = match ["time", "digits", "letters"].map(|name| found.name(name).map(|part| part.as_str())) {
            [Some(time), ..] => StepCounter::Time(time.to_owned()),
            [_, Some(digits), _] => StepCounter::Number(digits.split('.').map(value_of_digits).collect()),
            [.., letters] => {
                StepCounter::Number(vec![value_of_letters(&letters.filter(|_| is_set_off)?.to_lowercase())?])
            }
        };
        let word = found.name("word").map_or("", |word| word.as_str()).trim().to_lowercase();
        Some(Self { word, count, is_set_off, rest })
    }
}

/// Reads digits of any script, since Unicode has each script's digits in a row, starting from zero.
fn value_of_digits(digits: &str) -> u32 {
    let value = |digit: char| {
        let lower =
            (1..10).map_while(|back| char::from_u32(u32::from(digit) - back).filter(|other| other.is_numeric()));
        lower.count() as u32
    };
    digits.nfkc().fold(0, |number, digit| 10 * number + value(digit))
}

fn value_of_letters(letters: &str) -> Option<u32> {
    let han = |digit: &str| HAN_DIGITS.chars().position(|known| digit.starts_with(known)).map(|at| at as u32 + 1);
    let spelt = [&ROMAN[..], &WORDS].into_iter().find_map(|all| all.iter().position(|numeral| *numeral == letters));
    match (spelt, letters.as_bytes(), letters.split_once('十')) {
        (Some(at), ..) => Some(at as u32 + 1),
        (_, [letter], _) => Some(u32::from(letter - b'a') + 1),
        (.., Some((tens, ones))) => Some(10 * han(tens).unwrap_or(1) + han(ones).unwrap_or(0)),
        _ => han(letters),
    }
}
