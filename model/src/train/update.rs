//! Computes an update's gradients within the device's memory, and sums them over the ranks.

use anyhow::{Result, anyhow};
use tch::Tensor;

use super::batches::SampleId;
use super::gradients::{ForwardBackward, Loader, Update};
use super::{Observer, State, Training};
use crate::compute::{OutOfMemory, catch_torch_panic, device_name, has_gradient};

impl Training<'_> {
    /// Computes this rank's gradients, and returns its part of the loss. If memory runs out, it loads `batches` again
    /// in ever smaller micro-batches.
    pub(super) fn compute_gradients(
        &self,
        state: &State,
        loaded: Result<Update>,
        batches: &[Vec<SampleId>],
        epochs: f64,
        observer: &mut dyn Observer,
    ) -> Result<Tensor> {
        let mut passes = ForwardBackward {
            method: self.method,
            weights: self.weights,
            compute: state.compute,
            group: self.group,
            seed: self.seed,
            steps: state.position.steps,
            epochs,
            drops_attention: self.settings.attention_dropout,
            global_keys: Vec::new(),
        };
        let loader = state.loader;
        let mut result = catch_torch_panic(|| passes.run(&loaded?));
        // The first failure may come from a loader thread, or from micro-batches made under an older limit.
        let mut is_first_failure = true;
        while let Some(OutOfMemory(cause)) = result.as_ref().err().and_then(anyhow::Error::downcast_ref) {
            state.optimizer.zero_grad();
            if !std::mem::take(&mut is_first_failure) {
                let is_first_split = !loader.has_shrunk();
                if !loader.shrink(batches) {
                    return Err(self.too_large(loader, batches, cause));
                }
                if is_first_split {
                    observer.ran_out_of_memory();
                }
            }
            result = catch_torch_panic(|| passes.run(&loader.load(batches, state.position.history.epochs.len())?));
        }
        result
    }

    /// All-reduces the gradients. Returns the summed loss, and whether any rank wants to stop.
    pub(super) fn sync_gradients(&self, state: &State, loss: Tensor, wants_to_stop: bool) -> Result<(Tensor, bool)> {
        let is_reached: Vec<bool> = state.optimizer.weights().map(has_gradient).collect();
        let votes = self.group.all_gather(&(is_reached, wants_to_stop))?;
        // A weight that no rank has used is left without a gradient, and so does not decay.
        let reached = state.optimizer.weights().enumerate().filter(|(at, _)| votes.iter().any(|vote| vote.0[*at]));
        let loss = self.group.all_reduce_gradients(reached.map(|(_, weight)| weight), loss)?;
        Ok((loss, votes.iter().any(|vote| vote.1)))
    }

    fn too_large(&self, loader: &Loader, batches: &[Vec<SampleId>], cause: &str) -> anyhow::Error {
        let samples = batches.iter().flatten();
        let largest = samples.max_by_key(|&&sample| loader.cost_of(&[sample])).expect("an update has a sample");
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
            device_name(self.weights.device()),
        )
    }
}
