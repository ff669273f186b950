//! Samples one share of a build's media ahead of the build, so that many machines can fill its cache.

use anyhow::Result;
use hvo_core::procedure::Contents;
use hvo_core::workspace::Workspace;
use hvo_media::{Cache, Images, Jpegs};
use itertools::Itertools;

use super::DataSettings;
use super::inputs::BuildInputs;
use super::spool::Spool;
use crate::curate::{DatasetSettings, Medium};

pub struct SampledShare {
    inputs: BuildInputs,
    /// The enabled datasets, each with the contents that every step in this share has.
    datasets: Vec<(String, DatasetSettings, Contents)>,
}

/// Samples the media that the build could need from this share. It may sample files that the full build then ignores,
/// such as clips when another share has none, but it never misses one that the build needs.
pub fn sample_share(
    spool: Spool,
    workspace: &Workspace,
    settings: DataSettings,
    workers: usize,
) -> Result<SampledShare> {
    let (names, datasets): (Vec<_>, Vec<_>) = settings.datasets.iter().filter(|(_, dataset)| dataset.enabled).unzip();
    let mut inputs = BuildInputs::new(spool, Cache::new(&workspace.cache, settings.media));
    let datasets: Vec<_> = datasets.into_iter().map(|dataset| inputs.settings_for(dataset)).try_collect()?;
    let contents = inputs.sample(&datasets.iter().collect_vec(), workers)?;
    let each = names.into_iter().zip(datasets).zip(contents);
    Ok(SampledShare {
        inputs,
        datasets: each.map(|((name, one), coverage)| (name.clone(), one, coverage.every)).collect(),
    })
}

impl SampledShare {
    /// Returns the JPEGs that a model will read for each step: the frames if `reads_frames` is set and the dataset has
    /// frames, and otherwise the image. It returns nothing for a dataset that the pipeline does not build.
    pub fn steps(&self, dataset: &str, reads_frames: bool) -> impl Iterator<Item = Result<Jpegs>> + Send {
        let built = self.datasets.iter().filter(move |(name, ..)| name == dataset);
        let procedures = built.flat_map(move |(_, dataset, has)| {
            let takes_frames = reads_frames && has.frames;
            let numbers = (0..self.inputs.spool.count()).filter(move |_| takes_frames || has.image);
            numbers.map(move |number| self.steps_of(number, dataset, takes_frames))
        });
        procedures.flatten_ok()
    }

    fn steps_of(&self, number: usize, dataset: &DatasetSettings, takes_frames: bool) -> Result<Vec<Jpegs>> {
        let item = self.inputs.spool.get(number)?;
        let kept = self.inputs.curate(&item, dataset).ok().filter(|_| dataset.takes(&item.collection));
        let steps = kept.iter().flat_map(|kept| &kept.steps);
        let media = steps.filter_map(|step| if takes_frames { step.clip } else { step.image });
        let jpegs = |(digest, part)| {
            let Images { image, frames, .. } = self.inputs.cache.images(digest, part)?;
            Ok(if takes_frames { frames } else { vec![image] })
        };
        media.filter_map(|Medium { info, part, .. }| Some((info.digest?, part))).map(jpegs).collect()
    }
}
