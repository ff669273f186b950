//! Predicts many procedures, in prefetched batches of similar lengths.

use anyhow::{Result, anyhow};

use super::LengthIndex;
use super::examples::ExampleSize;
use crate::compute::{
    Compute, Device, OutOfMemory, ProcessGroup, RankInfo, catch_torch_panic, device_name, halve_on_oom,
};
use crate::input::{Batch, prefetch};
use crate::methods::Method;
use crate::ordering::{Outcome, Prediction, Shuffle};

/// The limits of a batch, which a single procedure may exceed.
struct BatchLimits {
    tokens: usize,
    /// With every procedure counted as long as the longest, as the searches pad them.
    steps: usize,
    pairs: usize,
}

impl BatchLimits {
    /// Matrix products on a CPU peak at a few hundred rows, and more only spill its caches.
    const OF_A_CPU: Self = Self { tokens: 2_048, steps: 64, pairs: 1_024 };
    const OF_A_GPU: Self = Self { tokens: 32_768, steps: 256, pairs: 8_192 };

    fn holds(&self, sizes: &[ExampleSize]) -> bool {
        let longest = sizes.iter().map(|one| one.steps).max().unwrap_or(0);
        sizes.iter().map(|one| one.tokens).sum::<usize>() <= self.tokens
            && sizes.len() * longest <= self.steps
            && sizes.len() * longest * longest <= self.pairs
    }
}

pub struct Scoring<'a> {
    method: &'a dyn Method,
    compute: Compute,
    group: Option<&'a ProcessGroup>,
}

impl<'a> Scoring<'a> {
    /// Scoring is in float32. Where `compute` would train in bfloat16, a GPU first tries TF32.
    pub fn new(method: &'a dyn Method, compute: Compute) -> Self {
        Self { method, compute, group: None }
    }

    /// Shards the batches among the ranks. Every rank ends with all the predictions.
    pub fn distributed(self, group: &'a ProcessGroup) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Predicts every procedure under its scoring shuffle. `on_batch` is told how many more are done.
    pub fn evaluate(&self, index: &LengthIndex, on_batch: impl FnMut(usize)) -> Result<Vec<Outcome>> {
        let examples = index.examples;
        let shuffle_of = |procedure: usize| Shuffle::for_scoring(&examples.id(procedure), index.sizes[procedure].steps);
        let outcome = |(procedure, prediction)| Outcome {
            prediction,
            truth: shuffle_of(procedure).truth(examples.truth(procedure)),
            group: examples.group(procedure),
        };
        Ok(self.predict(index, shuffle_of, on_batch)?.into_iter().enumerate().map(outcome).collect())
    }

    /// Returns a prediction for each procedure, in order. `shuffle_of` gives the shuffle for a procedure's index.
    pub fn predict(
        &self,
        index: &LengthIndex,
        shuffle_of: impl Fn(usize) -> Shuffle + Sync,
        mut on_batch: impl FnMut(usize),
    ) -> Result<Vec<Prediction>> {
        let collator = self.method.collator();
        let device = self.compute.device;
        let load = |procedures: &[usize]| {
            let shown = |&procedure: &usize| Ok(shuffle_of(procedure).apply(index.examples.load(procedure)?));
            Ok(collator.batch(procedures.iter().map(shown).collect::<Result<_>>()?, device))
        };
        let plan = self.plan(index);
        let rank_info = self.group.map_or(RankInfo::SINGLE, ProcessGroup::rank_info);
        let own: Vec<&Vec<usize>> = rank_info.shard(&plan).collect();
        let mut predictions = Vec::new();
        prefetch(
            &own,
            |procedures| load(procedures),
            |loaded| {
                for ((&procedures, batch), round) in own.iter().zip(loaded).zip(plan.chunks(rank_info.world_size)) {
                    let predict =
                        |procedures: &[usize]| halve_on_oom(procedures, &|some| self.predict_batch(&load(some)?));
                    let in_tf32 = |batch| self.compute.with_tf32(|| catch_torch_panic(|| self.predict_batch(&batch)));
                    let found = match batch.and_then(in_tf32) {
                        Ok(found) if self.compute.has_tf32() => settle_near_ties(procedures, found, predict),
                        Err(error) if error.is::<OutOfMemory>() => predict(procedures),
                        found => found,
                    };
                    let found = found.map_err(|error| self.explain(error, index, procedures))?;
                    predictions.extend(procedures.iter().copied().zip(found));
                    on_batch(round.iter().map(Vec::len).sum());
                }
                anyhow::Ok(())
            },
        )?;
        if let Some(group) = self.group.filter(|_| rank_info != RankInfo::SINGLE) {
            predictions = all_gather_predictions(predictions, group)?;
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
    fn plan(&self, index: &LengthIndex) -> Vec<Vec<usize>> {
        let limits = if self.compute.device == Device::Cpu { BatchLimits::OF_A_CPU } else { BatchLimits::OF_A_GPU };
        let mut procedures: Vec<usize> = (0..index.sizes.len()).collect();
        procedures.sort_by_key(|&procedure| std::cmp::Reverse(index.sizes[procedure].cost()));
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for procedure in procedures {
            let sizes_with =
                |batch: &[usize]| batch.iter().chain([&procedure]).map(|&one| index.sizes[one]).collect::<Vec<_>>();
            match batches.last_mut() {
                Some(batch) if limits.holds(&sizes_with(batch)) => batch.push(procedure),
                _ => batches.push(vec![procedure]),
            }
        }
        batches
    }

    /// Explains running out of memory on a single procedure. The first of `procedures` is the largest.
    fn explain(&self, error: anyhow::Error, index: &LengthIndex, procedures: &[usize]) -> anyhow::Error {
        let Some(OutOfMemory(cause)) = error.downcast_ref() else { return error };
        anyhow!(
            "out of memory: a procedure of {} steps does not fit on {} by itself. Free that memory, choose another \
             --device, or train with a lower beam or inputs.max_tokens ({cause})",
            index.sizes[procedures[0]].steps,
            device_name(self.compute.device),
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

/// A prediction is serialized without its embeddings, so these are sent beside it.
fn all_gather_predictions(own: Vec<(usize, Prediction)>, group: &ProcessGroup) -> Result<Vec<(usize, Prediction)>> {
    let sent: Vec<_> =
        own.into_iter().map(|(procedure, mut found)| (procedure, found.summaries.take(), found)).collect();
    let all = group.all_gather(&sent)?.into_iter().flatten();
    Ok(all.map(|(procedure, summaries, found)| (procedure, Prediction { summaries, ..found })).collect())
}
