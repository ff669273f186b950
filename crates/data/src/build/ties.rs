//! Adds evidence to each tie, which is a pair of groups that duplicate one another.

use std::collections::HashMap;

use anyhow::Result;
use hvo_core::console::Progress;

use super::inputs::BuildInputs;
use super::spool::Item;
use crate::curate::DatasetSettings;
use crate::curate::duplicates::{Curated, MAX_COMPARED_STEPS, Tie, evidence};

/// Evidence is slow to find, and nobody reads more than this many ties.
const MAX_TIES: usize = 10_000;

/// `items` maps each group to the indices of its procedures in the spool.
pub fn explain(
    ties: &mut [Tie],
    items: &HashMap<&str, Vec<usize>>,
    inputs: &BuildInputs,
    datasets: &[&DatasetSettings],
) -> Result<()> {
    let read = |group: &str| {
        let mut read: Vec<Item> = Vec::new();
        let mut steps = 0;
        for &number in items.get(group).into_iter().flatten() {
            if steps < MAX_COMPARED_STEPS {
                steps += read.push_mut(inputs.spool.get(number)?).procedure.steps.len();
            }
        }
        anyhow::Ok(read)
    };
    let progress = Progress::new("explaining ties", ties.len().min(MAX_TIES));
    for tie in ties.iter_mut().take(MAX_TIES) {
        let items = [read(&tie.groups[0])?, read(&tie.groups[1])?];
        let [ones, others] =
            items.each_ref().map(|own| own.iter().map(|item| curated(item, inputs, datasets)).collect::<Vec<_>>());
        tie.evidence = evidence(tie.cause, [&ones, &others]);
        progress.advance(1);
    }
    Ok(())
}

fn curated<'a>(item: &'a Item, inputs: &'a BuildInputs, datasets: &[&DatasetSettings]) -> Curated<'a> {
    Curated {
        collection: &item.collection,
        procedure: &item.procedure,
        kept: datasets.iter().flat_map(|dataset| inputs.curate(item, dataset)).collect(),
        digests: item.files.iter().map(|(url, file)| (url, file.digest)).collect(),
    }
}
