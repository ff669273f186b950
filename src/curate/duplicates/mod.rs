//! Families: the groups that must share a split, because one repeats another.
//!
//! Translations and near-identical text always tie groups. Shared media tie them only into small families, since a
//! stock picture, or a chain of them, would otherwise tie the whole corpus.

mod media;
mod sets;
mod text;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

pub use self::sets::Sets;
use self::text::Signature;
use super::Kept;
use crate::media::{Appearance, Job};
use crate::procedure::Procedure;
use crate::workspace::digest::Digest;

/// The most groups that media can tie, counting those already tied by text or translation as one.
const MAX_TIED_BY_MEDIA: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Translation,
    Text,
    Media,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tie {
    pub groups: [String; 2],
    pub cause: Cause,
}

#[derive(Debug, Default)]
pub struct Families {
    /// Procedures, numbered as they were added.
    pub members: Vec<Vec<usize>>,
    /// Enough ties to explain every family.
    pub ties: Vec<Tie>,
    /// Media that were passed over as too widely shared.
    pub stock_media: usize,
}

/// Gathers what is needed of each procedure, so that the procedures themselves need not be held.
#[derive(Default)]
pub struct Finder {
    numbers: HashMap<String, usize>,
    names: Vec<String>,
    /// For each procedure.
    groups: Vec<usize>,
    translations: Vec<Vec<usize>>,
    signatures: Vec<Signature>,
    signed_groups: Vec<usize>,
    /// The groups that use each file, by its hash or, if it is not at hand, by that of its address.
    files: BTreeMap<Digest, Vec<usize>>,
    looks: BTreeMap<Job, (Appearance, Vec<usize>)>,
}

impl Finder {
    fn number_of(&mut self, group: &str) -> usize {
        *self.numbers.entry(group.to_owned()).or_insert_with(|| {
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

    /// `kept` is the procedure as each dataset keeps it, and `digest_of` gives a medium's hash if it is at hand.
    pub fn add(&mut self, procedure: &Procedure, kept: &[Kept], digest_of: impl Fn(&url::Url) -> Option<Digest>) {
        let group = self.add_alone(procedure);
        if !procedure.translation_of.is_empty() {
            let original = self.number_of(&procedure.translation_of);
            self.translations.push(vec![original, group]);
        }
        if let Some(signature) = Signature::of(
            procedure
                .steps
                .iter()
                .map(|step| [&*step.headline, &*step.text].map(super::step_numbers::without_step_number)),
        ) {
            self.signatures.push(signature);
            self.signed_groups.push(group);
        }
        for url in procedure.media() {
            self.files.entry(digest_of(url).unwrap_or_else(|| Digest::of(url.as_str()))).or_default().push(group);
        }
        for medium in kept.iter().flat_map(|kept| &kept.steps).flat_map(|step| [step.picture, step.clip]).flatten() {
            if let Some((digest, sampled)) =
                medium.known.digest.zip(medium.known.sampled).filter(|(_, sampled)| !sampled.appearance.is_blank)
            {
                self.looks
                    .entry((digest, medium.part))
                    .or_insert_with(|| (sampled.appearance.clone(), Vec::new()))
                    .1
                    .push(group);
            }
        }
    }

    pub fn families(self) -> Families {
        let mut sets = Sets::new(self.names.len());
        let mut found = Families::default();
        let mut tie = |sets: &mut Sets, groups: &[usize], cause| {
            for &other in groups.iter().filter(|&&other| sets.join(groups[0], other)) {
                found.ties.push(Tie { groups: [groups[0], other].map(|group| self.names[group].clone()), cause });
            }
        };
        self.translations.iter().for_each(|groups| tie(&mut sets, groups, Cause::Translation));
        for cluster in text::clusters(&self.signatures) {
            tie(&mut sets, &cluster.iter().map(|&at| self.signed_groups[at]).collect::<Vec<_>>(), Cause::Text);
        }

        sets.reset_sizes();
        // In a small corpus, a third of the groups is already too many to be copies.
        let limit = (self.names.len() / 3).clamp(3, MAX_TIED_BY_MEDIA);
        let mut stock = std::collections::HashSet::new();
        for groups in self.sharers_of_media() {
            let mut roots: Vec<usize> = groups.iter().map(|&group| sets.root(group)).collect();
            roots.sort_unstable();
            roots.dedup();
            if roots.len() == 1 || roots.iter().map(|&root| sets.size_at(root)).sum::<usize>() <= limit {
                tie(&mut sets, &groups, Cause::Media);
            } else {
                stock.insert(groups);
            }
        }
        found.stock_media = stock.len();

        let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        self.groups
            .iter()
            .enumerate()
            .for_each(|(procedure, &group)| members.entry(sets.root(group)).or_default().push(procedure));
        Families { members: members.into_values().collect(), ..found }
    }

    /// The groups that share each medium. Those with the best evidence come first: few groups, and many media.
    fn sharers_of_media(&self) -> Vec<Vec<usize>> {
        let (appearances, users): (Vec<&Appearance>, Vec<&Vec<usize>>) =
            self.looks.values().map(|(look, users)| (look, users)).unzip();
        let alike = media::clusters(&appearances)
            .into_iter()
            .map(|cluster| cluster.iter().flat_map(|&at| users[at]).copied().collect());
        let mut media_shared: HashMap<Vec<usize>, usize> = HashMap::new();
        for mut groups in self.files.values().cloned().chain(alike) {
            groups.sort_unstable_by_key(|&group| &self.names[group]);
            groups.dedup();
            if groups.len() > 1 {
                *media_shared.entry(groups).or_default() += 1;
            }
        }
        let mut sharers: Vec<_> = media_shared.into_iter().collect();
        sharers.sort_by_cached_key(|(groups, media)| {
            (
                groups.len(),
                std::cmp::Reverse(*media),
                groups.iter().map(|&group| &self.names[group]).collect::<Vec<_>>(),
            )
        });
        sharers.into_iter().map(|(groups, _)| groups).collect()
    }
}
