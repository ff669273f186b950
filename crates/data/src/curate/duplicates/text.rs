//! Finds near-duplicate text with MinHash over word bigrams.
//!
//! Every step has the same weight, so that one long boilerplate step cannot make short procedures similar. The order of
//! the steps is ignored. The hash functions are written out here, because stored splits depend on them.

use std::sync::LazyLock;

use hvo_core::procedure::Procedure;
use hvo_core::random::{Rng, mix};
use itertools::Itertools;

use super::union_find::{UnionFind, for_each_candidate};
use crate::curate::{without_step_number, words};

const HASHES: usize = 128;
/// With 32 bands of 4, a pair at the threshold shares a band 998 times in 1,000.
const BAND: usize = 4;
/// Duplicates agree on at least this share of hashes, which estimates their weighted Jaccard similarity.
const THRESHOLD: f64 = 0.65;

/// Two consecutive steps with at least this many words do not match by chance.
const MIN_PAIR_WORDS: usize = 24;

/// Hashes each long pair of consecutive steps. This finds repair guides that begin with another guide's steps.
pub fn step_pair_hashes(steps: &[Vec<u64>]) -> impl Iterator<Item = u64> {
    let pairs = steps.iter().filter(|words| !words.is_empty()).tuple_windows();
    let long = pairs.filter(|(one, next)| one.len() + next.len() >= MIN_PAIR_WORDS);
    long.map(|(one, next)| one.iter().chain(next).fold(0, |hash, &word| mix(hash ^ word)))
}

pub fn words_of(procedure: &Procedure) -> Vec<Vec<u64>> {
    let texts = procedure.steps.iter().map(|step| [&*step.headline, &*step.text].map(without_step_number));
    texts.map(|texts| texts.map(words).concat()).collect()
}

/// The hashes have 16 bits, so that SIMD instructions can process 8 or 16 at a time.
#[derive(Clone)]
pub struct MinHash([i16; HASHES]);

/// Hash k of a shingle is `a[k] * x + b[k] * y + c[k]`, where `x` and `y` are two 16-bit parts of the shingle.
static COEFFICIENTS: LazyLock<[[i16; HASHES]; 3]> = LazyLock::new(|| {
    let mut rng = Rng::keyed(0, "minhash");
    [(); 3].map(|()| std::array::from_fn(|_| rng.next_u64() as i16 | 1))
});

impl MinHash {
    pub const BYTES: usize = 2 * HASHES;

    pub fn to_bytes(&self) -> impl Iterator<Item = u8> {
        self.0.into_iter().flat_map(i16::to_le_bytes)
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        Self(std::array::from_fn(|at| i16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]])))
    }

    pub(super) fn is_duplicate_of(&self, other: &Self) -> bool {
        self.similarity(other) >= THRESHOLD
    }

    /// Returns `None` if the steps have no words.
    pub(super) fn of(steps: &[Vec<u64>]) -> Option<Self> {
        let [a, b, c] = &*COEFFICIENTS;
        let mut best_ranks = [u64::MAX; HASHES];
        let mut signature = [0; HASHES];
        for step in steps {
            // The zeros mark the step's two ends.
            let words = [&[0], &step[..], &[0]].concat();
            let mut least = [i16::MAX; HASHES];
            for pair in words.windows(2) {
                let shingle = mix(pair[0].rotate_left(21) ^ pair[1]);
                let x = shingle as i16;
                let y = (shingle >> 16) as i16;
                for k in 0..HASHES {
                    least[k] = least[k].min(a[k].wrapping_mul(x).wrapping_add(b[k].wrapping_mul(y)).wrapping_add(c[k]));
                }
            }
            // The minimum of n hashes scales as 1 / n, so multiplying by n gives every step the same chance to win.
            for k in (0..HASHES).filter(|_| words.len() > 2) {
                let rank = (u64::from(least[k].abs_diff(i16::MIN)) + 1) * words.len() as u64;
                if (rank, least[k]) < (best_ranks[k], signature[k]) {
                    best_ranks[k] = rank;
                    signature[k] = least[k];
                }
            }
        }
        (best_ranks[0] < u64::MAX).then_some(Self(signature))
    }

    fn similarity(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).filter(|(a, b)| a == b).count() as f64 / HASHES as f64
    }

    /// Returns a hash of each band. Near-duplicates all but surely share one.
    pub(super) fn buckets(&self) -> impl Iterator<Item = u64> {
        (0..HASHES / BAND).map(|band| mix(self.band(band)) ^ band as u64)
    }

    fn band(&self, band: usize) -> u64 {
        self.0[band * BAND % HASHES..][..BAND].iter().fold(0, |key, &hash| key << 16 | u64::from(hash as u16))
    }
}

/// Returns clusters of near-duplicates, as indices into `signatures`.
pub fn clusters(signatures: &[MinHash]) -> Vec<Vec<usize>> {
    let mut sets = UnionFind::new(signatures.len());
    let key = |item: usize, band| (signatures[item].band(band), signatures[item].band(band + 1) as i64);
    for_each_candidate(signatures.len(), HASHES / BAND, key, |a, b| {
        if sets.root(a) != sets.root(b) && signatures[a].is_duplicate_of(&signatures[b]) {
            sets.join(a, b);
        }
    });
    sets.members()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(steps: &[String]) -> MinHash {
        MinHash::of(&steps.iter().map(|step| words(step)).collect_vec()).unwrap()
    }

    fn step(words: usize, rng: &mut Rng) -> String {
        (0..words).map(|_| format!("w{} ", rng.below(3_000))).collect()
    }

    #[test]
    fn similarity_is_the_share_of_steps_in_common_whatever_their_length() {
        let mut rng = Rng::new(1);
        for (shared_words, own_words) in [(10, 10), (120, 6), (3, 60)] {
            let mut similarity = |_| {
                let shared: Vec<String> = (0..2).map(|_| step(shared_words, &mut rng)).collect();
                let [a, b] = [(); 2].map(|()| signature(&[&shared[..], &[step(own_words, &mut rng)]].concat()));
                a.similarity(&b)
            };
            // 2 steps in common, of 4 in all.
            let mean = (0..100).map(&mut similarity).sum::<f64>() / 100.0;
            assert!((mean - 0.5).abs() < 0.05, "{shared_words}, {own_words}: {mean}");
        }
    }

    #[test]
    fn case_punctuation_and_the_order_of_steps_do_not_count() {
        let one = signature(&["Sauté it. Stir, often!".into(), "鍋に入れる".into()]);
        assert_eq!(one.similarity(&signature(&["鍋 に入れる。".into(), "SAUTÉ IT stir often".into()])), 1.0);
    }

    #[test]
    fn edited_copies_are_found_among_thousands_that_share_boilerplate() {
        let mut rng = Rng::new(2);
        let boilerplate = step(80, &mut rng);
        let mut procedures: Vec<Vec<String>> = (0..3_000)
            .map(|_| (0..3 + rng.below(4)).map(|_| step(25, &mut rng)).chain([boilerplate.clone()]).collect())
            .collect();
        for original in 0..200 {
            procedures.push(procedures[original].iter().map(|step| step.replacen(' ', " edited ", 1)).collect());
        }
        let found: Vec<_> = clusters(&procedures.iter().map(|steps| signature(steps)).collect::<Vec<_>>())
            .into_iter()
            .filter(|set| set.len() > 1)
            .collect();
        assert_eq!(found, Vec::from_iter((0..200).map(|original| vec![original, 3_000 + original])));
    }
}
