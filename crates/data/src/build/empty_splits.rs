//! Stops a build in which a dataset would lack a split that the ratio asks for.

use anyhow::{Result, bail};
use hvo_core::console::count;
use hvo_core::procedure::Split;
use itertools::Itertools;

use crate::curate::SplitSettings;
use crate::curate::split::{Member, Placement};

pub struct ProposedSplit<'a> {
    pub members: &'a [Member<'a>],
    pub families: &'a [Vec<usize>],
    pub placements: &'a [Placement],
    pub settings: &'a SplitSettings,
}

impl ProposedSplit<'_> {
    /// `names` has the datasets in the order of [`Member::kept_by`].
    pub fn ensure_none_is_empty(&self, names: &[&str]) -> Result<()> {
        let Some((dataset, empty)) = (0..names.len()).find_map(|at| Some((at, self.empty_split_of(at)?))) else {
            return Ok(());
        };
        let name = names[dataset];
        let is_another_whole =
            (0..names.len()).any(|at| self.kept_by(at).count() > 0 && self.empty_split_of(at).is_none());
        let disabling = if is_another_whole {
            format!(", or build without it with --set dataset.{name}.enabled=false")
        } else {
            String::new()
        };
        if empty == Split::Train && self.kept_by(dataset).any(|at| matches!(self.placements[at], Placement::Leaks(_))) {
            bail!(
                "the train split of {name} would be empty, since each of its procedures duplicates a validation \
                 or test one. Keep them with --keep-leaks{disabling}"
            );
        }
        let cause = self.cause(dataset);
        bail!(
            "the {empty} split of {name} would be empty, since {cause}, or ask for no such split with \
             --split 1:0:0{disabling}"
        )
    }

    fn kept_by(&self, dataset: usize) -> impl Iterator<Item = usize> {
        self.members.iter().positions(move |member| member.kept_by[dataset])
    }

    fn is_held_out(&self, member: usize) -> bool {
        self.members[member].given.is_some_and(|given| given != Split::Train)
    }

    fn asked_for(&self) -> impl Iterator<Item = Split> {
        Split::ALL.into_iter().filter(|&split| self.settings.ratio.share(split) > 0)
    }

    fn empty_split_of(&self, dataset: usize) -> Option<Split> {
        // Input that is all given to validation or test is meant as a test set, and the ratio does not apply to it.
        if self.kept_by(dataset).all(|at| self.is_held_out(at)) {
            return None;
        }
        let is_in = |at: usize, split| self.placements[at].split(self.settings.keep_leaks) == Some(split);
        self.asked_for().find(|&split| !self.kept_by(dataset).any(|at| is_in(at, split)))
    }

    /// Says why the dataset's families do not fill its splits, and what would change that.
    fn cause(&self, dataset: usize) -> String {
        let kept =
            |family: &Vec<usize>| family.iter().copied().filter(|&at| self.members[at].kept_by[dataset]).collect_vec();
        let movable = self.families.iter().filter(|family| !family.iter().any(|&at| self.is_held_out(at)));
        let movable = movable.map(kept).filter(|family| !family.is_empty()).collect_vec();
        if movable.len() >= self.asked_for().count() {
            return format!(
                "its {} are all in other splits. Assign them anew with --resplit",
                count(movable.len(), "group")
            );
        }
        let procedures: usize = movable.iter().map(Vec::len).sum();
        let Some(largest) = movable.iter().max_by_key(|family| family.len()).filter(|family| family.len() > 1) else {
            return format!("it has only {} to divide. Add more", count(procedures, "procedure"));
        };
        let share = format!("{} of the {procedures} procedures", largest.len());
        match largest.iter().map(|&at| self.members[at].group).unique().exactly_one() {
            Ok(group) => format!("the group {group:?} has {share}. Give each article a group of its own"),
            Err(groups) => format!(
                "{} groups that repeat one another have {share}. To split by the given groups alone, build with \
                 --groups-only --resplit",
                groups.count()
            ),
        }
    }
}
