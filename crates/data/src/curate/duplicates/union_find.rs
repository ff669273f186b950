//! A union-find structure, and the locality-sensitive hashing search that finds pairs to join.

/// Each item is compared with this many before it in its bucket, which bounds the work in a crowded bucket.
pub const WINDOW: usize = 32;

pub struct UnionFind {
    parents: Vec<usize>,
    /// A size is valid only at a set's root.
    sizes: Vec<usize>,
}

impl UnionFind {
    pub fn new(count: usize) -> Self {
        Self { parents: (0..count).collect(), sizes: vec![1; count] }
    }

    pub fn root(&mut self, mut item: usize) -> usize {
        while self.parents[item] != item {
            self.parents[item] = self.parents[self.parents[item]];
            item = self.parents[item];
        }
        item
    }

    pub fn size_at(&self, root: usize) -> usize {
        self.sizes[root]
    }

    /// Counts each set as one item from here on.
    pub fn reset_sizes(&mut self) {
        self.sizes.fill(1);
    }

    /// Merges the sets of `a` and `b`, and returns whether they were separate.
    pub fn join(&mut self, a: usize, b: usize) -> bool {
        let a = self.root(a);
        let b = self.root(b);
        let (larger, smaller) = if self.sizes[a] >= self.sizes[b] { (a, b) } else { (b, a) };
        if a != b {
            self.parents[smaller] = larger;
            self.sizes[larger] += self.sizes[smaller];
        }
        a != b
    }

    /// The members of each set, in the order of their first members.
    pub fn members(&mut self) -> Vec<Vec<usize>> {
        let mut sets = vec![Vec::new(); self.parents.len()];
        (0..self.parents.len()).for_each(|item| sets[self.root(item)].push(item));
        sets.retain(|set| !set.is_empty());
        sets.sort_unstable();
        sets
    }
}

/// Calls `each` with the pairs of items that share a bucket in any band. `key` gives an item's bucket in a band, and a
/// sort key that puts similar items near each other within it.
pub fn for_each_candidate(
    items: usize,
    bands: usize,
    key: impl Fn(usize, usize) -> (u64, i64),
    mut each: impl FnMut(usize, usize),
) {
    for band in 0..bands {
        let mut keyed: Vec<((u64, i64), usize)> = (0..items).map(|item| (key(item, band), item)).collect();
        keyed.sort_unstable();
        for bucket in keyed.chunk_by(|a, b| a.0.0 == b.0.0) {
            for (at, &(_, item)) in bucket.iter().enumerate() {
                bucket[at.saturating_sub(WINDOW)..at].iter().for_each(|&(_, earlier)| each(item, earlier));
            }
        }
    }
}
