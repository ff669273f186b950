//! Several runs as one (the pairwise paper, section 5.1).

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvo_model::ordering::{Agreement, Combination, Outcome, Prediction};
use hvo_model::settings::DeviceChoice;

use super::predict::{Evaluation, Predictor};
use crate::procedure::Procedure;
use crate::settings::RowSettings;
use crate::workspace::Workspace;

/// One run or more.
pub struct Ensemble {
    members: Vec<Predictor>,
    combination: Combination,
    weight: f64,
}

/// How the members did by themselves, on the procedures that all of them can read.
pub struct Members {
    pub outcomes: Vec<Vec<Outcome>>,
    pub agreement: Agreement,
}

impl Ensemble {
    pub fn open(workspace: &Workspace, team: &RowSettings, device: DeviceChoice, orders: NonZeroUsize) -> Result<Self> {
        team.validate()?;
        let open = |(number, run): (usize, &PathBuf)| {
            let member = Predictor::open(workspace, run, device, orders)?;
            team.ensure_fits(number, member.definition().method.entry.judges_pairs)?;
            Ok(member.under_shuffles(team.shuffles.unwrap_or(NonZeroUsize::MIN)))
        };
        let members = team.runs().enumerate().map(open).collect::<Result<_>>()?;
        Ok(Self { members, combination: team.combine, weight: team.weight.unwrap_or(Combination::WEIGHT) })
    }

    pub fn is_adapted(&self) -> bool {
        self.members.iter().any(|member| member.definition().method.entry.is_adapted)
    }

    pub fn first(&self) -> &Predictor {
        &self.members[0]
    }

    fn combine(&self, predictions: &[&Prediction]) -> Result<Prediction> {
        match predictions {
            [only] => Ok((*only).clone()),
            _ => self.combination.apply(predictions, self.weight).context("these runs cannot be combined"),
        }
    }

    /// Combines what `evaluate` makes of each member.
    pub fn evaluate(
        &self,
        evaluate: impl Fn(&Predictor) -> Result<Evaluation>,
    ) -> Result<(Evaluation, Option<Members>)> {
        let mut each: Vec<Evaluation> = self.members.iter().map(evaluate).collect::<Result<_>>()?;
        if each.len() == 1 {
            return Ok((each.remove(0), None));
        }
        let by_id: Vec<HashMap<&String, &Outcome>> =
            each.iter().map(|one| one.ids.iter().zip(&one.outcomes).collect()).collect();
        let ids: Vec<String> =
            each[0].ids.iter().filter(|id| by_id.iter().all(|own| own.contains_key(id))).cloned().collect();
        ensure!(!ids.is_empty(), "no procedure can be scored by all of these runs");
        let outcomes: Vec<Vec<Outcome>> =
            by_id.iter().map(|own| ids.iter().map(|id| own[id].clone()).collect()).collect();
        let combined = |at: usize| {
            let prediction = self.combine(&outcomes.iter().map(|own| &own[at].prediction).collect::<Vec<_>>())?;
            Ok(Outcome { prediction, truth: outcomes[0][at].truth.clone() })
        };
        let evaluation = Evaluation {
            fingerprint: each[0].fingerprint,
            outcomes: (0..ids.len()).map(combined).collect::<Result<_>>()?,
            unscored: each[0].unscored + each[0].ids.len() - ids.len(),
            seen_in_training: each.iter().map(|one| one.seen_in_training).max().unwrap_or(0),
            cuts: each.iter().map(|one| one.cuts).max_by_key(|cuts| (cuts.procedures, cuts.steps)).unwrap_or_default(),
            ids,
        };
        let agreement = Agreement::of(&outcomes.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Ok((evaluation, Some(Members { outcomes, agreement })))
    }

    pub fn predict(&self, procedures: &[Procedure], workers: usize) -> Result<Vec<Prediction>> {
        let each: Vec<_> =
            self.members.iter().map(|member| member.predict(procedures, workers)).collect::<Result<_>>()?;
        let combined = |at: usize| match procedures[at].steps.len() {
            1 => Ok(each[0][at].clone()),
            _ => self.combine(&each.iter().map(|own| &own[at]).collect::<Vec<_>>()),
        };
        (0..procedures.len()).map(combined).collect()
    }
}
