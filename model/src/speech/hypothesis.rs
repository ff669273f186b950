//! Greedy decoding of one window under Whisper's timestamp rules: a time, words, a time, and so on.

use std::ops::Range;

/// Half of the decoder's positions, as Whisper was trained.
pub const MAX_TOKENS: usize = 224;
/// The latest first timestamp, in ticks. A later one would let the model skip words.
const LATEST_START: usize = 50;
/// In ticks. With this much of its window left, a phrase that has started must be written.
const ROOM_FOR_WORDS: usize = 50;
/// A repetition loop has at least this many repeats, and this many tokens.
const LOOP_REPEATS: usize = 4;
const LOOP_TOKENS: usize = 20;

/// The log-probabilities of what may come next.
pub struct LogProbs<'a> {
    /// The likeliest token of text.
    pub word: (u32, f32),
    pub end: f32,
    /// One for each timestamp token.
    pub times: &'a [f32],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Word(u32),
    Time(usize),
    End,
}

#[derive(Debug, PartialEq)]
pub struct Phrase {
    pub ticks: Range<usize>,
    pub words: Vec<u32>,
}

/// How a window's text has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Whole,
    /// Decoding failed, and the speech from this tick on is not transcribed.
    BrokenOff(usize),
}

#[derive(Default)]
pub struct Hypothesis {
    /// The window's length.
    ticks: usize,
    pub phrases: Vec<Phrase>,
    pub ending: Option<Ending>,
    /// The phrase that has a start and no end yet.
    open: Option<Phrase>,
    /// Where the model would put the first timestamp if it were free to.
    free_start: usize,
    /// The sum over its tokens.
    log_probability: f32,
    tokens: usize,
}

impl Hypothesis {
    pub fn new(ticks: usize) -> Self {
        Self { ticks, ..Self::default() }
    }

    pub fn mean_log_probability(&self) -> f32 {
        self.log_probability / self.tokens.max(1) as f32
    }

    /// Takes the likeliest token of those that may stand here.
    pub fn add(&mut self, log_probs: &LogProbs) -> Token {
        let (token, log_probability) = self.choose(log_probs);
        if self.tokens == 0 {
            self.free_start = median_of(log_probs.times);
        }
        self.log_probability += log_probability;
        self.tokens += 1;
        match (token, self.open.take()) {
            (Token::Time(tick), None) => self.open = Some(Phrase { ticks: tick..tick, words: Vec::new() }),
            (Token::Time(tick), Some(open)) => self.close(open, tick),
            (Token::Word(word), open) => self.open = open.map(|open| open.with(word)),
            (Token::End, open) => {
                if let Some(begun) = open.filter(|open| !open.words.is_empty()) {
                    self.close(begun, log_probs.times.len());
                }
                self.ending = Some(Ending::Whole);
            }
        }
        if let Some(valid_words) = self.words_before_a_loop().filter(|_| self.ending.is_none()) {
            self.break_off(valid_words);
        } else if self.tokens == MAX_TOKENS && self.ending.is_none() {
            self.break_off(usize::MAX);
        }
        token
    }

    /// The first phrase is made to start early, so after music it starts where the model would have put it.
    fn close(&mut self, open: Phrase, end: usize) {
        let is_first_and_late = self.phrases.is_empty() && self.free_start + ROOM_FOR_WORDS <= end;
        let start = if is_first_and_late { self.free_start } else { open.ticks.start };
        self.phrases.push(Phrase { ticks: start..end, ..open });
    }

    fn choose(&self, log_probs: &LogProbs) -> (Token, f32) {
        let last_tick = log_probs.times.len() - 1;
        let ticks = match (&self.open, self.phrases.last()) {
            (None, None) => 0..LATEST_START.min(last_tick) + 1,
            (None, Some(last)) => last.ticks.end..last_tick + 1,
            (Some(open), _) if open.words.is_empty() => 0..0,
            (Some(open), _) => open.ticks.start + 1..last_tick + 1,
        };
        // Times that are close share their probability, so it is all of them together that meet the other tokens.
        let of_any_time = log_probs.times[ticks.clone()].iter().map(|time| time.exp()).sum::<f32>().ln();
        let time = ticks.max_by(|&a, &b| log_probs.times[a].total_cmp(&log_probs.times[b]));
        // Whisper leaves a last phrase to the next window, which here starts after it.
        let is_left_over = |open: &Phrase| {
            open.words.is_empty() && !self.phrases.is_empty() && open.ticks.start + ROOM_FOR_WORDS <= self.ticks
        };
        let (word, of_word) = log_probs.word;
        let goes_on = self.open.as_ref().is_some_and(|open| of_word > log_probs.end || is_left_over(open));
        let other = if goes_on { (Token::Word(word), of_word) } else { (Token::End, log_probs.end) };
        match time {
            Some(tick) if self.tokens == 0 || of_any_time > other.1 => (Token::Time(tick), log_probs.times[tick]),
            _ => other,
        }
    }

    /// How many words come before the first repeat.
    fn words_before_a_loop(&self) -> Option<usize> {
        let words: Vec<u32> = self.phrases.iter().chain(&self.open).flat_map(|one| one.words.clone()).collect();
        (1..=words.len() / LOOP_REPEATS).find_map(|period| {
            let pairs = words.iter().rev().zip(words.iter().rev().skip(period));
            let repeated = pairs.take_while(|(later, earlier)| later == earlier).count();
            (repeated + period >= LOOP_TOKENS.max(LOOP_REPEATS * period)).then_some(words.len() - repeated)
        })
    }

    /// Keeps the phrases that lie within so many words.
    fn break_off(&mut self, valid_words: usize) {
        let mut words = 0;
        self.phrases.retain(|phrase| {
            words += phrase.words.len();
            words <= valid_words
        });
        self.ending = Some(Ending::BrokenOff(self.phrases.last().map_or(0, |last| last.ticks.end)));
    }
}

/// Close times share their probability, so the likeliest single one says less than the median.
fn median_of(log_probs: &[f32]) -> usize {
    let mut rest = log_probs.iter().map(|log_prob| log_prob.exp()).sum::<f32>() / 2.0;
    let reaches_half = |log_prob: &f32| {
        rest -= log_prob.exp();
        rest <= 0.0
    };
    log_probs.iter().position(reaches_half).unwrap_or(0)
}

impl Phrase {
    fn with(mut self, word: u32) -> Self {
        self.words.push(word);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::Token::{End, Time, Word};
    use super::*;
    use crate::random::Rng;

    /// As a model writes it that is sure of each of these tokens.
    fn written(tokens: impl IntoIterator<Item = Token>) -> Hypothesis {
        let mut hypothesis = Hypothesis::new(1_500);
        for token in tokens {
            let sure_of = |is_it: bool| if is_it { 0.0 } else { -30.0 };
            let times: Vec<f32> = (0..=1_500).map(|tick| sure_of(token == Time(tick))).collect();
            let word = if let Word(word) = token { (word, 0.0) } else { (0, -30.0) };
            assert_eq!(hypothesis.add(&LogProbs { word, end: sure_of(token == End), times: &times }), token);
            if hypothesis.ending.is_some() {
                break;
            }
        }
        hypothesis
    }

    #[test]
    fn a_phrase_that_has_started_is_written_unless_the_window_is_over() {
        let first = [Time(5), Word(1), Word(2), Time(90)];
        let whole = written(first.into_iter().chain([End]));
        assert_eq!(whole.phrases, [Phrase { ticks: 5..90, words: vec![1, 2] }]);
        assert_eq!(whole.ending, Some(Ending::Whole));
        assert_eq!(written(first.into_iter().chain([Time(1_490), End])).phrases, whole.phrases);
        let would_end = LogProbs { word: (3, -9.0), end: 0.0, times: &[-30.0; 1_501] };
        assert_eq!(written(first.into_iter().chain([Time(120)])).add(&would_end), Word(3));
    }

    #[test]
    fn the_first_phrase_after_music_starts_where_the_model_hears_it() {
        let mut times = [-30.0; 1_501];
        times[0] = -2.0;
        times[249..254].fill(-2.7);
        let mut hypothesis = Hypothesis::new(1_500);
        assert_eq!(hypothesis.add(&LogProbs { word: (0, -30.0), end: -30.0, times: &times }), Time(0));
        hypothesis.add(&LogProbs { word: (1, 0.0), end: -30.0, times: &times });
        times[400] = 0.0;
        hypothesis.add(&LogProbs { word: (0, -30.0), end: -30.0, times: &times });
        assert_eq!(hypothesis.phrases, [Phrase { ticks: 250..400, words: vec![1] }]);
    }

    #[test]
    fn a_loop_is_caught_within_a_phrase_and_over_phrases_and_a_few_repeats_are_none() {
        let first = [Time(0), Word(1), Time(50)];
        let within = written(first.into_iter().chain([Time(50)]).chain([Word(2), Word(3)].repeat(100)));
        assert_eq!((within.phrases.len(), within.ending), (1, Some(Ending::BrokenOff(50))));

        let thanks = |at: usize| [Time(50 * at), Word(2), Word(3), Time(50 * at + 50)];
        let over = written(first.into_iter().chain((1..25).flat_map(thanks)));
        assert_eq!((over.phrases.len(), over.ending), (2, Some(Ending::BrokenOff(100))));

        let few = written(first.into_iter().chain((1..5).flat_map(thanks)).chain([End]));
        assert_eq!((few.phrases.len(), few.ending), (5, Some(Ending::Whole)));
    }

    #[test]
    fn whatever_the_odds_a_hypothesis_ends_and_its_times_go_forward() {
        for seed in 0..200 {
            let mut rng = Rng::new(seed);
            let mut hypothesis = Hypothesis::new(100);
            while hypothesis.ending.is_none() {
                let mut draw = |scale: f32| -scale * rng.unit() as f32;
                let times: Vec<f32> = (0..100).map(|_| draw(300.0)).collect();
                hypothesis.add(&LogProbs { word: (-draw(5.0) as u32, draw(3.0)), end: draw(90.0), times: &times });
                assert!(hypothesis.tokens <= MAX_TOKENS);
            }
            assert!(hypothesis.phrases.iter().all(|phrase| !phrase.ticks.is_empty()));
            assert!(hypothesis.phrases.iter().flat_map(|phrase| [phrase.ticks.start, phrase.ticks.end]).is_sorted());
        }
    }
}
