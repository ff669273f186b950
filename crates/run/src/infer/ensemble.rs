//! Combines the predictions of several runs (the pairwise paper, section 5.1).

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use hvo_core::ordering::{Agreement, Combination, Outcome, Prediction};
use hvo_core::procedure::Procedure;
use hvo_core::workspace::Workspace;

use super::Orderers;
use super::predict::{Evaluation, Predictor, ScoredProcedure};
use crate::run::Definition;
use crate::settings::{InferenceOptions, RowSettings, ensure_combinable};

/// An ensemble may also be a single run.
pub struct Ensemble {
    members: Vec<Predictor>,
    combination: Combination,
}

/// How the members did by themselves, on the procedures that all of them can read.
pub struct Members {
    pub outcomes: Vec<Vec<Outcome>>,
    pub agreement: Agreement,
}

impl Ensemble {
    pub fn open(workspace: &Workspace, row: &RowSettings, options: InferenceOptions) -> Result<Self> {
        row.validate()?;
        let members: Vec<_> = row.runs().map(|run| Predictor::open(workspace, run, options)).collect::<Result<_>>()?;
        members.iter().try_for_each(|member| ensure_combinable(row.combine, member.definition().method.entry))?;
        Ok(Self { members, combination: row.combine })
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.members.iter().map(Predictor::definition)
    }

    pub fn first(&self) -> &Predictor {
        &self.members[0]
    }

    /// Calls `evaluate` for each member, and combines the results.
    pub fn evaluate(
        &self,
        evaluate: impl Fn(&Predictor) -> Result<Evaluation>,
    ) -> Result<(Evaluation, Option<Members>)> {
        let mut each: Vec<Evaluation> = self.members.iter().map(evaluate).collect::<Result<_>>()?;
        if each.len() == 1 {
            return Ok((each.remove(0), None));
        }
        let by_key: Vec<HashMap<&String, &ScoredProcedure>> =
            each.iter().map(|one| one.answers.iter().map(|answer| (&answer.key, answer)).collect()).collect();
        let of_all =
            |first: &ScoredProcedure| by_key.iter().map(|own| own.get(&first.key).copied()).collect::<Option<Vec<_>>>();
        let shared: Vec<Vec<&ScoredProcedure>> = each[0].answers.iter().filter_map(of_all).collect();
        ensure!(!shared.is_empty(), "no procedure can be scored by all of these runs");
        let combined = |answers: &Vec<&ScoredProcedure>| {
            let mut combined =
                ScoredProcedure { is_seen: answers.iter().any(|answer| answer.is_seen), ..answers[0].clone() };
            let predictions: Vec<_> = answers.iter().map(|answer| &answer.outcome.prediction).collect();
            combined.outcome.prediction = combine(self.combination, &predictions)?;
            Ok(combined)
        };
        let seen_left_out: BTreeSet<String> = each.iter().flat_map(|one| one.seen_left_out.clone()).collect();
        let asked = each[0].unscored + each[0].answers.len() + each[0].seen_left_out.len();
        let evaluation = Evaluation {
            fingerprint: each[0].fingerprint,
            answers: shared.iter().map(combined).collect::<Result<_>>()?,
            unscored: asked.saturating_sub(shared.len() + seen_left_out.len()),
            cuts: each.iter().map(|one| one.cuts).max_by_key(|cuts| (cuts.procedures, cuts.steps)).unwrap_or_default(),
            seen_left_out,
        };
        let of_member = |member: usize| shared.iter().map(|answers| answers[member].outcome.clone()).collect();
        let outcomes: Vec<Vec<Outcome>> = (0..each.len()).map(of_member).collect();
        let agreement = Agreement::of(&outcomes.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Ok((evaluation, Some(Members { outcomes, agreement })))
    }
}

/// Orders each procedure's steps as they are given, by one model or more.
pub fn order_together(
    members: &[Orderers],
    combination: Combination,
    procedures: &[Procedure],
    workers: usize,
) -> Result<Vec<Prediction>> {
    let mut models = members.iter().flat_map(|member| &member.0);
    models.try_for_each(|model| ensure_combinable(combination, model.definition.method.entry))?;
    let each: Vec<_> = members.iter().map(|member| member.predict(procedures, workers)).collect::<Result<_>>()?;
    (0..procedures.len()).map(|at| combine(combination, &each.iter().map(|own| &own[at]).collect::<Vec<_>>())).collect()
}

pub(super) fn combine(combination: Combination, predictions: &[&Prediction]) -> Result<Prediction> {
    match predictions {
        [first, others @ ..] if others.is_empty() || first.order.positions().len() == 1 => Ok((*first).clone()),
        _ => combination.apply(predictions).context("these runs cannot be combined"),
    }
}
