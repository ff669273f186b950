//! Finds duplicates. Groups that duplicate one another are *tied* into a *family*, which stays in one split.
//!
//! Translations, near-duplicate text, shared consecutive steps and a shared source video always tie groups. Other media
//! tie only small families, since a stock image, or a chain of them, would otherwise tie the whole corpus.

mod evidence;
mod media;
mod text;
mod union_find;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use hvo_core::procedure::{Procedure, article_name};
use hvo_core::workspace::digest::Digest;
use hvo_media::{Appearance, MediaKey};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

pub(crate) use self::evidence::{Curated, MAX_COMPARED_STEPS};
pub use self::evidence::{Excerpt, evidence};
pub use self::text::{MinHash, has_duplicate_among};
pub use self::union_find::UnionFind;
use super::Kept;
use super::integrity::shown;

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
}

/// Collects hashes of each procedure, so that the procedures themselves need not stay in memory.
#[derive(Default)]
pub struct DuplicateFinder {
    numbers: HashMap<String, usize>,
    names: Vec<String>,
    groups: Vec<usize>,
    translations: Vec<Vec<usize>>,
    signatures: Vec<MinHash>,
    signed_groups: Vec<usize>,
    /// The hash of each long pair of consecutive steps, with its group.
    step_pairs: Vec<(u64, usize)>,
    titles: BTreeMap<u64, Vec<TitleUse>>,
    /// The key is the file's hash, or its URL's hash if the file is not on disk.
    files: BTreeMap<Digest, FileUses>,
    appearances: BTreeMap<MediaKey, (Appearance, Vec<usize>)>,
}

#[derive(PartialEq)]
struct TitleUse {
    group: usize,
    collection: u64,
    /// Whether the title names one article, as opposed to a task that many articles are about.
    names_an_article: bool,
}

struct FileUses {
    name: Box<str>,
    groups: Vec<usize>,
    /// Whether some step's clip is cut from this file.
    is_cut: bool,
}

/// A set of groups, and the number of media that exactly those groups share.
struct SharedMedia {
    groups: Vec<usize>,
    media: usize,
    example: Digest,
}

impl DuplicateFinder {
    fn number_of(&mut self, group: &str) -> usize {
        *self.numbers.entry(group.nfc().collect()).or_insert_with(|| {
            self.names.push(group.to_owned());
            self.names.len() - 1
        })
    }

    /// Adds a procedure that is tied to no group but its own.
    pub fn add_alone(&mut self, procedure: &Procedure) -> usize {
        let group = self.number_of(&procedure.group);
        self.groups.push(group);
        group
    }

    /// `kept` is what each dataset keeps of the procedure. `digest_of` gives a file's hash if it is on disk.
    pub fn add(
        &mut self,
        collection: &str,
        procedure: &Procedure,
        kept: &[Kept],
        digest_of: impl Fn(&url::Url) -> Option<Digest>,
    ) {
        let group = self.add_alone(procedure);
        if !procedure.translation_of.is_empty() {
            let original = self.number_of(&procedure.translation_of);
            self.translations.push(vec![original, group]);
        }
        let words = text::words_of(procedure);
        if let Some(signature) = MinHash::of(&words) {
            self.signatures.push(signature);
            self.signed_groups.push(group);
        }
        self.step_pairs.extend(text::step_pair_hashes(&words).map(|pair| (pair, group)));
        let title = article_name(&procedure.title);
        if title.contains(char::is_alphabetic) {
            let names_an_article =
                title == article_name(&procedure.group) || procedure.title.to_lowercase().starts_with("how to ");
            let title_use = TitleUse { group, collection: Digest::of(collection).prefix(), names_an_article };
            let users = self.titles.entry(Digest::of(title).prefix()).or_default();
            if users.len() <= MAX_LOOSELY_TIED && !users.contains(&title_use) {
                users.push(title_use);
            }
        }
        for step in &procedure.steps {
            for url in step.media() {
                let new = || FileUses { name: shown(url).into(), groups: Vec::new(), is_cut: false };
                let uses =
                    self.files.entry(digest_of(url).unwrap_or_else(|| Digest::of(url.as_str()))).or_insert_with(new);
                uses.groups.push(group);
                uses.is_cut |= step.video.as_ref() == Some(url) && (step.start > Some(0.0) || step.end.is_some());
            }
        }
        for medium in kept.iter().flat_map(|kept| &kept.steps).flat_map(|step| [step.image, step.clip]).flatten() {
            if let Some((digest, sampled)) =
                medium.info.digest.zip(medium.info.sampled).filter(|(_, sampled)| !sampled.appearance.is_blank)
            {
                self.appearances
                    .entry((digest, medium.part))
                    .or_insert_with(|| (sampled.appearance.clone(), Vec::new()))
                    .1
                    .push(group);
            }
        }
    }

    pub fn families(mut self) -> Families {
        self.step_pairs.sort_unstable();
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
            tie(&mut sets, &sharers.iter().map(|&(_, group)| group).collect::<Vec<_>>(), Cause::Steps);
        }
        for users in self.titles.values().filter(|users| (2..=MAX_LOOSELY_TIED).contains(&users.len())) {
            // Within one collection, a shared title may only name a task that different articles are about.
            if users.iter().any(|one| one.names_an_article) || users.iter().map(|one| one.collection).all_unique() {
                tie(&mut sets, &users.iter().map(|one| one.group).collect::<Vec<_>>(), Cause::Title);
            }
        }
        self.files.values().filter(|uses| uses.is_cut).for_each(|uses| tie(&mut sets, &uses.groups, Cause::Media));

        sets.reset_sizes();
        // In a small corpus, a file that a third of the groups share is stock media and no sign of a duplicate.
        let limit = (self.names.len() / 3).clamp(3, MAX_LOOSELY_TIED);
        let mut stock_media = Vec::new();
        for SharedMedia { groups, example, .. } in self.shared_media() {
            let mut roots: Vec<usize> = groups.iter().map(|&group| sets.root(group)).collect();
            roots.sort_unstable();
            roots.dedup();
            if roots.len() == 1 || roots.iter().map(|&root| sets.size_at(root)).sum::<usize>() <= limit {
                tie(&mut sets, &groups, Cause::Media);
            } else {
                stock_media.extend(self.files.get(&example).map(|uses| uses.name.to_string()));
            }
        }
        found.stock_media = stock_media;

        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        self.groups
            .iter()
            .enumerate()
            .for_each(|(procedure, &group)| members.entry(sets.root(group)).or_default().push(procedure));
        Families { members: members.into_values().collect(), ..found }
    }

    /// Returns the groups that share media, with the strongest evidence first: few groups and many media.
    fn shared_media(&self) -> Vec<SharedMedia> {
        let entries: Vec<_> = self.appearances.iter().collect();
        let appearances: Vec<&Appearance> = entries.iter().map(|(_, (appearance, _))| appearance).collect();
        let alike = media::clusters(&appearances).into_iter().map(|cluster| {
            let (&(example, _), _) = entries[cluster[0]];
            (example, cluster.iter().flat_map(|&at| &entries[at].1.1).copied().collect())
        });
        let same = self.files.iter().map(|(&digest, uses)| (digest, uses.groups.clone()));
        let mut by_groups = HashMap::new();
        for (example, mut groups) in same.chain(alike) {
            groups.sort_unstable_by_key(|&group| &self.names[group]);
            groups.dedup();
            if groups.len() > 1 {
                by_groups.entry(groups.clone()).or_insert(SharedMedia { groups, media: 0, example }).media += 1;
            }
        }
        let strength = |SharedMedia { groups, media, .. }: &SharedMedia| {
            (groups.len(), Reverse(*media), groups.iter().map(|&group| &self.names[group]).collect::<Vec<_>>())
        };
        by_groups.into_values().sorted_by_cached_key(strength).collect()
    }
}
