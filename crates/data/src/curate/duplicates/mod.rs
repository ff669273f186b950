//! Finds duplicates. Groups that duplicate one another are *tied* into a *family*, which stays in one split.
//!
//! Translations, near-duplicate text, shared consecutive steps, a shared or overlapping source video and mostly shared
//! media always tie groups. A few shared media tie only small families, since a stock image, or a chain of them, would
//! otherwise tie the whole corpus.

mod evidence;
mod excerpts;
mod material;
mod media;
mod media_uses;
mod overlap;
mod text;
mod union_find;

use std::collections::{BTreeMap, HashMap};

use hvo_core::procedure::{Procedure, article_name};
use hvo_core::workspace::digest::Digest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub(crate) use self::evidence::{Curated, MAX_COMPARED_STEPS};
pub use self::evidence::{Excerpt, evidence};
pub(crate) use self::material::medium_key;
pub use self::material::{Material, MaterialIndex, SourceHashes, has_duplicate_among};
use self::material::{key_of, sorted_set, title_key};
use self::media_uses::{MediaUses, SharedMedia};
pub(crate) use self::media_uses::{UsedMedium, media_of};
pub use self::text::MinHash;
pub use self::union_find::UnionFind;
use super::Kept;

/// Media or a title can tie at most this many groups. Groups that text or translation has tied count as one.
const MAX_LOOSELY_TIED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Translation,
    Text,
    Steps,
    Title,
    Media,
    /// The videos are overlapping excerpts of one recording.
    Recording,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tie {
    pub groups: [String; 2],
    pub cause: Cause,
    /// Matching excerpts, in the order of `groups`.
    #[serde(default)]
    pub evidence: Vec<[Excerpt; 2]>,
}

#[derive(Debug, Default)]
pub struct Families {
    /// The procedures of each family, numbered in the order in which they were added.
    pub members: Vec<Vec<usize>>,
    /// A spanning tree of ties for each family.
    pub ties: Vec<Tie>,
    /// The names of media that were ignored because too many groups share them.
    pub stock_media: Vec<String>,
    /// The hashes of each procedure, by which its duplicates can be recognized later.
    pub hashes: Vec<SourceHashes>,
}

/// Collects hashes of each procedure, so that the procedures themselves need not stay in memory.
#[derive(Default)]
pub(crate) struct DuplicateFinder {
    numbers: HashMap<String, usize>,
    names: Vec<String>,
    groups: Vec<usize>,
    translations: Vec<Vec<usize>>,
    signatures: Vec<MinHash>,
    signed_groups: Vec<usize>,
    /// The hash of each long pair of consecutive steps, with its procedure.
    step_pairs: Vec<(u64, usize)>,
    titles: BTreeMap<u64, Vec<TitleUse>>,
    title_by_procedure: Vec<Option<u64>>,
    media: MediaUses,
}

#[derive(PartialEq)]
struct TitleUse {
    group: usize,
    collection: u64,
    /// Whether the title names one article, as opposed to a task that many articles are about.
    names_an_article: bool,
}

impl DuplicateFinder {
    fn number_of(&mut self, group: &str) -> usize {
        *self.numbers.entry(group.nfc().collect()).or_insert_with(|| {
            self.names.push(group.to_owned());
            self.names.len() - 1
        })
    }

    /// `kept` is what each dataset keeps of the procedure.
    pub fn add(&mut self, collection: &str, procedure: &Procedure, media: Vec<UsedMedium>, kept: &[Kept]) {
        let number = self.groups.len();
        let group = self.number_of(&procedure.group);
        self.groups.push(group);
        if !procedure.translation_of.is_empty() {
            let original = self.number_of(&procedure.translation_of);
            self.translations.push(vec![original, group]);
        }
        let words = text::words_of(procedure);
        if let Some(signature) = MinHash::of(&words) {
            self.signatures.push(signature);
            self.signed_groups.push(group);
        }
        self.step_pairs.extend(text::step_pair_hashes(&words).map(|pair| (pair, number)));
        if let Some(title) = *self.title_by_procedure.push_mut(title_key(procedure)) {
            let names_an_article = article_name(&procedure.title) == article_name(&procedure.group)
                || procedure.title.to_lowercase().starts_with("how to ");
            let title_use = TitleUse { group, collection: Digest::of(collection).prefix(), names_an_article };
            let users = self.titles.entry(title).or_default();
            if users.len() <= MAX_LOOSELY_TIED && !users.contains(&title_use) {
                users.push(title_use);
            }
        }
        self.media.add(group, media, kept);
    }

    /// Returns families that are only the given groups. Without the search, stock media cannot be told from others, so
    /// the hashes have no keys.
    pub fn groups_alone(self) -> Families {
        let hashes = self.media.hashes(&[], |_| false).into_iter().map(|own| SourceHashes { keys: Vec::new(), ..own });
        Families { members: self.members_by(|group| group), hashes: hashes.collect(), ..Families::default() }
    }

    pub fn families(mut self) -> Families {
        self.step_pairs.sort_unstable_by_key(|&(pair, procedure)| (pair, self.groups[procedure]));
        let mut sets = UnionFind::new(self.names.len());
        let mut found = Families::default();
        let mut tie = |sets: &mut UnionFind, groups: &[usize], cause| {
            for &other in groups.iter().filter(|&&other| sets.join(groups[0], other)) {
                let groups = [groups[0], other].map(|group| self.names[group].clone());
                found.ties.push(Tie { groups, cause, evidence: Vec::new() });
            }
        };
        self.translations.iter().for_each(|groups| tie(&mut sets, groups, Cause::Translation));
        for cluster in text::clusters(&self.signatures) {
            tie(&mut sets, &cluster.iter().map(|&at| self.signed_groups[at]).collect::<Vec<_>>(), Cause::Text);
        }
        for sharers in self.step_pairs.chunk_by(|one, other| one.0 == other.0).filter(|sharers| sharers.len() > 1) {
            tie(
                &mut sets,
                &sharers.iter().map(|&(_, procedure)| self.groups[procedure]).collect::<Vec<_>>(),
                Cause::Steps,
            );
        }
        for users in self.titles.values().filter(|users| (2..=MAX_LOOSELY_TIED).contains(&users.len())) {
            // Within one collection, a shared title may only name a task that different articles are about.
            if users.iter().any(|one| one.names_an_article) || users.iter().map(|one| one.collection).all_unique() {
                tie(&mut sets, &users.iter().map(|one| one.group).collect::<Vec<_>>(), Cause::Title);
            }
        }
        self.media.source_videos().for_each(|groups| tie(&mut sets, groups, Cause::Media));
        self.media.overlapping_videos().for_each(|groups| tie(&mut sets, &groups, Cause::Recording));
        let clusters = self.media.clusters();
        // Media are compared as files and by their looks, since distinct files that look alike count only once.
        for media in [self.media.sets(&[]), self.media.sets(&clusters)] {
            overlap::for_each_overlap(&media, |one, other| {
                tie(&mut sets, &[self.groups[one], self.groups[other]], Cause::Media);
            });
        }

        sets.reset_sizes();
        // In a small corpus, a file that a third of the groups share is stock media and no sign of a duplicate.
        let limit = (self.names.len() / 3).clamp(3, MAX_LOOSELY_TIED);
        let mut stock_media = Vec::new();
        for SharedMedia { groups, example, .. } in self.media.shared(&clusters, &self.names) {
            let mut roots: Vec<usize> = groups.iter().map(|&group| sets.root(group)).collect();
            roots.sort_unstable();
            roots.dedup();
            if roots.len() == 1 || roots.iter().map(|&root| sets.size_at(root)).sum::<usize>() <= limit {
                tie(&mut sets, &groups, Cause::Media);
            } else {
                stock_media.extend(example.map(String::from));
            }
        }

        let roots = (0..self.names.len()).map(|group| sets.root(group)).collect_vec();
        let is_one_family = |groups: &[usize]| groups.iter().map(|&group| roots[group]).all_equal();
        let mut hashes = self.media.hashes(&clusters, is_one_family);
        self.add_text_keys(&mut hashes, is_one_family);
        Families { members: self.members_by(|group| roots[group]), stock_media, hashes, ..found }
    }

    fn members_by(&self, family_of: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (procedure, &group) in self.groups.iter().enumerate() {
            members.entry(family_of(group)).or_default().push(procedure);
        }
        members.into_values().collect()
    }

    /// Adds each procedure's pairs of steps, and its title unless other families have that too.
    fn add_text_keys(&self, hashes: &mut [SourceHashes], is_one_family: impl Fn(&[usize]) -> bool) {
        for &(pair, procedure) in &self.step_pairs {
            hashes[procedure].keys.push(key_of(pair));
        }
        let is_key = |title: &u64| {
            let groups = self.titles[title].iter().map(|one| one.group).collect_vec();
            groups.len() <= MAX_LOOSELY_TIED && is_one_family(&groups)
        };
        for (own, title) in hashes.iter_mut().zip(&self.title_by_procedure) {
            own.keys = sorted_set(own.keys.drain(..).chain(title.filter(is_key)));
        }
    }
}
