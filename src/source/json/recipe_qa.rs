//! RecipeQA, and Wu et al.'s ordering split of it.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Loose;
use crate::procedure::{Procedure, Step};
use crate::source::names::{MediaKind, split_in_name};
use crate::source::{Source, name_of};

/// In the names of the files of Wu et al.'s split.
const WU_MARK: &str = "human_annot";
/// Their benchmark is the first so many steps that have a picture.
const WU_STEPS: usize = 5;

#[derive(Deserialize)]
pub struct Recipe {
    pub recipe_id: Loose,
    context: Vec<RecipeStep>,
    multiref_gt: Option<Vec<Vec<usize>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RecipeStep {
    id: Loose,
    title: Loose,
    body: Loose,
}

pub fn read(source: &Source, Recipe { recipe_id: Loose(id), context, multiref_gt }: Recipe) -> Result<Procedure> {
    let is_wu = name_of(source.path).contains(WU_MARK);
    let step = |step: RecipeStep| {
        // RECIPE_STEP_N.jpg, in which the last number may be missing.
        let prefix = format!("{id}_{}", step.id.0);
        let is_its_own =
            |rest: &str| rest.is_empty() || rest.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok());
        let image = source.media.find(MediaKind::Picture, &prefix, is_its_own)?;
        Ok(Step {
            headline: if is_wu { String::new() } else { step.title.0 },
            text: step.body.0,
            image,
            ..Step::default()
        })
    };
    let mut steps: Vec<Step> = context.into_iter().map(step).collect::<Result<_>>()?;
    if is_wu {
        steps.retain(|step| step.image.is_some());
        let found = steps.len();
        ensure!(
            found >= WU_STEPS,
            "Wu et al. keep recipes with pictures of {WU_STEPS} steps, and {found} were found (--media names their folder)"
        );
        steps.truncate(WU_STEPS);
    }
    let alternatives = alternatives(multiref_gt.unwrap_or_default(), steps.len());
    Ok(Procedure {
        title: id.replace('-', " "),
        id,
        split: split_in_name(source.path),
        steps,
        alternatives,
        ..Procedure::default()
    })
}

/// Wu et al.'s `multiref_gt` as positions from 0, without the true order. Steps past those listed keep their places.
pub fn alternatives(orders: Vec<Vec<usize>>, steps: usize) -> Vec<Vec<usize>> {
    let from_zero = |order: Vec<usize>| {
        let first = usize::from(!order.contains(&0));
        let listed = order.len();
        order.into_iter().map(|position| position - first).chain(listed..steps).collect::<Vec<_>>()
    };
    orders.into_iter().map(from_zero).filter(|order| !order.iter().copied().eq(0..steps)).collect()
}
