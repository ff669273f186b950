//! The procedures of a build with all that is known of their media, and the rounds of sampling that find that out.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::spool::{Item, Spool};
use crate::console::Progress;
use crate::curate::{DatasetSettings, Kept, Known, Lack, Medium, Rejection, Requirement, curate};
use crate::media::{Cache, Job, MediaFile, Outcome, sample_all};
use crate::procedure::Contents;
use hvo_model::settings::DatasetKind;

pub struct Stock {
    pub spool: Spool,
    pub cache: Cache,
    outcomes: HashMap<Job, Outcome>,
}

/// What one dataset would hold, if the media that are not sampled yet turn out to be good.
struct Prospect {
    contents: Contents,
    stores_frames: bool,
    keeps_any: bool,
    /// What at least one step has, of the media that this kind of dataset stores.
    some_have: Contents,
    pictures: BTreeMap<Job, MediaFile>,
    clips: BTreeMap<Job, MediaFile>,
}

impl Stock {
    pub fn new(spool: Spool, cache: Cache) -> Self {
        Self { spool, cache, outcomes: HashMap::new() }
    }

    pub fn curate<'a>(&'a self, item: &'a Item, dataset: &DatasetSettings) -> Result<Kept<'a>, Rejection> {
        curate(&item.procedure, dataset, self.cache.settings.picture, &|url, part| {
            let digest = item.files.get(url).ok_or(Lack::Unavailable)?.digest;
            let sampled = self.outcomes.get(&(digest, part)).map(Result::as_ref).transpose();
            Ok(Known { digest: Some(digest), sampled: sampled.map_err(|cause| Lack::Unreadable(cause))? })
        })
    }

    /// Samples all that the datasets can use, and returns for each what it will contain, and what it leaves out
    /// because only some of its steps have it.
    ///
    /// It takes rounds, because a bad file changes what is wanted: a broken picture gives way to the clip's middle
    /// frame, and a rejected procedure may have been the only one without an optional medium.
    pub fn sample(&mut self, datasets: &[&DatasetSettings], workers: usize) -> Result<Vec<[Contents; 2]>> {
        loop {
            let prospects = self.survey(datasets)?;
            let contents = prospects
                .iter()
                .map(|prospect| [prospect.contents, prospect.some_have.without(prospect.contents)])
                .collect();
            let wanted = prospects.into_iter().flat_map(|Prospect { contents, pictures, clips, .. }| {
                [(contents.picture, pictures), (contents.frames, clips)]
                    .into_iter()
                    .filter(|(is_stored, _)| *is_stored)
                    .flat_map(|(_, jobs)| jobs)
            });
            let wanted: BTreeMap<Job, MediaFile> = wanted.collect();
            if wanted.is_empty() {
                return Ok(contents);
            }
            self.outcomes.extend(sample_all(wanted, &self.cache, workers)?);
        }
    }

    fn survey(&self, datasets: &[&DatasetSettings]) -> Result<Vec<Prospect>> {
        let mut prospects: Vec<Prospect> = datasets.iter().map(|dataset| Prospect::new(dataset)).collect();
        let progress = Progress::new("planning", self.spool.count());
        for number in 0..self.spool.count() {
            let item = self.spool.get(number)?;
            for (dataset, prospect) in
                datasets.iter().zip(&mut prospects).filter(|(dataset, _)| dataset.takes(&item.collection))
            {
                if let Ok(kept) = self.curate(&item, dataset) {
                    prospect.add(&item, &kept);
                }
            }
            progress.advance(1);
        }
        for (dataset, prospect) in datasets.iter().zip(&mut prospects).filter(|(_, prospect)| !prospect.keeps_any) {
            let picture = dataset.require != Requirement::Text;
            let frames = dataset.require == Requirement::Video;
            prospect.contents = Contents { text: dataset.filters.require_text, picture, frames };
        }
        Ok(prospects)
    }
}

impl Prospect {
    fn new(dataset: &DatasetSettings) -> Self {
        // No model of pairs reads frames, which would take many times the room of the pictures.
        let frames = dataset.kind == DatasetKind::Sequences || dataset.require == Requirement::Video;
        let contents = Contents { text: true, picture: true, frames };
        Self {
            contents,
            some_have: Contents::NOTHING,
            stores_frames: frames,
            keeps_any: false,
            pictures: BTreeMap::new(),
            clips: BTreeMap::new(),
        }
    }

    fn add(&mut self, item: &Item, kept: &Kept) {
        let plan = |is_stored: &mut bool, jobs: &mut BTreeMap<Job, MediaFile>, medium: Option<Medium>| {
            *is_stored &= medium.is_some();
            let unsampled = medium.filter(|medium| *is_stored && medium.known.sampled.is_none());
            if let Some((medium, file)) = unsampled.and_then(|medium| Some((medium, item.files.get(medium.url)?))) {
                jobs.entry((file.digest, medium.part)).or_insert_with(|| file.clone());
            }
        };
        self.keeps_any = true;
        for step in &kept.steps {
            self.contents.text &= step.has_text();
            self.some_have.text |= step.has_text();
            self.some_have.picture |= step.picture.is_some();
            self.some_have.frames |= step.clip.is_some() && self.stores_frames;
            plan(&mut self.contents.picture, &mut self.pictures, step.picture);
            plan(&mut self.contents.frames, &mut self.clips, step.clip);
        }
    }
}
