//! The duplicates that the last build found among a dataset's procedures.

use std::collections::HashMap;

use hvo_core::workspace::Workspace;
use hvo_data::curate::duplicates::{Cause, Excerpt, Tie, UnionFind};
use hvo_data::curate::split::StoredSplit;
use hvo_data::dataset::Dataset;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::rows::Row;

/// Returns none for a dataset that was copied out of its workspace.
pub fn of(workspace: &Workspace, dataset: &Dataset) -> Vec<Tie> {
    #[derive(Deserialize)]
    struct Found {
        ties: Vec<Tie>,
    }
    let report = std::fs::read(StoredSplit::report_path(&workspace.splits(), &dataset.manifest.recipe.split));
    serde_json::from_slice::<Found>(&report.unwrap_or_default()).map(|found| found.ties).unwrap_or_default()
}

#[derive(Serialize)]
pub struct DuplicateRow<'a> {
    cause: Cause,
    groups: &'a [String; 2],
    /// The row of one procedure from each group.
    pub rows: [usize; 2],
    /// The number of groups in its cluster of duplicates.
    family: usize,
    /// The matching steps, each with its row.
    pub matches: Vec<[(usize, &'a Excerpt); 2]>,
}

/// Keeps the pairs whose two groups are both in `rows`, with those of one cluster adjacent.
pub fn among<'a>(ties: &'a [Tie], rows: &[Row]) -> Vec<DuplicateRow<'a>> {
    let numbers: HashMap<&String, usize> = ties.iter().flat_map(|tie| &tie.groups).unique().zip(0..).collect();
    let mut sets = UnionFind::new(numbers.len());
    for Tie { groups: [one, other], .. } in ties {
        sets.join(numbers[one], numbers[other]);
    }
    let roots: Vec<usize> = (0..numbers.len()).map(|group| sets.root(group)).collect();
    let sizes = roots.iter().counts();
    let family_of = |tie: &Tie| roots[numbers[&tie.groups[0]]];

    let tied = rows.iter().enumerate().filter(|(_, row)| numbers.contains_key(&row.record.group));
    let by_group = tied.map(|(number, row)| (&row.record.group, number)).into_group_map();
    let shown = |tie: &'a Tie| {
        let [ones, others] = [by_group.get(&tie.groups[0])?, by_group.get(&tie.groups[1])?];
        let with_row = |own: &[usize], side: &'a Excerpt| {
            let is_it = |&&number: &&usize| {
                rows[number].record.id == side.id && rows[number].collection.is_none_or(|name| name == side.collection)
            };
            Some((*own.iter().find(is_it)?, side))
        };
        let matches: Vec<_> = tie
            .evidence
            .iter()
            .filter_map(|[one, other]| Some([with_row(ones, one)?, with_row(others, other)?]))
            .collect();
        let rows = matches.first().map_or([ones[0], others[0]], |sides| sides.map(|(row, _)| row));
        Some(DuplicateRow { cause: tie.cause, groups: &tie.groups, rows, family: sizes[&family_of(tie)], matches })
    };
    ties.iter().sorted_by_key(|tie| family_of(tie)).filter_map(shown).collect()
}
