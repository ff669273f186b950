//! Splits a dataset again, in memory, for cross-validation.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use hvo_core::console::count;
use hvo_core::procedure::Split;
use hvo_core::workspace::digest::Digest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Dataset, IndexEntry};

/// One in this many procedures outside the test fold goes to validation.
const VALIDATION_SHARE: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    /// Folds are numbered from 0.
    pub number: usize,
    pub of: usize,
}

fn family_of(entry: &IndexEntry) -> &str {
    entry.family.as_ref().unwrap_or(&entry.record.group)
}

impl Fold {
    pub fn fingerprint(self, whole: Digest) -> Digest {
        Digest::of_json(&(whole, self))
    }

    /// `sizes` has the number of procedures in each family. Each family is in the test split of exactly one fold.
    fn splits(self, sizes: HashMap<&str, usize>, seed: u64) -> Result<HashMap<String, Split>> {
        let fewest = self.of.max(4);
        ensure!(
            sizes.len() >= fewest,
            "{} folds take {fewest} groups that do not repeat one another, and the dataset has {}",
            self.of,
            count(sizes.len(), "such group")
        );
        let mut splits = HashMap::new();
        let mut filled = vec![0; self.of];
        let mut untested = Vec::new();
        for (family, size) in sizes.into_iter().sorted_by_cached_key(|&(family, _)| Digest::of_json(&(seed, family))) {
            let emptiest = filled.iter().position_min().unwrap_or(0);
            filled[emptiest] += size;
            if emptiest == self.number {
                splits.insert(family.to_owned(), Split::Test);
            } else {
                splits.insert(family.to_owned(), Split::Train);
                untested.push((family, size));
            }
        }
        untested.sort_by_cached_key(|&(family, _)| Digest::of_json(&(seed, self, family)));
        let mut due = untested.iter().map(|(_, size)| size).sum::<usize>().div_ceil(VALIDATION_SHARE);
        // The first family stays in train, so that train is never empty.
        for &(family, size) in untested.iter().skip(1) {
            if due > 0 {
                splits.insert(family.to_owned(), Split::Validation);
                due = due.saturating_sub(size);
            }
        }
        Ok(splits)
    }
}

impl Dataset {
    /// Returns the dataset with the fold's splits, and with a fingerprint that identifies the fold.
    pub fn in_fold(mut self, fold: Option<Fold>) -> Result<Self> {
        let Some(fold) = fold else { return Ok(self) };
        let splits = fold.splits(self.entries.iter().map(family_of).counts(), self.manifest.recipe.split.seed)?;
        for entry in &mut self.entries {
            entry.record.split = Some(splits[family_of(entry)]);
        }
        let stats = &mut self.manifest.stats;
        stats.fingerprint = fold.fingerprint(stats.fingerprint);
        for (&split, own) in &mut stats.splits {
            let members = || self.entries.iter().filter(|entry| entry.record.split == Some(split));
            own.groups = members().map(|entry| &entry.record.group).unique().count();
            own.procedures = members().count();
            own.steps = members().map(|entry| entry.samples.len()).sum();
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    #[test]
    fn each_family_is_tested_once_in_folds_of_like_size_that_all_have_something_to_train_on() {
        for seed in 0..200 {
            let mut rng = Rng::new(seed);
            let of = 2 + rng.below(6);
            let names: Vec<String> = (0..of.max(4) + rng.below(30)).map(|number| number.to_string()).collect();
            let sizes: HashMap<&str, usize> = names.iter().map(|name| (&**name, 1 + rng.below(4))).collect();
            let folds: Vec<_> =
                (0..of).map(|number| Fold { number, of }.splits(sizes.clone(), seed).unwrap()).collect();
            assert!(names.iter().all(|name| folds.iter().filter(|fold| fold[name] == Split::Test).count() == 1));
            assert!(folds.iter().all(|fold| fold.values().contains(&Split::Train)));
            let tested = |fold: &HashMap<String, Split>| {
                names.iter().filter(|&name| fold[name] == Split::Test).map(|name| sizes[&**name]).sum::<usize>()
            };
            let (least, most) = folds.iter().map(tested).minmax().into_option().unwrap();
            assert!(least > 0 && most - least <= 4, "seed {seed}: {least} to {most}");
        }
    }
}
