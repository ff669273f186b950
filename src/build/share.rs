//! One part of a build's media, sampled ahead of the build so that many machines can fill its cache.

use anyhow::Result;

use super::material::Material;
use super::spool::Spool;
use crate::curate::{DatasetSettings, Medium};
use crate::dataset::Contents;
use crate::media::{Cache, Images};
use crate::pipeline::Settings;
use crate::workspace::Workspace;

pub struct Sampled {
    material: Material,
    /// The enabled ones, each with what it would contain if this part were all.
    datasets: Vec<(String, DatasetSettings, Contents)>,
}

/// A part can only want more than the whole does, where it happens to have a medium that other parts lack.
pub fn sample_share(spool: Spool, workspace: &Workspace, settings: &Settings, workers: usize) -> Result<Sampled> {
    let (names, datasets): (Vec<_>, Vec<_>) = settings.datasets.iter().filter(|(_, dataset)| dataset.enabled).unzip();
    let mut material = Material::new(spool, Cache::new(&workspace.cache, &settings.media));
    let contents = material.sample(&datasets, workers)?;
    let each = names.into_iter().zip(datasets).zip(contents);
    Ok(Sampled { material, datasets: each.map(|((name, one), [has, _])| (name.clone(), one.clone(), has)).collect() })
}

impl Sampled {
    /// Gives the JPEGs that a model will find in the dataset for each step: the frames if it `reads_frames` and there
    /// are any, and else the picture. Does nothing for a dataset that the pipeline does not build.
    pub fn for_each_step(
        &self,
        dataset: &str,
        reads_frames: bool,
        mut each: impl FnMut(&[Vec<u8>]) -> Result<()>,
    ) -> Result<()> {
        let Some((_, dataset, has)) = self.datasets.iter().find(|(name, ..)| name == dataset) else { return Ok(()) };
        let (material, takes_frames) = (&self.material, reads_frames && has.frames);
        for number in (0..material.spool.count()).filter(|_| takes_frames || has.picture) {
            let item = material.spool.get(number)?;
            let kept = material.curate(&item, dataset).ok().filter(|_| dataset.takes(&item.collection));
            let media = kept
                .iter()
                .flat_map(|kept| &kept.steps)
                .filter_map(|step| if takes_frames { step.clip } else { step.picture });
            for (digest, part) in media.filter_map(|Medium { known, part, .. }| Some((known.digest?, part))) {
                let Images { picture, frames, .. } = material.cache.images(digest, part)?;
                each(&if takes_frames { frames } else { vec![picture] })?;
            }
        }
        Ok(())
    }
}
