//! RecipeQA, and Wu et al.'s ordering split of it.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;

use super::Loose;
use crate::procedure::{Procedure, Step};
use crate::source::Source;
use crate::source::names::{MediaKind, split_in_name};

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
    let step = |step: RecipeStep| {
        // RECIPE_STEP_N.jpg, in which the last number may be missing.
        let prefix = format!("{id}_{}", step.id.0);
        let is_its_own =
            |rest: &str| rest.is_empty() || rest.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok());
        let image = source.media.find(MediaKind::Picture, &prefix, is_its_own)?;
        Ok(Step { headline: step.title.0, text: step.body.0, image, ..Step::default() })
    };
    let steps: Vec<Step> = context.into_iter().map(step).collect::<Result<_>>()?;
    // Wu et al.'s orders count only the steps that have a picture. The others keep their places.
    let pictured: Vec<usize> = steps.iter().positions(|step| step.image.is_some()).collect();
    let among_all = |order: Vec<usize>| {
        let mut all = Vec::from_iter(0..steps.len());
        for (place, step) in order.iter().enumerate() {
            all[*pictured.get(place)?] = *pictured.get(*step)?;
        }
        Some(all)
    };
    let orders = alternatives(multiref_gt.unwrap_or_default(), pictured.len()).into_iter();
    let alternatives = orders.map(among_all).collect::<Option<_>>();
    let alternatives = alternatives.with_context(|| {
        format!(
            "its multiref_gt lists more steps than the {} whose pictures were found (--media names their folder)",
            pictured.len()
        )
    })?;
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
