//! The families of articles that repeat one another, as the last build found them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use crate::curate::duplicates::{Cause, Sets, Tie};
use crate::curate::split::StoredSplit;
use crate::dataset::Dataset;
use crate::workspace::Workspace;

#[derive(Default, Serialize)]
pub struct Family {
    causes: BTreeSet<Cause>,
    pub groups: BTreeSet<String>,
}

/// Those of which the dataset holds at least two groups. There are none for a dataset without its workspace.
pub fn families(workspace: &Workspace, dataset: &Dataset) -> Vec<Family> {
    #[derive(Deserialize)]
    struct Found {
        ties: Vec<Tie>,
    }
    let report = std::fs::read(StoredSplit::report_path(&workspace.splits(), &dataset.manifest.recipe.split));
    let ties = serde_json::from_slice::<Found>(&report.unwrap_or_default()).map(|found| found.ties).unwrap_or_default();
    let names: BTreeSet<&String> = ties.iter().flat_map(|tie| &tie.groups).collect();
    let mut sets = Sets::new(names.len());
    let numbers = names.into_iter().zip(0..).collect::<BTreeMap<_, usize>>();
    for Tie { groups: [a, b], .. } in &ties {
        sets.join(numbers[a], numbers[b]);
    }
    let held: HashSet<&String> = dataset.entries.iter().map(|entry| &entry.record.group).collect();
    let mut families = BTreeMap::<usize, Family>::new();
    for Tie { groups, cause } in &ties {
        let family = families.entry(sets.root(numbers[&groups[0]])).or_default();
        family.causes.insert(*cause);
        family.groups.extend(groups.iter().filter(|group| held.contains(group)).cloned());
    }
    families.into_values().filter(|family| family.groups.len() > 1).collect()
}

/// browser.js fills it.
pub fn section() -> Markup {
    html! {
        p { "Articles of the dataset chosen above that repeat one another's text or media, or translate one another. \
             Each set is kept on one side of the split." }
        #families {}
    }
}
