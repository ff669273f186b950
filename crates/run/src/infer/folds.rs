//! Cross-validation: a run for each fold, so that every procedure is tested once.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::note;
use hvo_core::console::scores::notes_on_seen;
use hvo_core::ordering::{Outcome, Scores};
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_data::dataset::Fold;

use super::{Predictor, ScoredProcedure};
use crate::run::{RunFolder, TrainRequest, train};
use crate::settings::InferenceOptions;

pub struct FoldResult {
    pub folder: PathBuf,
    pub answers: Vec<ScoredProcedure>,
}

impl FoldResult {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> + Clone {
        self.answers.iter().map(|answer| &answer.outcome)
    }
}

/// The scores of all procedures, each by the fold that tests it.
pub fn pooled_scores(folds: &[FoldResult]) -> Scores {
    Scores::of(&folds.iter().flat_map(FoldResult::outcomes).cloned().collect::<Vec<_>>())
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
        score_fold(workspace, &std::path::absolute(folder)?, request.settings.inference_options(request.device))
    };
    (0..folds).map(test).collect()
}

/// Scores the folds of the cross-validation with this name or path. Returns `None` if there is none, or if a run has
/// that name itself.
pub fn score_folds(workspace: &Workspace, run: &Path, options: InferenceOptions) -> Result<Option<Vec<FoldResult>>> {
    let first = RunFolder::locate_finished(workspace, &folder_of_fold(run, 0)).and_then(|first| first.definition());
    let fold =
        first.ok().and_then(|first| first.dataset.fold).filter(|_| RunFolder::locate_finished(workspace, run).is_err());
    let score = |number| score_fold(workspace, &folder_of_fold(run, number), options);
    fold.map(|fold| (0..fold.of).map(score).collect()).transpose()
}

fn score_fold(workspace: &Workspace, folder: &Path, options: InferenceOptions) -> Result<FoldResult> {
    let run = Predictor::open(workspace, folder, options)?;
    let found = run.evaluate_cached(&run.own_dataset(workspace)?, Split::Test, &workspace.cache)?;
    notes_on_seen(found.seen_left_out.len(), found.seen_in_training()).for_each(|line| note!("{line}"));
    Ok(FoldResult { folder: folder.into(), answers: found.answers })
}
