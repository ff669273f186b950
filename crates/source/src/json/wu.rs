//! Reproduces what Wu et al.'s loaders do to both their datasets, RecipeQA and wikiHow.

use anyhow::{Result, ensure};
use hvo_core::ordering::Order;
use hvo_core::procedure::Procedure;
use itertools::Itertools;

use crate::Source;

pub const WU: &str = "wu";
/// Every procedure in their benchmark has this many steps.
const STEPS: usize = 5;

/// Adds the orders in `multiref_gt`, which ranks the first steps that have an image. With `--format wu` it keeps only
/// those steps, and returns `None` if there are too few.
pub fn finish(source: &mut Source, mut procedure: Procedure, multiref_gt: &[Vec<usize>]) -> Result<Option<Procedure>> {
    let is_there = |url: &url::Url| url.scheme() != "file" || url.to_file_path().is_ok_and(|file| file.exists());
    if source.format.name() == WU {
        procedure.steps.retain(|step| step.image.as_ref().is_some_and(is_there));
        procedure.steps.truncate(STEPS);
        source.remark(format!(
            "took the first {STEPS} steps with an image, as Wu et al. do; --format json takes all steps"
        ));
        if procedure.steps.len() < STEPS {
            source.remark(format!("left out what has fewer than {STEPS} images; --media names their folder"));
            return Ok(None);
        }
    }
    let illustrated = procedure.steps.iter().positions(|step| step.image.is_some()).collect_vec();
    for ranks in multiref_gt.iter().filter(|ranks| ranks.len() <= illustrated.len()) {
        let first = ranks.iter().min().copied().unwrap_or(0);
        let is_an_order = Order::new(ranks.iter().map(|rank| rank - first).collect()).is_some();
        ensure!(is_an_order, "its multiref_gt has {ranks:?}, which does not give each rank once");
        // The other steps keep their positions.
        let mut order = Vec::from_iter(0..procedure.steps.len());
        ranks.iter().zip(&illustrated).for_each(|(rank, &step)| order[illustrated[rank - first]] = step);
        if !order.is_sorted() {
            procedure.alternatives.push(order);
        }
    }
    Ok(Some(procedure))
}
