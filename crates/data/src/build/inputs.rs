//! The inputs of a build: its procedures, and the results of sampling their media.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::Contents;
use hvo_core::settings::DatasetKind;
use hvo_media::{Cache, MediaFile, MediaKey, SampleResult, sample_all};

use super::spool::{Item, Spool};
use crate::curate::{DatasetSettings, Kept, MediaInfo, MissingMedia, Reason, Rejection, Requirement, curate};

pub struct BuildInputs {
    pub spool: Spool,
    pub cache: Cache,
    outcomes: HashMap<MediaKey, SampleResult>,
}

/// Which contents every step of a dataset has, and which at least one step has.
#[derive(Clone, Copy)]
pub struct Coverage {
    pub every: Contents,
    pub any: Contents,
}

/// What one dataset would hold if all the media that are not sampled yet turn out to be readable.
struct DatasetPlan {
    coverage: Coverage,
    stores_frames: bool,
    keeps_any: bool,
    unsampled: BTreeMap<MediaKey, MediaFile>,
}

impl BuildInputs {
    pub fn new(spool: Spool, cache: Cache) -> Self {
        Self { spool, cache, outcomes: HashMap::new() }
    }

    pub fn curate<'a>(&'a self, item: &'a Item, dataset: &DatasetSettings) -> Result<Kept<'a>, Rejection> {
        let is_marked = item.marked_in.contains(&dataset.filters.leave_out);
        Reason::Marked.unless(!is_marked, || "it is marked to be left out".into())?;
        if let Some((_, original)) = item.copy_of.iter().find(|(file, _)| *file == dataset.filters.leave_out) {
            return Err(Reason::Marked.because(format!("it duplicates {original}, which is marked to be left out")));
        }
        curate(&item.procedure, dataset, self.cache.settings.picture, &|url, part| {
            let digest = item.digest_of(url).ok_or(MissingMedia::Unavailable)?;
            let sampled = self.outcomes.get(&(digest, part)).map(Result::as_ref).transpose();
            Ok(MediaInfo { digest: Some(digest), sampled: sampled.map_err(|cause| MissingMedia::Unreadable(cause))? })
        })
    }

    /// Returns `dataset`'s settings, with the filter on missing text turned off if no step has any text.
    pub fn settings_for(&self, dataset: &DatasetSettings) -> Result<DatasetSettings> {
        let mut takes_any = false;
        for number in 0..self.spool.count() {
            let item = self.spool.get(number)?;
            if dataset.takes(&item.collection) {
                if dataset.finds_text_in(&item.procedure) {
                    return Ok(dataset.clone());
                }
                takes_any = true;
            }
        }
        Ok(if takes_any { dataset.without_text() } else { dataset.clone() })
    }

    /// Samples all media that the datasets can use, and returns what each dataset will hold.
    ///
    /// It takes several rounds, as a bad file changes what is needed: the middle frame replaces a broken image.
    pub fn sample(&mut self, datasets: &[&DatasetSettings], workers: usize) -> Result<Vec<Coverage>> {
        loop {
            let plans = self.plan_datasets(datasets)?;
            let coverages = plans.iter().map(|plan| plan.coverage).collect();
            let wanted: BTreeMap<MediaKey, MediaFile> = plans.into_iter().flat_map(|plan| plan.unsampled).collect();
            if wanted.is_empty() {
                return Ok(coverages);
            }
            self.outcomes.extend(sample_all(wanted, &self.cache, workers)?);
        }
    }

    fn plan_datasets(&self, datasets: &[&DatasetSettings]) -> Result<Vec<DatasetPlan>> {
        let mut plans: Vec<DatasetPlan> = datasets.iter().map(|dataset| DatasetPlan::new(dataset)).collect();
        let progress = Progress::new("planning", self.spool.count());
        for number in 0..self.spool.count() {
            let item = self.spool.get(number)?;
            for (dataset, plan) in
                datasets.iter().zip(&mut plans).filter(|(dataset, _)| dataset.takes(&item.collection))
            {
                if let Ok(kept) = self.curate(&item, dataset) {
                    plan.add(&item, &kept);
                }
            }
            progress.advance(1);
        }
        for (dataset, plan) in datasets.iter().zip(&mut plans).filter(|(_, plan)| !plan.keeps_any) {
            let image = dataset.require != Requirement::Text;
            let frames = dataset.require == Requirement::Video;
            let required = Contents { text: dataset.filters.require_text, image, frames };
            plan.coverage = Coverage { every: required, any: required };
        }
        Ok(plans)
    }
}

impl DatasetPlan {
    fn new(dataset: &DatasetSettings) -> Self {
        // No pairwise model reads frames, and they take many times the space of the images.
        let frames = dataset.kind == DatasetKind::Sequences || dataset.require == Requirement::Video;
        let coverage = Coverage { every: Contents { text: true, image: true, frames }, any: Contents::NOTHING };
        Self { coverage, stores_frames: frames, keeps_any: false, unsampled: BTreeMap::new() }
    }

    fn add(&mut self, item: &Item, kept: &Kept) {
        self.keeps_any = true;
        for step in &kept.steps {
            let clip = step.clip.filter(|_| self.stores_frames);
            let has = Contents { text: step.has_text(), image: step.image.is_some(), frames: clip.is_some() };
            self.coverage = Coverage { every: self.coverage.every.within(has), any: self.coverage.any.and(has) };
            for medium in step.image.into_iter().chain(clip).filter(|medium| medium.info.sampled.is_none()) {
                if let Some(file) = item.files.get(medium.url) {
                    self.unsampled.entry((file.digest, medium.part)).or_insert_with(|| file.clone());
                }
            }
        }
    }
}
