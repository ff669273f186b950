//! Cross-validation: a run for each fold, so that every procedure is tested once.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::note;
use hvo_core::console::scores::notes_on_seen;
use hvo_core::ordering::Outcome;
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_data::dataset::Fold;

use super::Predictor;
use crate::run::{TrainRequest, train};

pub struct FoldResult {
    pub folder: PathBuf,
    pub outcomes: Vec<Outcome>,
}

/// Returns a sibling of `folder`, whose name counts the folds from 1.
pub fn folder_of_fold(folder: &Path, number: usize) -> PathBuf {
    let mut name = folder.file_name().unwrap_or_default().to_owned();
    name.push(format!("-fold-{}", number + 1));
    folder.with_file_name(name)
}

/// Finished folds are kept, so it continues where it was stopped.
pub fn cross_validate(workspace: &Workspace, request: &TrainRequest, folds: usize) -> Result<Vec<FoldResult>> {
    let test = |number| {
        note!("Fold {} of {folds}", number + 1);
        let folder = folder_of_fold(request.folder, number);
        train(workspace, &TrainRequest { folder: &folder, fold: Some(Fold { number, of: folds }), ..request.clone() })?;
        let run = Predictor::open(
            workspace,
            &std::path::absolute(&folder)?,
            request.settings.inference_options(request.device),
        )?;
        let found = run.evaluate_cached(&run.own_dataset(workspace)?, Split::Test, &workspace.cache)?;
        notes_on_seen(found.seen_left_out.len(), found.seen_in_training()).for_each(|line| note!("{line}"));
        Ok(FoldResult { folder, outcomes: found.outcomes() })
    };
    (0..folds).map(test).collect()
}
