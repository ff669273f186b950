//! Finds procedures that share most of their media. Each procedure is a sorted set of hashes.

use itertools::Itertools;

use super::union_find::WINDOW;

/// One shared image may be a placeholder, even if it is a procedure's only image.
const MIN_SHARED: usize = 2;
/// A procedure whose only images are a logo and a banner is no excerpt of all others that have them.
const MIN_EXCERPT: usize = 3;

/// Counts the hashes that two sorted sets share.
pub fn common(one: &[u64], other: &[u64]) -> usize {
    let (smaller, larger) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    smaller.iter().filter(|hash| larger.binary_search(hash).is_ok()).count()
}

/// Whether the two share more than half of each, or one is an excerpt of the other.
pub fn share_most(one: &[u64], other: &[u64]) -> bool {
    let shared = common(one, other);
    let is_most_of_each = shared >= MIN_SHARED && 2 * shared > one.len().max(other.len());
    let is_excerpt = shared >= MIN_EXCERPT && shared == one.len().min(other.len());
    is_most_of_each || is_excerpt
}

/// Calls `each` with enough of the pairs that [`share_most`] to connect the copies of a set.
pub fn for_each_overlap(sets: &[Vec<u64>], mut each: impl FnMut(usize, usize)) {
    // Similar sets sort near each other, so a window finds them in a crowded bucket.
    let sorted = (0..sets.len()).sorted_by_key(|&at| &sets[at]);
    let mut uses = sorted.flat_map(|at| sets[at].iter().map(move |&hash| (hash, at))).collect_vec();
    uses.sort_by_key(|&(hash, _)| hash);
    for bucket in uses.chunk_by(|one, other| one.0 == other.0) {
        for (place, &(_, later)) in bucket.iter().enumerate() {
            for &(_, earlier) in &bucket[place.saturating_sub(WINDOW)..place] {
                if share_most(&sets[earlier], &sets[later]) {
                    each(earlier.min(later), earlier.max(later));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::super::UnionFind;
    use super::super::material::sorted_set;
    use super::*;

    #[test]
    fn hundreds_of_copies_form_one_set_among_procedures_that_share_two_stock_images() {
        for seed in 0..5 {
            let mut rng = Rng::new(seed);
            let [logo, banner, a, b, c] = [(); 5].map(|()| rng.next_u64());
            let mut set = |at: usize| match at % 2 {
                0 => sorted_set([logo, a, b, c, rng.next_u64()]),
                _ => sorted_set([logo, banner, rng.next_u64(), rng.next_u64()]),
            };
            let sets = (0..400).map(&mut set).chain([sorted_set([logo, banner])]).collect_vec();
            let mut found = UnionFind::new(sets.len());
            for_each_overlap(&sets, |one, other| _ = found.join(one, other));
            let tied = found.members().into_iter().filter(|set| set.len() > 1).collect_vec();
            assert_eq!(tied, [(0..400).step_by(2).collect_vec()], "seed {seed}");
        }
    }
}
