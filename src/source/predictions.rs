//! Anyone's predictions: a line for each procedure, with lists of step ids.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_model::ordering::{Order, Outcome, Prediction, Truth};
use serde::Deserialize;

use super::json::Loose;
use super::text::{for_each_line, open_text, parse_json};
use crate::digest::Digest;

/// Counting inversions is quadratic.
const MAX_STEPS: usize = 5_000;

#[derive(Deserialize)]
#[serde(expecting = "an object with `predicted` and `truth`")]
struct Line {
    predicted: Vec<Loose>,
    truth: Vec<Loose>,
    alternatives: Option<Vec<Vec<Loose>>>,
}

pub struct Predictions {
    pub outcomes: Vec<Outcome>,
    /// Hashes the truths and alternatives, in any order of lines: two files that share it are of one test set.
    pub fingerprint: Digest,
    /// Procedures of one step, which have no order to score.
    pub unscored: usize,
}

/// One bad line fails the file: a score over the lines that happen to be right would flatter.
pub fn read(path: &Path) -> Result<Predictions> {
    let (mut outcomes, mut truths, mut unscored) = (Vec::new(), Vec::new(), 0);
    let read = for_each_line(open_text(path)?, |number, line| {
        let line: Line = line.and_then(parse_json).with_context(|| format!("line {number}"))?;
        let outcome = line.outcome().with_context(|| format!("line {number}"))?;
        if line.truth.len() == 1 {
            unscored += 1;
        } else {
            let orders = std::iter::once(&line.truth).chain(line.alternatives.iter().flatten());
            truths.push(Digest::of_json(
                &orders.map(|order| order.iter().map(|id| &id.0).collect()).collect::<Vec<Vec<_>>>(),
            ));
            outcomes.push(outcome);
        }
        Ok(())
    });
    read.with_context(|| path.display().to_string())?;
    ensure!(!outcomes.is_empty(), "{} has no prediction of 2 steps or more", path.display());
    truths.sort();
    Ok(Predictions { outcomes, fingerprint: Digest::of_json(&truths), unscored })
}

impl Line {
    fn outcome(&self) -> Result<Outcome> {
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
        let prediction = Prediction { order: order("predicted", &self.predicted)?, pairs: None };
        Ok(Outcome { prediction, truth: Truth { order: order("truth", &self.truth)?, alternatives } })
    }
}
