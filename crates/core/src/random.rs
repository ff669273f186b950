//! The one source of randomness: SplitMix64, seeded through SHA-256.
//!
//! Splits, test shuffles and intervals are published results, so the algorithms are written out here and pinned by
//! tests, where no upgrade of a crate can change them.

use crate::workspace::digest::Digest;

/// SplitMix64 (Steele, Lea and Flood, 2014).
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// An independent stream for each `key`: the state is the first 8 bytes, big-endian, of the SHA-256 of the
    /// seed's 8 little-endian bytes followed by the key.
    pub fn keyed(seed: u64, key: &str) -> Self {
        Self(Digest::of([&seed.to_le_bytes(), key.as_bytes()].concat()).prefix())
    }

    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    /// Draws uniformly from `0..bound`, by multiplying and shifting. The bias is below `bound / 2^64`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal, by Box and Muller's transform.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos()
    }

    /// Fisher and Yates's shuffle, from the last item down.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// SplitMix64's finalizer: a bijection in which every input bit affects every output bit.
pub fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn gives_the_reference_stream_of_splitmix64() {
        let mut rng = Rng::new(1_234_567);
        assert_eq!([rng.next_u64(), rng.next_u64()], [6_457_827_717_110_365_317, 3_203_168_211_198_807_973]);
    }

    #[test]
    fn keyed_streams_are_pinned() {
        assert_eq!(Rng::keyed(42, "boil-an-egg").next_u64(), 15_952_801_025_692_352_734);
    }

    #[test]
    fn every_permutation_is_equally_likely_the_identity_too() {
        let mut counts = HashMap::new();
        let mut rng = Rng::new(1);
        for _ in 0..48_000 {
            let mut items = [0, 1, 2, 3];
            rng.shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (1_820..2_180).contains(count)), "{counts:?}");
    }
}
