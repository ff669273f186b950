//! Predicting many procedures, in batches of like lengths that loader threads make ahead.

use anyhow::{Result, anyhow};

use super::Survey;
use super::examples::Footprint;
use crate::compute::{Compute, Device, OutOfMemory, Seat, Team, guarded, in_halves, name_of};
use crate::input::{Batch, load_ahead};
use crate::methods::Method;
use crate::ordering::{Outcome, Prediction, Shuffle};

/// The most that a batch holds, unless it is of one procedure.
struct Room {
    tokens: usize,
    /// With every procedure counted as long as the longest, as the searches pad them.
    steps: usize,
    pairs: usize,
}

impl Room {
    /// A CPU's products are at their best once the weights are shared by some hundred rows. More only spills its caches.
    const OF_A_CPU: Self = Self { tokens: 2_048, steps: 64, pairs: 1_024 };
    const OF_A_GPU: Self = Self { tokens: 32_768, steps: 256, pairs: 8_192 };

    fn holds(&self, footprints: &[Footprint]) -> bool {
        let longest = footprints.iter().map(|one| one.steps).max().unwrap_or(0);
        footprints.iter().map(|one| one.tokens).sum::<usize>() <= self.tokens
            && footprints.len() * longest <= self.steps
            && footprints.len() * longest * longest <= self.pairs
    }
}

pub struct Scoring<'a> {
    method: &'a dyn Method,
    compute: Compute,
    team: Option<&'a Team>,
}

impl<'a> Scoring<'a> {
    /// Scoring is in float32. Where `compute` would train in bfloat16, a GPU first tries TF32.
    pub fn new(method: &'a dyn Method, compute: Compute) -> Self {
        Self { method, compute, team: None }
    }

    /// The batches are dealt out to its processes, and each ends with the predictions of all.
    pub fn among(self, team: &'a Team) -> Self {
        Self { team: Some(team), ..self }
    }

    /// Predicts every procedure under its scoring shuffle. `on_batch` is told how many more are done.
    pub fn evaluate(&self, survey: &Survey, on_batch: impl FnMut(usize)) -> Result<Vec<Outcome>> {
        let examples = survey.examples;
        let shuffle_of =
            |procedure: usize| Shuffle::for_scoring(&examples.id(procedure), survey.footprints[procedure].steps);
        let outcome = |(procedure, prediction)| Outcome {
            prediction,
            truth: shuffle_of(procedure).truth(examples.truth(procedure)),
            group: examples.group(procedure),
        };
        Ok(self.predict(survey, shuffle_of, on_batch)?.into_iter().enumerate().map(outcome).collect())
    }

    /// A prediction for each procedure, in their order, of its steps as `shuffle_of` its number shows them.
    pub fn predict(
        &self,
        survey: &Survey,
        shuffle_of: impl Fn(usize) -> Shuffle + Sync,
        mut on_batch: impl FnMut(usize),
    ) -> Result<Vec<Prediction>> {
        let collator = self.method.collator();
        let device = self.compute.device;
        let load = |procedures: &[usize]| {
            let shown = |&procedure: &usize| Ok(shuffle_of(procedure).apply(survey.examples.load(procedure)?));
            Ok(collator.batch(procedures.iter().map(shown).collect::<Result<_>>()?, device))
        };
        let plan = self.plan(survey);
        let seat = self.team.map_or(Seat::ALONE, Team::seat);
        let own: Vec<&Vec<usize>> = seat.dealt(&plan).collect();
        let mut predictions = Vec::new();
        load_ahead(
            &own,
            |procedures| load(procedures),
            |loaded| {
                for ((&procedures, batch), round) in own.iter().zip(loaded).zip(plan.chunks(seat.of)) {
                    let predict =
                        |procedures: &[usize]| in_halves(procedures, &|some| self.predict_batch(&load(some)?));
                    let in_tf32 = |batch| self.compute.with_tf32(|| guarded(|| self.predict_batch(&batch)));
                    let found = match batch.and_then(in_tf32) {
                        Ok(found) if self.compute.has_tf32() => settle_near_ties(procedures, found, predict),
                        Err(error) if error.is::<OutOfMemory>() => predict(procedures),
                        found => found,
                    };
                    let found = found.map_err(|error| self.explain(error, survey, procedures))?;
                    predictions.extend(procedures.iter().copied().zip(found));
                    on_batch(round.iter().map(Vec::len).sum());
                }
                anyhow::Ok(())
            },
        )?;
        if let Some(team) = self.team.filter(|_| seat != Seat::ALONE) {
            predictions = with_those_of_the_others(predictions, team)?;
        }
        predictions.sort_by_key(|(procedure, _)| *procedure);
        Ok(predictions.into_iter().map(|(_, prediction)| prediction).collect())
    }

    pub(super) fn predict_batch(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        let _guard = tch::no_grad_guard();
        let each = self.method.predict(batch)?.into_iter().zip(&batch.procedures);
        Ok(each.map(|(prediction, steps)| prediction.with_equals_as_shown(steps)).collect())
    }

    /// The procedures of each batch. The longest come first, so that a lack of memory shows at once.
    fn plan(&self, survey: &Survey) -> Vec<Vec<usize>> {
        let room = if self.compute.device == Device::Cpu { Room::OF_A_CPU } else { Room::OF_A_GPU };
        let mut procedures: Vec<usize> = (0..survey.footprints.len()).collect();
        procedures.sort_by_key(|&procedure| std::cmp::Reverse(survey.footprints[procedure].bulk()));
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for procedure in procedures {
            let footprints_with = |batch: &[usize]| {
                batch.iter().chain([&procedure]).map(|&one| survey.footprints[one]).collect::<Vec<_>>()
            };
            match batches.last_mut() {
                Some(batch) if room.holds(&footprints_with(batch)) => batch.push(procedure),
                _ => batches.push(vec![procedure]),
            }
        }
        batches
    }

    /// Memory has run out for one of `procedures` alone, and the first is the largest.
    fn explain(&self, error: anyhow::Error, survey: &Survey, procedures: &[usize]) -> anyhow::Error {
        let Some(OutOfMemory(cause)) = error.downcast_ref() else { return error };
        anyhow!(
            "out of memory: a procedure of {} steps does not fit on {} by itself. Free that memory, choose another \
             --device, or train with a lower beam or inputs.max_tokens ({cause})",
            survey.footprints[procedures[0]].steps,
            name_of(self.compute.device),
        )
    }
}

/// Replaces each prediction whose order TF32's rounding may have decided by that of `predict`, which is in float32.
fn settle_near_ties(
    procedures: &[usize],
    mut found: Vec<Prediction>,
    predict: impl Fn(&[usize]) -> Result<Vec<Prediction>>,
) -> Result<Vec<Prediction>> {
    /// In nats. TF32 keeps 10 bits, so a sum of log-probabilities is off by about a thousandth of its size.
    const MARGIN: f64 = 0.05;
    let is_near_tie = |one: &Prediction| one.runners_up.first().is_some_and(|next| one.score - next.score < MARGIN);
    let (ties, replaced): (Vec<usize>, Vec<_>) =
        procedures.iter().zip(&mut found).filter(|(_, one)| is_near_tie(one)).unzip();
    if !ties.is_empty() {
        replaced.into_iter().zip(predict(&ties)?).for_each(|(old, new)| *old = new);
    }
    Ok(found)
}

/// A prediction is stored without its summaries, so these travel beside it.
fn with_those_of_the_others(own: Vec<(usize, Prediction)>, team: &Team) -> Result<Vec<(usize, Prediction)>> {
    let sent: Vec<_> =
        own.into_iter().map(|(procedure, mut found)| (procedure, found.summaries.take(), found)).collect();
    let all = team.gather(&sent)?.into_iter().flatten();
    Ok(all.map(|(procedure, summaries, found)| (procedure, Prediction { summaries, ..found })).collect())
}
