//! Records which groups use each media file, and which of the files look alike.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use hvo_core::procedure::Procedure;
use hvo_core::workspace::digest::Digest;
use hvo_media::{Appearance, MediaKey, MediaPart, Span};
use itertools::Itertools;
use url::Url;

use super::excerpts::{self, Frame};
use super::material::{SourceHashes, key_of, medium_key, sorted_set};
use super::{MAX_LOOSELY_TIED, media};
use crate::curate::Kept;
use crate::curate::integrity::{shown, span_of};

/// A dataset's index lists at most this many files that look like one medium.
const MAX_LOOK_ALIKES: usize = 32;

/// A step's image or clip.
pub struct UsedMedium {
    /// The file's hash, or its URL's hash if the file is not on disk.
    pub key: MediaKey,
    pub name: String,
    /// Whether the hash is that of a local path, which no dataset may depend on.
    pub is_path: bool,
}

/// `digest_of` gives a file's hash if it is on disk.
pub fn media_of(procedure: &Procedure, digest_of: impl Fn(&Url) -> Option<Digest>) -> Vec<UsedMedium> {
    let used = |(url, part): (&Url, MediaPart)| {
        let digest = digest_of(url);
        let key = (digest.unwrap_or_else(|| Digest::of(url.as_str())), part);
        UsedMedium { key, name: shown(url), is_path: digest.is_none() && url.scheme() == "file" }
    };
    let parts = procedure.steps.iter().enumerate().flat_map(|(position, step)| {
        let span = span_of(procedure, position).unwrap_or_else(|_| Span::from_seconds(step.start, step.end));
        let clip = step.video.iter().map(move |url| (url, MediaPart::Clip(span)));
        step.image.iter().map(|url| (url, MediaPart::Picture)).chain(clip)
    });
    parts.map(used).collect()
}

struct FileUses {
    name: Box<str>,
    groups: Vec<usize>,
    /// Whether some step's clip is cut from this file.
    is_cut: bool,
    is_path: bool,
}

/// Media that look the same.
pub struct Cluster {
    media: Vec<MediaKey>,
    groups: Vec<usize>,
}

/// A set of groups, and the number of media that exactly those groups share.
pub struct SharedMedia<'a> {
    pub groups: Vec<usize>,
    media: usize,
    pub example: Option<&'a str>,
}

#[derive(Default)]
pub struct MediaUses {
    by_procedure: Vec<Vec<MediaKey>>,
    files: BTreeMap<Digest, FileUses>,
    appearances: BTreeMap<MediaKey, (Appearance, Vec<usize>)>,
}

impl MediaUses {
    /// Adds the next procedure. `kept` is what each dataset keeps of it, and has the decoded media.
    pub fn add(&mut self, group: usize, media: Vec<UsedMedium>, kept: &[Kept]) {
        self.by_procedure.push(media.iter().map(|medium| medium.key).collect());
        for UsedMedium { key: (digest, part), name, is_path } in media {
            let new = || FileUses { name: name.into(), groups: Vec::new(), is_cut: false, is_path };
            let uses = self.files.entry(digest).or_insert_with(new);
            uses.groups.push(group);
            uses.is_cut |= matches!(part, MediaPart::Clip(span) if span.start > 0 || span.end.is_some());
        }
        for medium in kept.iter().flat_map(|kept| &kept.steps).flat_map(|step| [step.image, step.clip]).flatten() {
            let sampled = medium.info.sampled.filter(|sampled| !sampled.appearance.is_blank);
            if let Some((digest, sampled)) = medium.info.digest.zip(sampled) {
                let new = || (sampled.appearance.clone(), Vec::new());
                self.appearances.entry((digest, medium.part)).or_insert_with(new).1.push(group);
            }
        }
    }

    /// Yields the groups that use each video from which steps are cut.
    pub fn source_videos(&self) -> impl Iterator<Item = &[usize]> {
        self.files.values().filter(|uses| uses.is_cut).map(|uses| &uses.groups[..])
    }

    /// Yields the groups of each set of such videos that overlap in time.
    pub fn overlapping_videos(&self) -> impl Iterator<Item = Vec<usize>> {
        let mut by_file: BTreeMap<&Digest, Vec<Frame>> = BTreeMap::new();
        for ((file, part), (appearance, _)) in &self.appearances {
            let MediaPart::Clip(span) = part else { continue };
            let (start, Some(end)) = span.seconds() else { continue };
            let spacing = (end - start) / appearance.signatures().len() as f64;
            let frame = |(at, signature)| Frame { seconds: start + (at as f64 + 0.5) * spacing, spacing, signature };
            by_file.entry(file).or_default().extend(appearance.signatures().iter().enumerate().map(frame));
        }
        let (files, mut videos): (Vec<&Digest>, Vec<_>) = by_file.into_iter().unzip();
        videos.iter_mut().for_each(|frames| frames.sort_by(|a, b| a.seconds.total_cmp(&b.seconds)));
        let groups_of = move |video: usize| &self.files[files[video]].groups;
        excerpts::overlapping(&videos)
            .into_iter()
            .map(move |set| set.into_iter().flat_map(&groups_of).copied().collect())
    }

    pub fn clusters(&self) -> Vec<Cluster> {
        let entries = self.appearances.iter().collect_vec();
        let appearances = entries.iter().map(|(_, (appearance, _))| appearance).collect_vec();
        let cluster = |members: Vec<usize>| Cluster {
            media: members.iter().map(|&at| *entries[at].0).collect(),
            groups: members.iter().flat_map(|&at| &entries[at].1.1).copied().collect(),
        };
        media::clusters(&appearances).into_iter().map(cluster).collect()
    }

    /// Returns each procedure's media as a sorted set, in which the media of one cluster count as one.
    pub fn sets(&self, clusters: &[Cluster]) -> Vec<Vec<u64>> {
        let cluster_of = by_medium(clusters.iter());
        let hash = |medium| medium_key(cluster_of.get(medium).map_or(medium, |cluster| &cluster.media[0]));
        self.by_procedure.iter().map(|media| sorted_set(media.iter().map(hash))).collect()
    }

    /// Returns the groups that share media, with the strongest evidence first: few groups and many media.
    pub fn shared(&self, clusters: &[Cluster], names: &[String]) -> Vec<SharedMedia<'_>> {
        let alike = clusters.iter().map(|cluster| (cluster.media[0].0, cluster.groups.clone()));
        let same = self.files.iter().map(|(&digest, uses)| (digest, uses.groups.clone()));
        let mut by_groups = HashMap::new();
        for (digest, mut groups) in same.chain(alike) {
            groups.sort_unstable_by_key(|&group| &names[group]);
            groups.dedup();
            if groups.len() > 1 {
                let example = self.files.get(&digest).map(|uses| &*uses.name);
                by_groups.entry(groups.clone()).or_insert(SharedMedia { groups, media: 0, example }).media += 1;
            }
        }
        let strength = |SharedMedia { groups, media, .. }: &SharedMedia| {
            (groups.len(), Reverse(*media), groups.iter().map(|&group| &names[group]).collect_vec())
        };
        by_groups.into_values().sorted_by_cached_key(strength).collect()
    }

    /// Returns the hashes of each procedure's media. A file is a key unless the split has taken it for stock.
    pub fn hashes(&self, clusters: &[Cluster], is_one_family: impl Fn(&[usize]) -> bool) -> Vec<SourceHashes> {
        let is_key = |uses: &FileUses| {
            let is_rare = || uses.groups.iter().unique().nth(MAX_LOOSELY_TIED).is_none();
            uses.is_cut || (is_rare() && is_one_family(&uses.groups))
        };
        let key_files: HashMap<&Digest, bool> = self.files.iter().map(|(file, uses)| (file, is_key(uses))).collect();
        let cluster_of = by_medium(clusters.iter().filter(|cluster| is_one_family(&cluster.groups)));
        let keys_of = |medium: &MediaKey| {
            let alike = cluster_of.get(medium).into_iter().flat_map(|cluster| &cluster.media).take(MAX_LOOK_ALIKES);
            let files = alike.map(|(file, _)| file).chain([&medium.0]);
            files.filter(|file| key_files.get(file) == Some(&true)).map(|file| key_of(file.prefix())).collect_vec()
        };
        let of_procedure = |media: &Vec<MediaKey>| {
            let media = media.iter().filter(|(file, _)| !self.files[file].is_path);
            SourceHashes { keys: media.clone().flat_map(keys_of).collect(), media: sorted_set(media.map(medium_key)) }
        };
        self.by_procedure.iter().map(of_procedure).collect()
    }
}

fn by_medium<'a>(clusters: impl Iterator<Item = &'a Cluster>) -> HashMap<&'a MediaKey, &'a Cluster> {
    clusters.flat_map(|cluster| cluster.media.iter().map(move |medium| (medium, cluster))).collect()
}
