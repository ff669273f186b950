//! Finds the matching steps or titles of two tied groups, so that a person can check the tie.
//!
//! Ties are found from hashes, which do not say what matched, so the two groups are compared again afterwards.

use std::collections::{HashMap, HashSet};

use hvo_core::procedure::{Procedure, article_name, full_text, shortened};
use hvo_core::workspace::digest::Digest;
use hvo_media::Appearance;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Cause, media, text};
use crate::curate::Kept;
use crate::curate::integrity::shown;

/// Only this many steps of each group are compared, because the work is quadratic.
pub const MAX_COMPARED_STEPS: usize = 500;
const MAX_MATCHES: usize = 4;
const QUOTED_CHARS: usize = 300;
/// Two steps match if their sets of words have at least this Jaccard similarity.
const MIN_JACCARD: f64 = 0.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub collection: String,
    pub id: String,
    /// The step's number in the source procedure, from 1, or `None` if the title matched.
    pub step: Option<usize>,
    pub quote: String,
}

/// A procedure, and what each dataset keeps of it.
pub struct Curated<'a> {
    pub collection: &'a str,
    pub procedure: &'a Procedure,
    pub kept: Vec<Kept<'a>>,
    pub digests: HashMap<&'a Url, Digest>,
}

impl Curated<'_> {
    fn excerpt(&self, position: Option<usize>, quote: &str) -> Excerpt {
        let quote = shortened(quote, QUOTED_CHARS);
        Excerpt {
            collection: self.collection.into(),
            id: self.procedure.id.clone(),
            step: position.map(|at| at + 1),
            quote,
        }
    }
}

/// Returns the best matches first. Groups that are tied only through a third group have none.
pub fn evidence(cause: Cause, groups: [&[Curated]; 2]) -> Vec<[Excerpt; 2]> {
    match cause {
        Cause::Text | Cause::Steps => best(groups.map(texts), word_overlap),
        Cause::Title => best(groups.map(titles), |one, other| (one == other).then_some(0.0)),
        Cause::Translation => best(groups.map(titles), |_, _| Some(0.0)).into_iter().take(1).collect(),
        Cause::Recording => best(groups.map(files), |_, _| Some(0.0)).into_iter().take(1).collect(),
        Cause::Media => {
            let same = best(groups.map(files), |one, other| (one == other).then_some(0.0));
            if same.is_empty() { similar_media(groups.map(appearances)) } else { same }
        }
    }
}

/// Greedily picks the pairs with the highest `score`, and uses each item at most once.
fn best<T>([ones, others]: [Vec<(Excerpt, T)>; 2], score: impl Fn(&T, &T) -> Option<f64>) -> Vec<[Excerpt; 2]> {
    let mut scored = Vec::new();
    for (a, (_, one)) in ones.iter().enumerate().take(MAX_COMPARED_STEPS) {
        let others = others.iter().enumerate().take(MAX_COMPARED_STEPS);
        scored.extend(others.filter_map(|(b, (_, other))| Some((score(one, other)?, a, b))));
    }
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (_, a, b) in scored {
        if pairs.len() < MAX_MATCHES && pairs.iter().all(|&(used_a, used_b)| used_a != a && used_b != b) {
            pairs.push((a, b));
        }
    }
    pairs.into_iter().map(|(a, b)| [ones[a].0.clone(), others[b].0.clone()]).collect()
}

/// Returns the number of shared words if the steps match, so that long matches rank first.
fn word_overlap(one: &HashSet<u64>, other: &HashSet<u64>) -> Option<f64> {
    let shared = one.intersection(other).count();
    (shared > 0 && shared as f64 >= MIN_JACCARD * (one.len() + other.len() - shared) as f64).then_some(shared as f64)
}

fn texts(group: &[Curated]) -> Vec<(Excerpt, HashSet<u64>)> {
    let mut texts = Vec::new();
    for curated in group {
        for (at, (step, words)) in curated.procedure.steps.iter().zip(text::words_of(curated.procedure)).enumerate() {
            texts
                .push((curated.excerpt(Some(at), &full_text(&step.headline, &step.text)), words.into_iter().collect()));
        }
    }
    texts
}

fn titles(group: &[Curated]) -> Vec<(Excerpt, String)> {
    group.iter().map(|one| (one.excerpt(None, &one.procedure.name()), article_name(&one.procedure.title))).collect()
}

fn files(group: &[Curated]) -> Vec<(Excerpt, Digest)> {
    let mut files = Vec::new();
    for curated in group {
        for (at, step) in curated.procedure.steps.iter().enumerate() {
            let identity = |url: &Url| curated.digests.get(url).copied().unwrap_or_else(|| Digest::of(url.as_str()));
            files.extend(step.media().map(|url| (curated.excerpt(Some(at), &shown(url)), identity(url))));
        }
    }
    files
}

fn appearances<'a>(group: &'a [Curated]) -> Vec<(Excerpt, &'a Appearance)> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for curated in group {
        for step in curated.kept.iter().flat_map(|kept| &kept.steps) {
            for medium in [step.image, step.clip].into_iter().flatten() {
                let sampled = medium.info.sampled.filter(|sampled| !sampled.appearance.is_blank);
                if let Some(sampled) = sampled.filter(|_| seen.insert((medium.info.digest, medium.part))) {
                    found.push((curated.excerpt(Some(step.position), &shown(medium.url)), &sampled.appearance));
                }
            }
        }
    }
    found
}

fn similar_media([ones, others]: [Vec<(Excerpt, &Appearance)>; 2]) -> Vec<[Excerpt; 2]> {
    let all: Vec<_> = ones.iter().chain(&others).collect();
    let across = |cluster: Vec<usize>| {
        let one = cluster.iter().find(|&&at| at < ones.len())?;
        let other = cluster.iter().find(|&&at| at >= ones.len())?;
        Some([one, other].map(|&at| all[at].0.clone()))
    };
    let appearances: Vec<&Appearance> = all.iter().map(|(_, appearance)| *appearance).collect();
    media::clusters(&appearances).into_iter().filter_map(across).take(MAX_MATCHES).collect()
}
