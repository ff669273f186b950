//! A procedure as the hashes by which its duplicates are recognized.
//!
//! The split compares all procedures with one another. Scores, pre-training and marks apply the same tests to look one
//! procedure up among known ones. Runs and datasets store these hashes, so they must never change.

use std::collections::{HashMap, HashSet};

use hvo_core::procedure::{Procedure, article_name};
use hvo_core::workspace::digest::Digest;
use hvo_media::MediaKey;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::overlap::{common, share_most};
use super::text::{self, MinHash};

/// A crowded bucket comes from boilerplate or holds only copies, so its first members are enough.
const MAX_BUCKET: usize = 256;

/// The hashes that only a build can know, since they need the source record or the rest of the corpus.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceHashes {
    /// Its pairs of steps, title and files, and files that look like those. Stock media and common titles are left out.
    pub keys: Vec<u64>,
    /// All of its images and clips.
    pub media: Vec<u64>,
}

impl SourceHashes {
    pub fn of_title(procedure: &Procedure) -> Self {
        Self { keys: Vec::from_iter(title_key(procedure)), media: Vec::new() }
    }
}

/// Shortens a hash to the 53 bits that every reader of JSON holds exactly.
pub(super) fn key_of(hash: u64) -> u64 {
    hash >> 11
}

pub(super) fn title_key(procedure: &Procedure) -> Option<u64> {
    let title = article_name(&procedure.title);
    title.contains(char::is_alphabetic).then(|| key_of(Digest::of(title).prefix()))
}

pub fn medium_key(medium: &MediaKey) -> u64 {
    key_of(Digest::of_json(medium).prefix())
}

pub(super) fn sorted_set(hashes: impl IntoIterator<Item = u64>) -> Vec<u64> {
    hashes.into_iter().sorted_unstable().dedup().collect()
}

/// Each list is sorted.
#[derive(Clone, Default)]
pub struct Material {
    /// Its group, and the group that it translates.
    pub groups: Vec<u64>,
    /// Its group if that is only its id, such as "17", which another file may use for anything.
    pub ids: Vec<u64>,
    /// Sharing any one of these makes a duplicate.
    pub keys: Vec<u64>,
    /// Sharing most of these makes a duplicate.
    pub media: Vec<u64>,
    pub signature: Option<MinHash>,
}

impl Material {
    pub fn of(procedure: &Procedure, source: &SourceHashes) -> Self {
        Self::of_content(procedure, source).with_groups_of(procedure)
    }

    /// Matches other procedures of its article, or of a translation, whatever their steps are.
    pub fn of_article(procedure: &Procedure) -> Self {
        Self { keys: SourceHashes::of_title(procedure).keys, ..Self::default() }.with_groups_of(procedure)
    }

    /// Leaves the procedure's group out of account.
    pub fn of_content(procedure: &Procedure, source: &SourceHashes) -> Self {
        let words = text::words_of(procedure);
        let step_pairs = text::step_pair_hashes(&words).map(key_of);
        Self {
            keys: sorted_set(step_pairs.chain(source.keys.iter().copied())),
            media: sorted_set(source.media.iter().copied()),
            signature: MinHash::of(&words),
            ..Self::default()
        }
    }

    fn with_groups_of(self, Procedure { id, group, translation_of, .. }: &Procedure) -> Self {
        let hash = |name: &String| (!name.is_empty()).then(|| Digest::of(name.nfc().collect::<String>()).prefix());
        let (named, unnamed) = if group == id { (None, hash(group)) } else { (hash(group), None) };
        Self { groups: sorted_set(named.into_iter().chain(hash(translation_of))), ids: sorted_set(unnamed), ..self }
    }

    fn duplicates(&self, other: &Self) -> bool {
        let lists = [
            [&self.groups, &other.groups],
            [&self.groups, &other.ids],
            [&self.ids, &other.groups],
            [&self.keys, &other.keys],
        ];
        let signatures = self.signature.as_ref().zip(other.signature.as_ref());
        lists.into_iter().any(|[own, theirs]| common(own, theirs) > 0)
            || signatures.is_some_and(|(own, theirs)| own.is_duplicate_of(theirs))
            || share_most(&self.media, &other.media)
    }

    /// Only procedures that share one of these are compared.
    fn buckets(&self) -> impl Iterator<Item = u64> {
        let exact = [&self.groups, &self.ids, &self.keys, &self.media].into_iter().flatten().copied();
        exact.chain(self.signature.iter().flat_map(MinHash::buckets))
    }
}

pub struct MaterialIndex<'a> {
    known: &'a [Material],
    buckets: HashMap<u64, Vec<usize>>,
}

impl<'a> MaterialIndex<'a> {
    pub fn new(known: &'a [Material]) -> Self {
        Self::with_buckets(known, |_| true)
    }

    fn with_buckets(known: &'a [Material], is_needed: impl Fn(&u64) -> bool) -> Self {
        let mut buckets = HashMap::<u64, Vec<usize>>::new();
        for (at, material) in known.iter().enumerate() {
            for bucket in material.buckets().filter(&is_needed) {
                let members = buckets.entry(bucket).or_default();
                if members.len() < MAX_BUCKET {
                    members.push(at);
                }
            }
        }
        Self { known, buckets }
    }

    /// Yields the positions of the known procedures that `material` duplicates. One may come several times.
    pub fn duplicates_of(&self, material: &Material) -> impl Iterator<Item = usize> {
        let candidates = material.buckets().filter_map(|bucket| self.buckets.get(&bucket)).flatten().copied();
        candidates.filter(|&at| material.duplicates(&self.known[at]))
    }

    pub fn has_duplicate_of(&self, material: &Material) -> bool {
        self.duplicates_of(material).next().is_some()
    }
}

/// Returns, for each of `asked`, whether it has a duplicate in `known`, which may be far too large to index whole.
pub fn has_duplicate_among(asked: &[Material], known: &[Material]) -> Vec<bool> {
    let needed: HashSet<u64> = asked.iter().flat_map(Material::buckets).collect();
    let index = MaterialIndex::with_buckets(known, |bucket| needed.contains(bucket));
    asked.iter().map(|material| index.has_duplicate_of(material)).collect()
}

#[cfg(test)]
mod tests {
    use hvo_core::procedure::Step;
    use hvo_core::random::Rng;

    use super::super::{DuplicateFinder, media_of};
    use super::*;

    fn original(id: usize, rng: &mut Rng) -> Procedure {
        let step = |at| Step {
            text: (0..14).map(|_| format!("w{} ", rng.below(5_000))).collect(),
            // The first image is a stock image.
            image: format!("https://howto.example/{}.jpg", at * (10 * id + at)).parse().ok(),
            ..Step::default()
        };
        let name = format!("p{id}");
        let steps = (0..5).map(step).collect();
        Procedure { id: name.clone(), group: name, title: format!("How to {id} x"), steps, ..Procedure::default() }
    }

    /// Gives `copy` one kind of likeness to `source`.
    fn liken(copy: &mut Procedure, source: &Procedure, rng: &mut Rng) {
        let kind = rng.below(7);
        for (at, (own, theirs)) in copy.steps.iter_mut().zip(&source.steps).enumerate() {
            match (kind, at) {
                (0, _) => own.text = format!("{} edited", theirs.text),
                (1, 2 | 3) => own.text = theirs.text.clone(),
                (2, 4) | (3, _) => own.image = theirs.image.clone(),
                _ => {}
            }
        }
        match kind {
            4 => copy.title = source.title.clone(),
            5 => copy.translation_of = source.group.clone(),
            6 => copy.group = source.group.clone(),
            _ => {}
        }
    }

    #[test]
    fn a_look_up_finds_exactly_the_procedures_that_the_split_ties_to_known_ones() {
        const KNOWN: usize = 20;
        for seed in 0..20 {
            let mut rng = Rng::new(seed);
            let mut procedures = (0..2 * KNOWN).map(|id| original(id, &mut rng)).collect_vec();
            let (known, asked) = procedures.split_at_mut(KNOWN);
            let is_planted = (0..KNOWN).map(|_| rng.below(3) > 0).collect_vec();
            for at in is_planted.iter().positions(|&is_planted| is_planted) {
                liken(&mut asked[at], &known[at], &mut rng);
            }
            let mut finder = DuplicateFinder::default();
            procedures.iter().for_each(|one| finder.add("all", one, media_of(one, |_| None), &[]));
            let families = finder.families();
            let is_tied = |at| families.members.iter().any(|family| family.contains(&at) && family[0] < KNOWN);
            assert_eq!((KNOWN..2 * KNOWN).map(is_tied).collect_vec(), is_planted, "seed {seed}");

            let materials =
                procedures.iter().zip(&families.hashes).map(|(one, own)| Material::of(one, own)).collect_vec();
            assert_eq!(has_duplicate_among(&materials[KNOWN..], &materials[..KNOWN]), is_planted, "seed {seed}");
        }
    }
}
