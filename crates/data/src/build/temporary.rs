//! A temporary dataset of a user's own procedures. It goes through the normal build, so that `order` and `eval --input`
//! prepare steps exactly as training did.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use hvo_core::procedure::{Contents, Procedure, Split};
use hvo_core::workspace::digest::Digest;
use hvo_media::{Cache, MediaFile, MediaSettings};
use tempfile::TempDir;

use super::inputs::BuildInputs;
use super::selection::Selection;
use super::spool::{Item, Spool};
use crate::curate::split::Placement;
use crate::curate::{DatasetSettings, SplitSettings};
use crate::dataset::{BuildSettings, Dataset, RejectedEntry, StepContent};

pub struct TempDataset {
    /// Every procedure is in the test split.
    pub dataset: Dataset,
    pub rejected: Vec<RejectedEntry>,
    pub folder: TempDir,
}

impl TempDataset {
    /// Stores only the contents that `recipe` lists. Remote media count as unavailable.
    pub fn build(
        procedures: impl IntoIterator<Item = Procedure>,
        recipe: BuildSettings,
        workers: usize,
    ) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let mut spool = Spool::new(folder.path())?;
        for procedure in procedures {
            let file = |url: &url::Url| {
                let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
                Some((url.clone(), MediaFile { digest: Digest::of_file(&path).ok()?, path }))
            };
            let is_read = recipe.stored().has_media();
            let files = procedure.media().filter(|_| is_read).filter_map(file).collect();
            spool.push(&Item { collection: "input".into(), procedure, files, marked_in: Vec::new() })?;
        }
        let mut inputs = BuildInputs::new(spool, Cache::new(folder.path(), &recipe.media));
        inputs.sample(&[&recipe.dataset], workers)?;

        let mut selections = [Selection::new("input", recipe)];
        super::choose(&inputs, &mut selections, |_, _, _| {})?;
        let target = folder.path().join("input");
        selections[0].write(&inputs, &target, |_| Placement::In(Split::Test), &HashMap::new())?;
        let dataset = Dataset::open(&target)?;
        Ok(Self { rejected: dataset.rejected()?, dataset, folder })
    }

    /// Returns each step with its image, or else its clip's middle frame.
    pub fn images_of(procedure: Procedure, media: MediaSettings, split: SplitSettings) -> Result<Vec<StepContent>> {
        let contents = Contents { text: true, image: true, frames: false };
        let mut dataset = DatasetSettings::requiring(contents);
        dataset.filters.require_text = false;
        dataset.filters.min_steps = 1;
        let temporary =
            Self::build([procedure], BuildSettings { contents, partial: Contents::NOTHING, dataset, media, split }, 1)?;
        match (temporary.dataset.entries.first(), temporary.rejected.first()) {
            (Some(entry), _) => temporary.dataset.read(entry, contents),
            (None, rejected) => bail!(rejected.map(|entry| entry.rejection.detail.clone()).unwrap_or_default()),
        }
    }
}
