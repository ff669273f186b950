//! Detects overlapping text by n-grams, to keep a pre-training corpus and the evaluation data apart.

use std::collections::HashSet;

use hvo_core::procedure::{Procedure, Step};
use hvo_core::random::mix;

use super::words::words;

/// Texts that share an n-gram of this many words count as overlapping, as in Brown et al. (2020).
const NGRAM_WORDS: usize = 13;
/// A corpus keeps one n-gram in this many. Any 20 consecutive words then contain a kept n-gram.
const STRIDE: usize = 8;

/// 64-bit hashes of article names, n-grams and whole steps. Case, punctuation and step boundaries are ignored. Training
/// runs store these hashes, so the hash function must never change.
#[derive(Default)]
pub struct NgramHashes(pub HashSet<u64>);

impl NgramHashes {
    pub fn add(&mut self, procedure: &Procedure) {
        self.add_with_stride(procedure, 1);
    }

    /// Adds only every [`STRIDE`]th n-gram, because a corpus may have a million paragraphs.
    pub fn add_sparsely(&mut self, paragraph: &Procedure) {
        self.add_with_stride(paragraph, STRIDE);
    }

    fn add_with_stride(&mut self, procedure: &Procedure, stride: usize) {
        self.0.extend(articles(procedure));
        self.0.extend(ngrams(procedure).into_iter().step_by(stride));
        self.0.extend(procedure.steps.iter().flat_map(forms));
    }

    /// Whether `procedure` overlaps the added ones: it is from the same article, shares an n-gram, or shares half of
    /// its steps and at least two.
    pub fn matches(&self, procedure: &Procedure) -> bool {
        let has = |hash: u64| self.0.contains(&hash);
        let shared = || procedure.steps.iter().filter(|step| forms(step).any(has)).count();
        articles(procedure).chain(ngrams(procedure)).any(has) || shared() >= procedure.steps.len().div_ceil(2).max(2)
    }
}

/// Seeds the hash, so that a title, an n-gram and a step with the same words differ.
#[derive(Clone, Copy)]
enum HashKind {
    Article = 1,
    Ngram,
    Step,
}

fn hash(kind: HashKind, words: &[u64]) -> Option<u64> {
    (!words.is_empty()).then(|| words.iter().fold(kind as u64, |hash, word| mix(hash) ^ word))
}

/// Hashes the title and the group. A group that equals the id, such as "17", is not an article's name.
fn articles(Procedure { id, group, title, .. }: &Procedure) -> impl Iterator<Item = u64> {
    [Some(title), (group != id).then_some(group)]
        .into_iter()
        .flatten()
        .filter_map(|name| hash(HashKind::Article, &words(name)))
}

fn all_words(step: &Step) -> Vec<u64> {
    [words(&step.headline), words(&step.text)].concat()
}

/// A text shorter than [`NGRAM_WORDS`] gives one n-gram.
fn ngrams(procedure: &Procedure) -> Vec<u64> {
    let words: Vec<u64> = procedure.steps.iter().flat_map(all_words).collect();
    words.windows(words.len().clamp(1, NGRAM_WORDS)).filter_map(|ngram| hash(HashKind::Ngram, ngram)).collect()
}

/// Hashes the whole step and its headline alone, since a duplicate may have either.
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
