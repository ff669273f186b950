//! The procedures of a build with all that is known of their media, and the rounds of sampling that find that out.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::Contents;
use hvo_core::settings::DatasetKind;
use hvo_media::{Cache, Job, MediaFile, Outcome, sample_all};

use super::spool::{Item, Spool};
use crate::curate::{DatasetSettings, Kept, Known, Lack, Reason, Rejection, Requirement, curate};

pub struct Stock {
    pub spool: Spool,
    pub cache: Cache,
    outcomes: HashMap<Job, Outcome>,
}

/// What the steps of a dataset have.
#[derive(Clone, Copy)]
pub struct Holding {
    pub every: Contents,
    /// At least one, of the media that this kind of dataset stores.
    pub any: Contents,
}

/// What one dataset would hold, if the media that are not sampled yet turn out to be good.
struct Prospect {
    holding: Holding,
    stores_frames: bool,
    keeps_any: bool,
    unsampled: BTreeMap<Job, MediaFile>,
}

impl Stock {
    pub fn new(spool: Spool, cache: Cache) -> Self {
        Self { spool, cache, outcomes: HashMap::new() }
    }

    pub fn curate<'a>(&'a self, item: &'a Item, dataset: &DatasetSettings) -> Result<Kept<'a>, Rejection> {
        let is_marked = item.marked_in.contains(&dataset.filters.leave_out);
        Reason::Marked.unless(!is_marked, || "it is marked to be left out".into())?;
        curate(&item.procedure, dataset, self.cache.settings.picture, &|url, part| {
            let digest = item.files.get(url).ok_or(Lack::Unavailable)?.digest;
            let sampled = self.outcomes.get(&(digest, part)).map(Result::as_ref).transpose();
            Ok(Known { digest: Some(digest), sampled: sampled.map_err(|cause| Lack::Unreadable(cause))? })
        })
    }

    /// The paper's filter for steps without text applies only where some step has text.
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

    /// Samples all that the datasets can use, and returns what each will hold.
    ///
    /// It takes rounds, because a bad file changes what is wanted: a broken picture gives way to the clip's middle frame.
    pub fn sample(&mut self, datasets: &[&DatasetSettings], workers: usize) -> Result<Vec<Holding>> {
        loop {
            let prospects = self.survey(datasets)?;
            let holdings = prospects.iter().map(|prospect| prospect.holding).collect();
            let wanted: BTreeMap<Job, MediaFile> =
                prospects.into_iter().flat_map(|prospect| prospect.unsampled).collect();
            if wanted.is_empty() {
                return Ok(holdings);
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
            let required = Contents { text: dataset.filters.require_text, picture, frames };
            prospect.holding = Holding { every: required, any: required };
        }
        Ok(prospects)
    }
}

impl Prospect {
    fn new(dataset: &DatasetSettings) -> Self {
        // No model of pairs reads frames, which would take many times the room of the pictures.
        let frames = dataset.kind == DatasetKind::Sequences || dataset.require == Requirement::Video;
        let holding = Holding { every: Contents { text: true, picture: true, frames }, any: Contents::NOTHING };
        Self { holding, stores_frames: frames, keeps_any: false, unsampled: BTreeMap::new() }
    }

    fn add(&mut self, item: &Item, kept: &Kept) {
        self.keeps_any = true;
        for step in &kept.steps {
            let clip = step.clip.filter(|_| self.stores_frames);
            let has = Contents { text: step.has_text(), picture: step.picture.is_some(), frames: clip.is_some() };
            self.holding = Holding { every: self.holding.every.within(has), any: self.holding.any.and(has) };
            for medium in step.picture.into_iter().chain(clip).filter(|medium| medium.known.sampled.is_none()) {
                if let Some(file) = item.files.get(medium.url) {
                    self.unsampled.entry((file.digest, medium.part)).or_insert_with(|| file.clone());
                }
            }
        }
    }
}
