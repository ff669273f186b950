//! Recognizes the text of validation and test procedures, to keep it out of pre-training.

use std::collections::HashSet;

use hvo_model::random::mix;

use super::words::words;
use crate::procedure::{Procedure, Step};

/// Texts that share a run of this many words are taken to have one source, as in Brown et al. (2020).
const RUN: usize = 13;

/// Holds 64-bit hashes. Letter case, punctuation and the borders of steps do not count.
#[derive(Default)]
pub struct HeldOut {
    articles: HashSet<u64>,
    runs: HashSet<u64>,
    steps: HashSet<u64>,
}

impl HeldOut {
    pub fn add(&mut self, procedure: &Procedure) {
        self.articles.extend(articles(procedure));
        self.runs.extend(runs(procedure));
        self.steps.extend(procedure.steps.iter().flat_map(forms));
    }

    /// Whether it is of the same article as a held-out procedure, shares a run of words with one, or has half of its
    /// steps, and at least two, among theirs.
    pub fn matches(&self, procedure: &Procedure) -> bool {
        let shared =
            || procedure.steps.iter().filter(|step| forms(step).any(|form| self.steps.contains(&form))).count();
        articles(procedure).any(|name| self.articles.contains(&name))
            || runs(procedure).iter().any(|run| self.runs.contains(run))
            || shared() >= procedure.steps.len().div_ceil(2).max(2)
    }
}

fn hash(words: &[u64]) -> Option<u64> {
    words.iter().copied().reduce(|hash, word| mix(hash) ^ word)
}

/// A group that is only the procedure's id, such as "17", names no article.
fn articles(Procedure { id, group, title, .. }: &Procedure) -> impl Iterator<Item = u64> {
    [Some(title), (group != id).then_some(group)].into_iter().flatten().filter_map(|name| hash(&words(name)))
}

fn all_words(step: &Step) -> Vec<u64> {
    [words(&step.headline), words(&step.text)].concat()
}

/// A shorter text is one run.
fn runs(procedure: &Procedure) -> Vec<u64> {
    let words: Vec<u64> = procedure.steps.iter().flat_map(all_words).collect();
    words.windows(words.len().clamp(1, RUN)).filter_map(hash).collect()
}

/// Another copy of a step may be whole, or its headline alone.
fn forms(step: &Step) -> impl Iterator<Item = u64> {
    [hash(&all_words(step)), hash(&words(&step.headline))].into_iter().flatten()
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
        let mut held_out = HeldOut::default();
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
