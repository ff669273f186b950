//! From an update's batches to its gradients: within the device's memory, and together with the other processes.

use anyhow::{Result, anyhow};
use tch::Tensor;

use super::batches::Unit;
use super::gradients::{Loader, Passes, Update};
use super::{Observer, State, Training};
use crate::compute::{OutOfMemory, guarded, has_gradient, name_of};

impl Training<'_> {
    /// Those of this process's share. Returns its part of the loss. Where memory runs out, it loads `batches` again in
    /// ever smaller pieces.
    pub(super) fn find_gradients(
        &self,
        state: &State,
        loaded: Result<Update>,
        batches: &[Vec<Unit>],
        epochs: f64,
        observer: &mut dyn Observer,
    ) -> Result<Tensor> {
        let mut passes = Passes {
            method: self.method,
            weights: self.weights,
            compute: state.compute,
            team: self.team,
            seed: self.seed,
            steps: state.at.steps,
            epochs,
            drops_attention: self.settings.attention_dropout,
            previews: Vec::new(),
        };
        let loader = state.loader;
        let mut result = guarded(|| passes.run(&loaded?));
        // The first failure may be of a loader thread, or of pieces that were cut before the last shrinking.
        let mut is_first_failure = true;
        while let Some(OutOfMemory(cause)) = result.as_ref().err().and_then(anyhow::Error::downcast_ref) {
            state.optimizer.forget_gradients();
            if !std::mem::take(&mut is_first_failure) {
                let is_news = !loader.has_shrunk();
                if !loader.shrink(batches) {
                    return Err(self.too_large(loader, batches, cause));
                }
                if is_news {
                    observer.ran_out_of_memory();
                }
            }
            result = guarded(|| passes.run(&loader.load(batches, state.at.history.epochs.len())?));
        }
        result
    }

    /// Gives every process the sum of all gradients. Returns the sum of the losses, and whether any wants to stop.
    pub(super) fn pool_gradients(&self, state: &State, loss: Tensor, wants_to_stop: bool) -> Result<(Tensor, bool)> {
        let is_reached: Vec<bool> = state.optimizer.weights().map(has_gradient).collect();
        let votes = self.team.gather(&(is_reached, wants_to_stop))?;
        // A weight that no share has reached is left without a gradient, and so does not decay.
        let reached = state.optimizer.weights().enumerate().filter(|(at, _)| votes.iter().any(|vote| vote.0[*at]));
        let loss = self.team.add_up_gradients(reached.map(|(_, weight)| weight), loss)?;
        Ok((loss, votes.iter().any(|vote| vote.1)))
    }

    fn too_large(&self, loader: &Loader, batches: &[Vec<Unit>], cause: &str) -> anyhow::Error {
        let units = batches.iter().flatten();
        let largest = units.max_by_key(|&&unit| loader.bulk_of(&[unit])).expect("an update has a unit");
        let steps = loader.steps_of(largest);
        let remedy = match steps {
            ..=2 => "a smaller size, such as --pipeline cpu".into(),
            _ => format!(
                "--set {}.train.window={}, which learns from so many steps at a time",
                self.name,
                steps.div_ceil(2)
            ),
        };
        anyhow!(
            "out of memory: {steps} steps of {} do not fit on {} by themselves. Start a new run with {remedy} ({cause})",
            self.train.examples.id(largest.procedure),
            name_of(self.weights.device()),
        )
    }
}
