//! A temporary dataset of a user's own procedures. It goes through the normal build, so that `order` and `eval --input`
//! prepare steps exactly as training did.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use hvo_core::procedure::{Contents, Procedure, Split};
use hvo_core::workspace::digest::Digest;
use hvo_media::{Cache, MediaFile, MediaSettings};
use itertools::Itertools;
use tempfile::TempDir;
use url::Url;

use super::inputs::BuildInputs;
use super::selection::{Placed, Selection};
use super::spool::{Item, Spool};
use crate::curate::duplicates::{DuplicateFinder, SourceHashes, media_of};
use crate::curate::split::Placement;
use crate::curate::{DatasetSettings, SplitSettings};
use crate::dataset::{BuildSettings, Dataset, RejectedEntry, StepContent};

pub struct TempDataset {
    /// Every procedure is in the test split.
    pub dataset: Dataset,
    pub rejected: Vec<RejectedEntry>,
    pub folder: TempDir,
}

fn local_file(url: &Url) -> Option<MediaFile> {
    let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
    Some(MediaFile { digest: Digest::of_file(&path).ok()?, path })
}

impl TempDataset {
    /// Stores only the contents that `recipe` lists. Remote media count as unavailable.
    pub fn build(
        procedures: impl IntoIterator<Item = Procedure>,
        recipe: BuildSettings,
        workers: usize,
    ) -> Result<Self> {
        Self::with_hashes(procedures, Vec::new(), recipe, workers)
    }

    /// Also hashes the media that `recipe` leaves out, so that a run can tell which procedures it has seen.
    pub fn for_scoring(procedures: &[Procedure], recipe: BuildSettings, workers: usize) -> Result<Self> {
        let urls = procedures.iter().flat_map(Procedure::media).unique();
        let digests: HashMap<&Url, Digest> = urls.filter_map(|url| Some((url, local_file(url)?.digest))).collect();
        let mut finder = DuplicateFinder::default();
        for procedure in procedures {
            finder.add("input", procedure, media_of(procedure, |url| digests.get(url).copied()), &[]);
        }
        Self::with_hashes(procedures.iter().cloned(), finder.families().hashes, recipe, workers)
    }

    /// `hashes` is empty, or has an entry for each procedure.
    fn with_hashes(
        procedures: impl IntoIterator<Item = Procedure>,
        hashes: Vec<SourceHashes>,
        recipe: BuildSettings,
        workers: usize,
    ) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let mut spool = Spool::new(folder.path())?;
        for procedure in procedures {
            let file = |url: &Url| Some((url.clone(), local_file(url)?));
            let is_read = recipe.stored().has_media();
            let files = procedure.media().filter(|_| is_read).filter_map(file).collect();
            spool.push(&Item {
                collection: "input".into(),
                procedure,
                files,
                marked_in: Vec::new(),
                copy_of: Vec::new(),
            })?;
        }
        let mut inputs = BuildInputs::new(spool, Cache::new(folder.path(), &recipe.media));
        inputs.sample(&[&recipe.dataset], workers)?;

        let mut selections = [Selection::new("input", recipe)];
        super::choose(&inputs, &mut selections, |_, _, _| {})?;
        let target = folder.path().join("input");
        let mut hashes = hashes.into_iter();
        let in_test =
            |item| (item, Placed { placement: Placement::In(Split::Test), family: None, hashes: hashes.next() });
        selections[0].write(&inputs, &target, &(0..inputs.spool.count()).map(in_test).collect())?;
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
