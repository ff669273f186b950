//! Gives each tie of a build its evidence.

use std::collections::HashMap;

use anyhow::Result;
use hvo_core::console::Progress;

use super::spool::Item;
use super::stock::Stock;
use crate::curate::DatasetSettings;
use crate::curate::duplicates::{MOST_STEPS, Specimen, Tie, evidence};

/// More are more than anybody looks at.
const MOST_TIES: usize = 10_000;

/// `items` has the places in the spool of each group's procedures.
pub fn explain(
    ties: &mut [Tie],
    items: &HashMap<&str, Vec<usize>>,
    stock: &Stock,
    datasets: &[&DatasetSettings],
) -> Result<()> {
    let read = |group: &str| {
        let mut read: Vec<Item> = Vec::new();
        let mut steps = 0;
        for &number in items.get(group).into_iter().flatten() {
            if steps < MOST_STEPS {
                steps += read.push_mut(stock.spool.get(number)?).procedure.steps.len();
            }
        }
        anyhow::Ok(read)
    };
    let progress = Progress::new("explaining ties", ties.len().min(MOST_TIES));
    for tie in ties.iter_mut().take(MOST_TIES) {
        let items = [read(&tie.groups[0])?, read(&tie.groups[1])?];
        let [ones, others] =
            items.each_ref().map(|own| own.iter().map(|item| specimen(item, stock, datasets)).collect::<Vec<_>>());
        tie.evidence = evidence(tie.cause, [&ones, &others]);
        progress.advance(1);
    }
    Ok(())
}

fn specimen<'a>(item: &'a Item, stock: &'a Stock, datasets: &[&DatasetSettings]) -> Specimen<'a> {
    Specimen {
        collection: &item.collection,
        procedure: &item.procedure,
        kept: datasets.iter().flat_map(|dataset| stock.curate(item, dataset)).collect(),
        digests: item.files.iter().map(|(url, file)| (url, file.digest)).collect(),
    }
}
