//! Assigns whole families of groups, in a seeded order, each to the split that is furthest below its share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::procedure::Split;
use hvo_core::random::Rng;
use hvo_core::workspace::files::{read_versioned, write_json};
use serde::{Deserialize, Serialize};

use super::{Ratio, SplitSettings};

const FORMAT: u32 = 1;

/// A procedure that some dataset keeps.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub group: &'a str,
    pub given: Option<Split>,
    /// Whether each dataset keeps it.
    pub kept_by: Vec<bool>,
}

/// The split of each group, for one seed and ratio. Later builds read it, so that groups stay where they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSplit {
    format: u32,
    groups: BTreeMap<String, Split>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    In(Split),
    /// Its given split is train, but it duplicates a procedure in this other split.
    Leaks(Split),
}

impl Placement {
    /// Returns `None` if the procedure is rejected.
    pub fn split(self, keeps_leaks: bool) -> Option<Split> {
        match self {
            Self::In(split) => Some(split),
            Self::Leaks(_) => keeps_leaks.then_some(Split::Train),
        }
    }
}

#[derive(Debug, Default)]
pub struct Assignment {
    pub splits: Vec<Split>,
    /// Groups that left their stored split, because they are now tied to a group in another split.
    pub moved: Vec<Moved>,
    /// The groups of each family whose given splits disagree.
    pub leaks: Vec<Vec<(String, Split)>>,
    /// The members of those families whose given split is train, each with the split that it leaks into.
    pub leaking: Vec<(usize, Split)>,
    /// The splits that were empty, and were filled from the given training split.
    pub carved: Vec<Split>,
}

#[derive(Debug, Serialize)]
pub struct Moved {
    pub group: String,
    pub from: Split,
    pub to: Split,
}

/// The number of procedures in each split, for each dataset.
type Counts = Vec<[u64; 3]>;

impl StoredSplit {
    pub fn path(folder: &Path, settings: &SplitSettings) -> PathBuf {
        folder.join(format!("seed-{}_{}.json", settings.seed, settings.ratio.to_string().replace(':', "-")))
    }

    /// Returns the path of the report on the ties, moves and leaks that the last build found.
    pub fn report_path(folder: &Path, settings: &SplitSettings) -> PathBuf {
        Self::path(folder, settings).with_extension("report.json")
    }

    pub fn read(path: &Path) -> Result<Self> {
        if path.exists() { read_versioned(path, FORMAT) } else { Ok(Self::default()) }
    }

    pub fn write(mut self, path: &Path) -> Result<()> {
        self.format = FORMAT;
        write_json(path, &self)
    }

    /// `families` lists the members that must share a split. The result does not depend on the order of either list.
    ///
    /// If the given splits leave validation or test empty, it is carved from train, if train has several families.
    pub fn assign(&mut self, members: &[Member], families: &[Vec<usize>], ratio: Ratio, seed: u64) -> Assignment {
        let mut result = self.assign_families(members, families, ratio, seed);
        let is_spare = |family: &&Vec<usize>| {
            family.iter().all(|&at| result.splits[at] == Split::Train)
                && of(members, family).any(|one| one.given.is_some())
        };
        let spare: Vec<Vec<usize>> = families.iter().filter(is_spare).cloned().collect();
        let is_missing = |split: &Split| !result.splits.contains(split) && ratio.share(*split) > 0;
        let missing: Vec<Split> = [Split::Validation, Split::Test].into_iter().filter(is_missing).collect();
        if missing.is_empty() || spare.len() < 2 {
            return result;
        }
        let freed: Vec<Member> = members.iter().map(|member| Member { given: None, ..member.clone() }).collect();
        let ratio = ratio.without(|split| split != Split::Train && !missing.contains(&split));
        for member in spare.iter().flat_map(|family| of(members, family)) {
            // An earlier build may have put the group into a split that is now given, so it is assigned again.
            if self.groups.get(member.group).is_some_and(|&split| ratio.share(split) == 0) {
                self.groups.remove(member.group);
            }
        }
        let carving = self.assign_families(&freed, &spare, ratio, seed);
        spare.iter().flatten().for_each(|&at| result.splits[at] = carving.splits[at]);
        Assignment { carved: missing, ..result }
    }

    fn assign_families(&mut self, members: &[Member], families: &[Vec<usize>], ratio: Ratio, seed: u64) -> Assignment {
        let mut result = Assignment { splits: vec![Split::Train; members.len()], ..Assignment::default() };
        // Families whose split is already decided come first, so that new ones fill the remaining shares.
        let sort_key = |family| {
            let first_group = of(members, family).map(|member| member.group).min().unwrap_or_default();
            let settled = self.settled_split(members, family);
            (
                settled.is_none(),
                Rng::keyed(seed, &format!("split/{first_group}")).next_u64(),
                first_group,
                settled,
                family,
            )
        };
        let mut queue: Vec<_> = families.iter().map(|family| sort_key(&family[..])).collect();
        queue.sort();

        // The split is stratified by which datasets keep a family.
        let mut strata: BTreeMap<Vec<bool>, Counts> = BTreeMap::new();
        for (_, _, _, settled, family) in queue {
            let datasets = members[family[0]].kept_by.len();
            let sizes: Vec<u64> = (0..datasets)
                .map(|at| of(members, family).filter(|member| member.kept_by[at]).count() as u64)
                .collect();
            let counts =
                strata.entry(sizes.iter().map(|&size| size > 0).collect()).or_insert_with(|| vec![[0; 3]; datasets]);
            let split = settled.unwrap_or_else(|| emptiest(counts, &sizes, ratio));
            for &at in family {
                let Member { group, given, kept_by } = &members[at];
                let own = given.unwrap_or(split);
                result.splits[at] = own;
                counts.iter_mut().zip(kept_by).for_each(|(count, &is_kept)| count[own as usize] += u64::from(is_kept));
                if given.is_none()
                    && let Some(from) = self.groups.insert((*group).to_owned(), split).filter(|&from| from != split)
                {
                    result.moved.push(Moved { group: (*group).to_owned(), from, to: split });
                }
            }
            let mut given: Vec<_> =
                of(members, family).filter_map(|member| Some((member.group.to_owned(), member.given?))).collect();
            if given.iter().any(|(_, split)| *split != given[0].1) {
                given.sort();
                given.dedup();
                result.leaks.push(given);
                let in_training = family.iter().filter(|&&at| members[at].given == Some(Split::Train));
                result.leaking.extend(in_training.map(|&at| (at, split)));
            }
        }
        result
    }

    /// Returns the family's most common given split, preferring validation and test, or else its most common stored
    /// split. Equal counts go to the earlier split.
    fn settled_split(&self, members: &[Member], family: &[usize]) -> Option<Split> {
        let commonest = |split_of: &dyn Fn(&Member) -> Option<Split>| {
            let votes = |split| of(members, family).filter(|member| split_of(member) == Some(split)).count();
            Split::ALL.into_iter().rev().filter(|&split| votes(split) > 0).max_by_key(|&split| votes(split))
        };
        commonest(&|member| member.given.filter(|&given| given != Split::Train))
            .or_else(|| commonest(&|member| member.given))
            .or_else(|| commonest(&|member| self.groups.get(member.group).copied()))
    }
}

fn of<'a>(members: &'a [Member<'a>], family: &'a [usize]) -> impl Iterator<Item = &'a Member<'a>> {
    family.iter().map(|&at| &members[at])
}

/// Returns the split furthest below its share. Each dataset is weighted by how much of the family it keeps.
fn emptiest(counts: &Counts, sizes: &[u64], ratio: Ratio) -> Split {
    let filled = |split: Split| {
        counts.iter().zip(sizes).map(|(count, size)| u128::from(count[split as usize] * size)).sum::<u128>()
    };
    let open = Split::ALL.into_iter().filter(|&split| ratio.share(split) > 0);
    let by_fill = |&a: &Split, &b: &Split| {
        (filled(a) * u128::from(ratio.share(b))).cmp(&(filled(b) * u128::from(ratio.share(a))))
    };
    open.min_by(by_fill).unwrap_or(Split::Train)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Groups of 1 to 4 procedures. The second dataset keeps all of them, and the first about half.
    fn corpus<'a>(names: &'a [String], rng: &mut Rng) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        for group in names {
            let has_clips = rng.below(3) > 0;
            members.extend((0..1 + rng.below(4)).map(|_| Member {
                group,
                given: None,
                kept_by: vec![has_clips && rng.below(4) > 0, true],
            }));
        }
        members
    }

    fn by_group(members: &[Member]) -> Vec<Vec<usize>> {
        let mut families: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        members.iter().enumerate().for_each(|(at, member)| families.entry(member.group).or_default().push(at));
        families.into_values().collect()
    }

    fn assign(stored: &mut StoredSplit, members: &[Member], ratio: &str, seed: u64) -> Assignment {
        stored.assign(members, &by_group(members), ratio.parse().unwrap(), seed)
    }

    fn names(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("article-{number}")).collect()
    }

    #[test]
    fn every_dataset_is_within_a_point_of_any_ratio_in_any_input_order() {
        let names = names(800);
        for (seed, ratio) in (0..40).zip(["8:1:1", "7:2:1", "1:1:1", "98:1:1", "9:0:1"].into_iter().cycle()) {
            let mut rng = Rng::new(seed);
            let mut stored = StoredSplit::default();
            let mut members = corpus(&names, &mut rng);
            let splits = assign(&mut stored, &members, ratio, seed).splits;
            let shares = Split::ALL.map(|split| ratio.parse::<Ratio>().unwrap().share(split) as f64);
            for (dataset, split) in (0..2).flat_map(|dataset| Split::ALL.map(|split| (dataset, split))) {
                let kept: Vec<Split> = members
                    .iter()
                    .zip(&splits)
                    .filter(|(member, _)| member.kept_by[dataset])
                    .map(|(_, split)| *split)
                    .collect();
                let share = kept.iter().filter(|&&own| own == split).count() as f64 / kept.len() as f64;
                assert!(
                    (share - shares[split as usize] / shares.iter().sum::<f64>()).abs() < 0.01,
                    "{ratio}: {split} has {share}"
                );
            }
            assert!(members.iter().zip(&splits).all(|(member, split)| stored.groups[member.group] == *split));

            rng.shuffle(&mut members);
            let mut again = StoredSplit::default();
            assign(&mut again, &members, ratio, seed);
            assert_eq!(again, stored);
        }
    }

    #[test]
    fn growth_moves_no_group() {
        let names = names(300);
        let members = corpus(&names, &mut Rng::new(1));
        let mut stored = StoredSplit::default();
        let before = assign(&mut stored, &members[..200], "8:1:1", 0);
        let after = assign(&mut stored, &members, "8:1:1", 0);
        assert_eq!(after.splits[..200], before.splits);
        assert!(after.moved.is_empty());
    }

    #[test]
    fn the_order_of_groups_is_pinned_and_follows_the_seed() {
        let names = names(10);
        let members: Vec<Member> =
            names.iter().map(|group| Member { group, given: None, kept_by: vec![true] }).collect();
        let held_out = |seed| {
            let splits = assign(&mut StoredSplit::default(), &members, "8:1:1", seed).splits;
            [Split::Validation, Split::Test].map(|wanted| splits.iter().position(|&split| split == wanted).unwrap())
        };
        assert_eq!([held_out(0), held_out(1)], [[6, 5], [6, 7]]);
    }

    #[test]
    fn given_splits_are_kept_pull_their_family_along_and_are_reported_when_they_leak() {
        let member = |group, given| Member { group, given, kept_by: vec![true] };
        let mut stored = StoredSplit { groups: BTreeMap::from([("old".into(), Split::Train)]), format: FORMAT };
        let members = [
            member("old", None),
            member("a", Some(Split::Test)),
            member("b", Some(Split::Train)),
            member("b", Some(Split::Test)),
        ];
        let result = stored.assign(&members, &[vec![0, 1], vec![2, 3]], "8:1:1".parse().unwrap(), 0);
        assert_eq!(result.splits, [Split::Test, Split::Test, Split::Train, Split::Test]);
        assert_eq!(result.leaks, [[("b".into(), Split::Train), ("b".into(), Split::Test)]]);
        assert_eq!(result.leaking, [(2, Split::Test)]);
        assert!(matches!(&result.moved[..], [Moved { group, from: Split::Train, to: Split::Test }] if group == "old"));
    }

    #[test]
    fn a_missing_split_is_carved_from_training_and_stays_as_the_store_grows() {
        let names = names(300);
        for (seed, held_out, missing) in [(1, Split::Test, Split::Validation), (2, Split::Validation, Split::Test)] {
            let mut members = corpus(&names, &mut Rng::new(seed));
            for member in &mut members {
                member.given = Some(if member.group.ends_with('7') { held_out } else { Split::Train });
            }
            let mut stored = StoredSplit::default();
            let before = assign(&mut stored, &members[..300], "8:1:1", seed);
            let after = assign(&mut stored, &members, "8:1:1", seed);
            assert_eq!((&after.splits[..300], &after.carved[..]), (&before.splits[..], &[missing][..]));
            let count = |split| after.splits.iter().filter(|&&own| own == split).count() as f64;
            assert!((count(Split::Train) / count(missing) - 8.0).abs() < 0.6);
            assert!(
                members.iter().zip(&after.splits).all(|(one, &own)| (one.given == Some(held_out)) == (own == held_out))
            );
        }
    }
}
