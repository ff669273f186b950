//! Selects the procedures that one dataset keeps, and writes them to shards.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hvo_core::console::Progress;
use hvo_core::ordering::Shuffle;
use hvo_core::procedure::{Contents, Procedure, Split};
use hvo_core::workspace::digest::Digest;
use hvo_media::{Images, MediaKey, MediaPart};
use itertools::Itertools;

use super::inputs::BuildInputs;
use super::shrinkage::DatasetSize;
use super::spool::Item;
use crate::curate::duplicates::SourceHashes;
use crate::curate::split::Placement;
use crate::curate::{Kept, KeptStep, Medium, Reason, Rejection};
use crate::dataset::{
    BuildSettings, Link, LinkedMedium, Manifest, OutputProcedure, RejectedEntry, Role, StepContent, Writer,
};
use crate::shortcuts::order_by_edges;

pub struct Selection {
    pub name: String,
    pub recipe: BuildSettings,
    /// When a release is rebuilt, this holds its procedures by id, and all others are skipped.
    pub listed: Option<HashMap<String, Link>>,
    /// The key is the identity hash. Shards are sorted by it, so their order depends only on content.
    chosen: HashMap<Digest, Chosen>,
    rejected: Vec<RejectedEntry>,
}

/// What the split has decided about a procedure.
pub struct Placed {
    pub placement: Placement,
    /// The family's name, if the procedure's group is tied to another group.
    pub family: Option<String>,
    pub hashes: Option<SourceHashes>,
}

struct Chosen {
    /// The item's index in the spool.
    item: usize,
    tar_size: u64,
    steps: usize,
    /// The number of steps that were dropped because a media file is missing or unreadable.
    bad_files: usize,
}

impl Selection {
    pub fn new(name: &str, recipe: BuildSettings) -> Self {
        Self { name: name.to_owned(), recipe, listed: None, chosen: HashMap::new(), rejected: Vec::new() }
    }

    /// Keeps or rejects the spool's item `number`, and returns what is kept of it.
    pub fn consider<'a>(&mut self, inputs: &'a BuildInputs, number: usize, item: &'a Item) -> Result<Option<Kept<'a>>> {
        let is_listed = self.listed.as_ref().is_none_or(|listed| listed.contains_key(&item.procedure.id));
        if !(is_listed && self.recipe.dataset.takes(&item.collection)) {
            return Ok(None);
        }
        let mut curated = self.curate(inputs, item);
        if let Ok(kept) = &curated
            && self.recipe.dataset.filters.reject_solved_by_edges
            && self.is_solved_by_edges(inputs, &item.procedure, kept)?
        {
            curated = Err(Reason::SolvedByEdges.because("matching the edges of its clips gives its order"));
        }
        let kept = curated.and_then(|kept| {
            let identity = self.identity(&item.procedure, &kept);
            Reason::Duplicate
                .unless(!self.chosen.contains_key(&identity), || "another collection has it too".into())?;
            let tar_size = kept.steps.iter().map(|step| self.tar_size(step)).sum();
            let bad_files =
                kept.dropped.iter().filter(|step| Reason::BAD_FILES.contains(&step.rejection.reason)).count();
            self.chosen.insert(identity, Chosen { item: number, tar_size, steps: kept.steps.len(), bad_files });
            Ok(kept)
        });
        let collection = &item.collection;
        let id = &item.procedure.id;
        let reject =
            |rejection| self.rejected.push(RejectedEntry { collection: collection.clone(), id: id.clone(), rejection });
        Ok(kept.map_err(reject).ok())
    }

    /// The steps are shown as they will be for scoring, so that the shortcut solves none of those that are kept.
    fn is_solved_by_edges(&self, inputs: &BuildInputs, procedure: &Procedure, kept: &Kept) -> Result<bool> {
        let steps: Vec<_> = kept.steps.iter().map(|step| self.content_of(inputs, step)).try_collect()?;
        let record =
            Procedure { alternatives: kept.alternatives.clone(), before: kept.before.clone(), ..Procedure::default() };
        let shuffle = Shuffle::for_scoring(&procedure.id, steps.len());
        let truth = shuffle.truth(Some(record.truth(steps.len())));
        let found = order_by_edges(shuffle.apply(steps))?;
        Ok(!found.is_guess && truth.allows(&found.order))
    }

    /// Applies the filters. Web pages state no dependencies, so a rebuilt release supplies its own.
    fn curate<'a>(&self, inputs: &'a BuildInputs, item: &'a Item) -> Result<Kept<'a>, Rejection> {
        let mut kept = inputs.curate(item, &self.recipe.dataset)?;
        if let Some(link) = self.listed.as_ref().and_then(|listed| listed.get(&item.procedure.id)) {
            let texts = kept.steps.iter().map(|step| self.text_of(step)).collect_vec();
            kept.before = kept.before.or_else(|| link.before_for(&texts, &kept.alternatives));
        }
        Ok(kept)
    }

    /// Returns the step's image and clip, each if the dataset stores that kind of media.
    pub fn stored<'a>(&self, step: &KeptStep<'a>) -> [Option<Medium<'a>>; 2] {
        let Contents { image, frames, .. } = self.recipe.stored();
        [step.image.filter(|_| image), step.clip.filter(|_| frames)]
    }

    fn text_of<'a>(&self, step: &'a KeptStep) -> [&'a str; 2] {
        if self.recipe.stored().text { [&step.headline, &step.text] } else { [""; 2] }
    }

    /// Hashes sources and spans, never decoded pixels, which differ between versions of FFmpeg.
    fn identity(&self, procedure: &Procedure, kept: &Kept) -> Digest {
        let source = |medium: Option<Medium>| medium.map(|medium| (medium.info.digest, medium.part));
        let steps: Vec<_> = kept.steps.iter().map(|step| (self.text_of(step), self.stored(step).map(source))).collect();
        Digest::of_json(&(&procedure.id, steps, &kept.alternatives)).and_any(&kept.before)
    }

    fn tar_size(&self, step: &KeptStep) -> u64 {
        let [image, clip] = self.stored(step).map(|medium| medium?.info.sampled);
        let frames = clip
            .into_iter()
            .flat_map(|clip| clip.frame_bytes.iter().copied().chain(Some(clip.mp4_bytes).filter(|&bytes| bytes > 0)));
        OutputProcedure::step_tar_size(
            self.text_of(step).map(str::len).iter().sum(),
            frames.chain(image.map(|image| image.picture_bytes)),
        )
    }

    /// Returns the size of the dataset before leaks are removed.
    pub fn size(&self) -> DatasetSize {
        let is_for_a_file = |entry: &&RejectedEntry| Reason::BAD_FILES.contains(&entry.rejection.reason);
        let dropped: usize = self.chosen.values().map(|chosen| chosen.bad_files).sum();
        DatasetSize {
            procedures: self.chosen.len(),
            steps: self.chosen.values().map(|chosen| chosen.steps).sum(),
            bad_files: dropped + self.rejected.iter().filter(is_for_a_file).count(),
            marked: self.rejected.iter().filter(|entry| entry.rejection.reason == Reason::Marked).count(),
        }
    }

    /// About how many bytes the shards will take.
    pub fn bytes(&self) -> u64 {
        self.chosen.values().map(|chosen| chosen.tar_size).sum()
    }

    /// The keys of `placed` are indices in the spool.
    pub fn write(&self, inputs: &BuildInputs, folder: &Path, placed: &HashMap<usize, Placed>) -> Result<Manifest> {
        let keeps_leaks = self.recipe.split.keep_leaks;
        let split_of = |item: usize| placed[&item].placement.split(keeps_leaks);
        let write = || {
            let mut writer = Writer::create(folder, self.recipe.clone())?;
            self.rejected.iter().try_for_each(|entry| writer.reject(entry))?;
            let mut kept_leaks = 0;
            for item in self.chosen.values().map(|chosen| chosen.item).sorted() {
                match placed[&item].placement {
                    Placement::In(_) => {}
                    Placement::Leaks(_) if keeps_leaks => kept_leaks += 1,
                    Placement::Leaks(into) => {
                        let Item { collection, procedure, .. } = inputs.spool.get(item)?;
                        let rejection = Reason::Leak.because(format!("it is tied to a procedure of the {into} split"));
                        writer.reject(&RejectedEntry { collection, id: procedure.id, rejection })?;
                    }
                }
            }
            let progress = Progress::new(&format!("writing {}", self.name), self.chosen.len());
            for split in Split::ALL {
                let mut members: Vec<_> =
                    self.chosen.iter().filter(|(_, chosen)| split_of(chosen.item) == Some(split)).collect();
                members.sort_by_key(|(identity, _)| **identity);
                let tar_sizes: Vec<u64> = members.iter().map(|(_, chosen)| chosen.tar_size).collect();
                let samples = members
                    .iter()
                    .map(|(identity, chosen)| self.load(inputs, **identity, chosen.item, &placed[&chosen.item]));
                writer.write_split(split, &tar_sizes, samples.inspect(|_| progress.advance(1)))?;
            }
            writer.finish(&self.name, kept_leaks)
        };
        write().with_context(|| format!("cannot write the dataset {}", self.name))
    }

    fn content_of(&self, inputs: &BuildInputs, step: &KeptStep) -> Result<StepContent> {
        let job = |medium: Option<Medium>| medium.and_then(|medium| Some((medium.info.digest?, medium.part)));
        let images = |job: Option<MediaKey>| {
            job.map_or(Ok(Images::default()), |(digest, part)| inputs.cache.images(digest, part))
        };
        let [image, clip] = self.stored(step);
        let [headline, text] = self.text_of(step);
        let mut of_clip = images(job(clip))?;
        if job(image) != job(clip) {
            of_clip.image = images(job(image))?.image;
        }
        let seconds = clip.and_then(|clip| clip.info.sampled).map_or(0.0, |sampled| sampled.seconds);
        Ok(StepContent { headline: headline.to_owned(), text: text.to_owned(), seconds, images: of_clip })
    }

    fn load(&self, inputs: &BuildInputs, id: Digest, at: usize, placed: &Placed) -> Result<OutputProcedure> {
        let item = inputs.spool.get(at)?;
        let kept = self.curate(inputs, &item).map_err(|rejection| anyhow!(rejection.detail))?;
        let steps = kept.steps.iter().map(|step| self.content_of(inputs, step)).collect::<Result<_>>()?;
        let with_own_image =
            kept.steps.iter().filter(|step| self.stored(step)[0].is_some_and(|image| image.part == MediaPart::Picture));
        let picture_licences =
            with_own_image.map(|step| item.procedure.steps[step.position].image_licence.clone()).collect();
        let linked = |(step, kept): (usize, &KeptStep)| {
            let link = |(medium, role): (Option<Medium>, _)| {
                let Medium { url, part, info } = medium?;
                Some(LinkedMedium { step, role, url: LinkedMedium::public(url), sha256: info.digest?, part })
            };
            self.stored(kept).into_iter().zip([Role::Picture, Role::Clip]).filter_map(link).collect::<Vec<_>>()
        };
        let media = kept.steps.iter().enumerate().flat_map(linked).collect();
        let Kept { alternatives, before, dropped, .. } = kept;
        let record = Procedure { steps: Vec::new(), alternatives, before, graphed_by: None, ..item.procedure.clone() };
        let collection = item.collection.clone();
        let family = placed.family.clone();
        let hashes = placed.hashes.clone();
        Ok(OutputProcedure {
            identity: id,
            collection,
            record,
            family,
            hashes,
            steps,
            picture_licences,
            media,
            dropped,
        })
    }
}
