//! Anyone's predictions: a line for each procedure, with lists of step ids.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_model::ordering::{Group, Order, Outcome, Truth};
use serde::Deserialize;
use serde_json::json;

use super::json::Loose;
use super::text::{for_each_line, open_text, parse_json};
use crate::workspace::digest::Digest;

/// Counting inversions is quadratic.
const MAX_STEPS: usize = 5_000;

#[derive(Deserialize)]
#[serde(expecting = "an object with `predicted` and `truth`")]
struct Line {
    predicted: Vec<Loose>,
    truth: Vec<Loose>,
    alternatives: Option<Vec<Vec<Loose>>>,
    #[serde(default)]
    group: Loose,
}

pub struct Predictions {
    /// In the order of their truths' hashes, so that two files of one test set pair up. Equal truths keep their order.
    pub outcomes: Vec<Outcome>,
    /// Hashes the truths and alternatives, in any order of lines: two files that share it are of one test set.
    pub fingerprint: Digest,
    /// Procedures of one step, which have no order to score.
    pub unscored: usize,
}

/// One bad line fails the file: a score over the lines that happen to be right would flatter.
pub fn read(path: &Path) -> Result<Predictions> {
    let mut scored = Vec::new();
    let mut unscored = 0;
    let read = for_each_line(open_text(path)?, |number, line| {
        let line: Line = line.and_then(parse_json).with_context(|| format!("line {number}"))?;
        let outcome = line.outcome(number).with_context(|| format!("line {number}"))?;
        if line.truth.len() == 1 {
            unscored += 1;
        } else {
            let orders = std::iter::once(&line.truth).chain(line.alternatives.iter().flatten());
            let orders: Vec<Vec<_>> = orders.map(|order| order.iter().map(|id| &id.0).collect()).collect();
            scored.push((Digest::of_json(&orders), outcome));
        }
        Ok(())
    });
    read.with_context(|| path.display().to_string())?;
    ensure!(!scored.is_empty(), "{} has no prediction of 2 steps or more", path.display());
    scored.sort_by_key(|&(truth, _)| truth);
    let (truths, outcomes): (Vec<_>, _) = scored.into_iter().unzip();
    Ok(Predictions { outcomes, fingerprint: Digest::of_json(&truths), unscored })
}

/// A step's id is its procedure's, `#`, and its true position.
pub fn line(id: &str, group: &str, Outcome { prediction, truth, .. }: &Outcome) -> String {
    let ranks = truth.order.ranks();
    let ids =
        |order: &Order| order.positions().iter().map(|&shown| format!("{id}#{}", ranks[shown])).collect::<Vec<_>>();
    let alternatives: Vec<_> = truth.alternatives.iter().map(ids).collect();
    let [predicted, truth] = [&prediction.order, &truth.order].map(ids);
    format!(
        "{}\n",
        json!({"id": id, "group": group, "predicted": predicted, "truth": truth, "alternatives": alternatives})
    )
}

impl Line {
    /// Without a group, the line of this `number` is one by itself.
    fn outcome(&self, number: usize) -> Result<Outcome> {
        let steps = self.truth.len();
        ensure!((1..=MAX_STEPS).contains(&steps), "truth has {steps} steps; it must have from 1 to {MAX_STEPS}");
        let positions: HashMap<&str, usize> = self.truth.iter().map(|id| &*id.0).zip(0..).collect();
        ensure!(positions.len() == steps, "truth lists a step twice");
        let order = |name: &str, ids: &[Loose]| {
            let position = |id: &Loose| {
                positions
                    .get(&*id.0)
                    .copied()
                    .with_context(|| format!("{name} has the step {:?}, which truth lacks", id.0))
            };
            let order = ids.iter().map(position).collect::<Result<_>>()?;
            ensure!(ids.len() == steps, "{name} has {} steps, and truth has {steps}", ids.len());
            Order::new(order).with_context(|| format!("{name} lists a step twice"))
        };
        let alternatives =
            self.alternatives.iter().flatten().map(|ids| order("an alternative", ids)).collect::<Result<_>>()?;
        let prediction = order("predicted", &self.predicted)?.into();
        let group =
            if self.group.0.is_empty() { Group::named(&format!("\0{number}")) } else { Group::named(&self.group.0) };
        Ok(Outcome { prediction, truth: Truth { order: order("truth", &self.truth)?, alternatives }, group })
    }
}
