//! A temporary dataset of a user's own procedures. Going through the build is what guarantees that `order` and
//! `eval --input` prepare steps exactly as training did.

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::material::Material;
use super::selection::Selection;
use super::spool::{Item, Spool};
use crate::curate::DatasetSettings;
use crate::dataset::{Contents, Dataset, Recipe, RejectedEntry, StepContent};
use crate::digest::Digest;
use crate::media::{Cache, MediaFile};
use crate::pipeline::{Layers, Settings};
use crate::procedure::{Procedure, Split};

pub struct Scratch {
    /// All of it is in the test split.
    pub dataset: Dataset,
    pub rejected: Vec<RejectedEntry>,
    pub folder: TempDir,
}

impl Scratch {
    /// `recipe.contents` is the most that is stored. Remote media count as unavailable.
    pub fn build(procedures: impl IntoIterator<Item = Procedure>, recipe: Recipe, workers: usize) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let mut spool = Spool::new(folder.path())?;
        for procedure in procedures {
            let file = |url: &url::Url| {
                let path = url.to_file_path().ok().filter(|_| url.scheme() == "file")?;
                Some((url.clone(), MediaFile { digest: Digest::of_file(&path).ok()?, path }))
            };
            let is_read = recipe.contents.picture || recipe.contents.frames;
            let files = procedure.media().filter(|_| is_read).filter_map(file).collect();
            spool.push(&Item { collection: "input".into(), procedure, files })?;
        }
        let mut material = Material::new(spool, Cache::new(folder.path(), &recipe.media));
        material.sample(&[&recipe.dataset], workers)?;

        let mut selections = [Selection::new("input", recipe)];
        super::choose(&material, &mut selections, |_, _, _| {})?;
        let target = folder.path().join("input");
        selections[0].write(&material, &target, |_| Split::Test)?;
        Ok(Self { dataset: Dataset::open(&target)?, rejected: RejectedEntry::read_all(&target)?, folder })
    }

    /// Each step with its picture, or its clip's middle frame.
    pub fn pictures_of(procedure: Procedure) -> Result<Vec<StepContent>> {
        let Settings { media, split, .. } = Layers::default().resolve()?;
        let contents = Contents { text: true, picture: true, frames: false };
        let mut dataset = DatasetSettings::requiring(contents);
        (dataset.filters.require_text, dataset.filters.min_steps) = (false, 1);
        let scratch = Self::build([procedure], Recipe { contents, dataset, media, split }, 1)?;
        match (scratch.dataset.entries.first(), scratch.rejected.first()) {
            (Some(entry), _) => scratch.dataset.read(entry, contents),
            (None, rejected) => bail!(rejected.map(|entry| entry.rejection.detail.clone()).unwrap_or_default()),
        }
    }
}
