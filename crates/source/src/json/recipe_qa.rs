//! RecipeQA, and Wu et al.'s ordering split of it.

use anyhow::{Result, ensure};
use hvo_core::procedure::{Procedure, Step};
use serde::Deserialize;

use super::{Loose, WU, wu};
use crate::names::{MediaKind, split_in_name};
use crate::{Source, budget};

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

pub fn read(
    source: &mut Source,
    Recipe { recipe_id: Loose(id), context, multiref_gt }: Recipe,
) -> Result<Option<Procedure>> {
    let is_wus = source.format.name() == WU;
    let step = |step: RecipeStep| {
        // Images are named RECIPE_STEP_N.jpg, and the last number may be missing.
        let prefix = format!("{id}_{}", step.id.0);
        let is_its_own =
            |rest: &str| rest.is_empty() || rest.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok());
        let image = source.media.find(MediaKind::Image, &prefix, is_its_own)?;
        // A title is often "Step 2", so Wu et al. leave it out.
        let headline = if is_wus { String::new() } else { step.title.0 };
        Ok(Step { headline, text: step.body.0, image, ..Step::default() })
    };
    let steps = budget::steps(context, step)?;
    let multiref_gt = multiref_gt.unwrap_or_default();
    let illustrated = steps.iter().filter(|step| step.image.is_some()).count();
    ensure!(
        is_wus || multiref_gt.iter().all(|ranks| ranks.len() <= illustrated),
        "its multiref_gt lists more steps than the {illustrated} whose images were found (--media names their folder)"
    );
    let split = split_in_name(source.path);
    wu::finish(
        source,
        Procedure { title: id.replace('-', " "), id, split, steps, ..Procedure::default() },
        &multiref_gt,
    )
}
