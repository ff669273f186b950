//! Sets a dataset's shortcuts beside its best run, for `hvo stats` and the report.

use anyhow::Result;
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_data::dataset::Dataset;
use hvo_data::shortcuts::Audit;
use hvo_run::settings::InferenceOptions;

#[cfg_attr(not(feature = "train"), expect(unused_variables))]
pub fn audit(workspace: &Workspace, dataset: &Dataset, split: Split, options: InferenceOptions) -> Result<Audit> {
    let best_run = cfg_select! {
        feature = "train" => hvo_run::infer::best_run(workspace, dataset, split, options),
        _ => None,
    };
    Audit::of(dataset, split, best_run)
}
