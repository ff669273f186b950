//! Recognizes text in any shape, to keep pre-training and the procedures that are scored apart.

use std::collections::HashSet;

use hvo_core::procedure::{Procedure, Step};
use hvo_core::random::mix;

use super::words::words;

/// Texts that share a run of this many words are taken to have one source, as in Brown et al. (2020).
const NGRAM_WORDS: usize = 13;
/// Of a corpus's runs, one in so many is kept. Any 20 words in a row then hold a kept one.
const STRIDE: usize = 8;

/// 64-bit hashes of articles' names, runs of words, and steps. Letter case, punctuation and the borders of steps do
/// not count. Runs store them, so the hashes never change.
#[derive(Default)]
pub struct NgramHashes(pub HashSet<u64>);

impl NgramHashes {
    pub fn add(&mut self, procedure: &Procedure) {
        self.add_with_stride(procedure, 1);
    }

    /// For a corpus, which may have a million paragraphs.
    pub fn add_sparsely(&mut self, paragraph: &Procedure) {
        self.add_with_stride(paragraph, STRIDE);
    }

    fn add_with_stride(&mut self, procedure: &Procedure, stride: usize) {
        self.0.extend(articles(procedure));
        self.0.extend(ngrams(procedure).into_iter().step_by(stride));
        self.0.extend(procedure.steps.iter().flat_map(forms));
    }

    /// Whether it is of the same article as one that was added, shares a run of words with one, or has half of its
    /// steps, and at least two, among theirs.
    pub fn matches(&self, procedure: &Procedure) -> bool {
        let has = |hash: u64| self.0.contains(&hash);
        let shared = || procedure.steps.iter().filter(|step| forms(step).any(has)).count();
        articles(procedure).chain(ngrams(procedure)).any(has) || shared() >= procedure.steps.len().div_ceil(2).max(2)
    }
}

/// Keeps a title, a run and a step of the same words apart.
#[derive(Clone, Copy)]
enum HashKind {
    Article = 1,
    Ngram,
    Step,
}

fn hash(kind: HashKind, words: &[u64]) -> Option<u64> {
    (!words.is_empty()).then(|| words.iter().fold(kind as u64, |hash, word| mix(hash) ^ word))
}

/// A group that is only the procedure's id, such as "17", names no article.
fn articles(Procedure { id, group, title, .. }: &Procedure) -> impl Iterator<Item = u64> {
    [Some(title), (group != id).then_some(group)]
        .into_iter()
        .flatten()
        .filter_map(|name| hash(HashKind::Article, &words(name)))
}

fn all_words(step: &Step) -> Vec<u64> {
    [words(&step.headline), words(&step.text)].concat()
}

/// A shorter text is one run.
fn ngrams(procedure: &Procedure) -> Vec<u64> {
    let words: Vec<u64> = procedure.steps.iter().flat_map(all_words).collect();
    words.windows(words.len().clamp(1, NGRAM_WORDS)).filter_map(|ngram| hash(HashKind::Ngram, ngram)).collect()
}

/// Another copy of a step may be whole, or its headline alone.
fn forms(step: &Step) -> impl Iterator<Item = u64> {
    [all_words(step), words(&step.headline)].into_iter().filter_map(|words| hash(HashKind::Step, &words))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn procedure(id: &str, group: &str, steps: &[&str]) -> Procedure {
        let steps = steps.iter().map(|&text| Step { text: text.into(), ..Step::default() }).collect();
        Procedure { id: id.into(), group: group.into(), steps, ..Procedure::default() }
    }

    #[test]
    fn copies_match_in_any_shape_and_a_shared_phrase_does_not() {
        let mut held_out = NgramHashes::default();
        held_out.add(&procedure("t1", "tea", &["Boil a b c d e f.", "Pour g h i j k.", "Wait.", "Finished."]));
        held_out.add(&procedure("7", "7", &["Sit.", "Stand."]));
        for (other, matches) in [
            (procedure("t2", "Tea", &["Another method.", "Of that article."]), true),
            (procedure("x", "x", &["First boil A B C, d e f pour g", "h i j k and so on."]), true),
            (procedure("x", "x", &["Finished!", "Something new.", "wait"]), true),
            (procedure("x", "x", &["Sit, stand."]), true),
            (procedure("x", "x", &["First boil A B C, d e f pour g", "h i j and so on."]), false),
            (procedure("7", "7", &["Something new.", "Finished."]), false),
        ] {
            assert_eq!(held_out.matches(&other), matches, "{other:?}");
        }
    }
}
