//! The paragraphs that pre-training draws from a corpus, in one pass and in memory that does not grow with it.
//!
//! Those with the lowest seeded hashes are kept, in a file that has no name and so goes with the process.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvo_core::console::{Progress, count, note};
use hvo_core::procedure::{Contents, Procedure, Split, Step};
use hvo_core::random::Rng;
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::{Workspace, names_in};
use hvo_data::curate::{NgramHashes, without_order_hints, word_count};
use hvo_data::dataset::{Dataset, MANIFEST, StepContent};
use serde::{Deserialize, Serialize};

use super::procedures::Procedures;

/// Where a corpus gives no split, one article in this many is set aside for validation.
const VALIDATION_SHARE: usize = 50;
const MAX_VALIDATION: usize = 500;

#[derive(Clone, Copy)]
pub enum CorpusSource<'a> {
    File(&'a Path),
    Dataset(&'a Dataset),
}

/// What became of a corpus's paragraphs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub read: usize,
    pub unreadable: usize,
    /// Without two steps of text, or given to a test split.
    pub unusable: usize,
    /// Those that match a validation or test procedure of a `guarded` dataset.
    pub held_out: usize,
    pub drawn: usize,
    pub guarded: Vec<Digest>,
}

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    bytes: usize,
    steps: usize,
    words: usize,
}

impl Place {
    fn read(&self, spool: &File) -> Result<Procedure> {
        let mut line = vec![0; self.bytes];
        spool.read_exact_at(&mut line, self.offset)?;
        let (title, section, steps): (_, _, Vec<[String; 2]>) = serde_json::from_slice(&line)?;
        let steps = steps.into_iter().map(|[headline, text]| Step { headline, text, ..Step::default() });
        Ok(Procedure { title, section, steps: steps.collect(), ..Procedure::default() })
    }
}

/// The paragraphs with the lowest hashes so far.
struct Lowest {
    limit: usize,
    places: BTreeMap<u64, Place>,
}

impl Lowest {
    fn new(limit: usize) -> Self {
        Self { limit, places: BTreeMap::new() }
    }

    fn has_room_for(&self, hash: u64) -> bool {
        self.places.len() < self.limit || self.places.last_key_value().is_some_and(|(&highest, _)| hash < highest)
    }

    fn insert(&mut self, hash: u64, place: Place) {
        self.places.insert(hash, place);
        if self.places.len() > self.limit {
            self.places.pop_last();
        }
    }
}

/// A draw under way.
struct Drawing {
    seed: u64,
    held_out: NgramHashes,
    is_from_a_dataset: bool,
    spool: File,
    spooled_bytes: u64,
    train: Lowest,
    validation: Lowest,
    tally: Tally,
}

impl Drawing {
    fn offer(&mut self, paragraph: &Procedure) -> Result<()> {
        let Some(steps) = text_of(paragraph) else {
            self.tally.unusable += 1;
            return Ok(());
        };
        let line = serde_json::to_string(&steps)?;
        let article = if paragraph.group.is_empty() { &line } else { &paragraph.group };
        let is_validation = match paragraph.split {
            Some(split) => split == Split::Validation,
            None => Rng::keyed(self.seed, &format!("article/{article}")).below(VALIDATION_SHARE) == 0,
        };
        // A dataset's own validation split is all that may be among the held-out: nothing is learned from it.
        let is_own_validation = is_validation && self.is_from_a_dataset;
        if !is_own_validation && self.held_out.matches(paragraph) {
            self.tally.held_out += 1;
            return Ok(());
        }
        let kept = if is_validation { &mut self.validation } else { &mut self.train };
        let hash = Rng::keyed(self.seed, &line).next_u64();
        if kept.has_room_for(hash) {
            let offset = self.spooled_bytes;
            let line = serde_json::to_string(&(&paragraph.title, &paragraph.section, &steps))?;
            self.spool.write_all_at(line.as_bytes(), offset).context("cannot write to the workspace's cache")?;
            self.spooled_bytes += line.len() as u64;
            let words = steps.iter().flatten().map(|text| word_count(text)).sum();
            kept.insert(hash, Place { offset, bytes: line.len(), steps: steps.len(), words });
        }
        Ok(())
    }

    /// Only the first is shown.
    fn pass_over(&mut self, unreadable: &anyhow::Error) {
        if self.tally.unreadable == 0 {
            note!("Passing over what the corpus has at {unreadable:#}");
        }
        self.tally.unreadable += 1;
    }
}

pub struct Corpus {
    spool: File,
    /// For training and for validation, under their hashes.
    drawn: [Vec<(u64, Place)>; 2],
    pub tally: Tally,
}

impl Corpus {
    /// Keeps at most `limit` paragraphs for training. The same text and seed give the same ones, in any order.
    pub fn draw(source: CorpusSource, workspace: &Workspace, limit: usize, seed: u64) -> Result<Self> {
        let (held_out, guarded) = held_out_by(workspace, source)?;
        create_folder(&workspace.cache)?;
        let mut drawing = Drawing {
            seed,
            held_out,
            is_from_a_dataset: matches!(source, CorpusSource::Dataset(_)),
            spool: tempfile::tempfile_in(&workspace.cache).context("cannot create a temporary file")?,
            spooled_bytes: 0,
            train: Lowest::new(limit),
            validation: Lowest::new(MAX_VALIDATION),
            tally: Tally { guarded, ..Tally::default() },
        };
        let progress = Progress::unbounded("reading the corpus");
        source.read(&mut |paragraph| {
            progress.advance(1);
            drawing.tally.read += 1;
            match paragraph {
                Ok(paragraph) => drawing.offer(&paragraph)?,
                Err(error) => drawing.pass_over(&error),
            }
            Ok(())
        })?;
        let Drawing { spool, train, validation, mut tally, .. } = drawing;
        tally.drawn = train.places.len();
        ensure!(tally.drawn > 0, "the corpus has nothing to train on. {tally} In plain text, a paragraph is one line");
        Ok(Self { spool, drawn: [train, validation].map(|kept| Vec::from_iter(kept.places)), tally })
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of_json(&self.drawn.each_ref().map(|drawn| drawn.iter().map(|(hash, _)| hash).collect::<Vec<_>>()))
    }

    /// Of the paragraphs that are trained on.
    pub fn marks(&self) -> Result<NgramHashes> {
        let mut marks = NgramHashes::default();
        for (_, place) in &self.drawn[0] {
            marks.add_sparsely(&place.read(&self.spool)?);
        }
        Ok(marks)
    }

    /// The steps and the words that are trained on.
    pub fn size(&self) -> (usize, usize) {
        self.drawn[0].iter().fold((0, 0), |(steps, words), (_, place)| (steps + place.steps, words + place.words))
    }

    pub fn split(&self, split: Split) -> impl Procedures {
        Drawn { spool: &self.spool, places: self.drawn.get(split as usize).map_or(&[], Vec::as_slice) }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { read, unreadable, unusable, held_out, drawn, guarded } = self;
        write!(
            out,
            "Drew {drawn} of {}. Left out {held_out} that match a validation or test procedure of {}, {unusable} \
             without two sentences or given to a test split, and {unreadable} unreadable.",
            count(*read, "paragraph"),
            count(guarded.len(), "dataset"),
        )
    }
}

/// Each step's headline and text. `None` if the paragraph cannot be used.
fn text_of(paragraph: &Procedure) -> Option<Vec<[&str; 2]>> {
    let steps = without_order_hints(paragraph).into_iter();
    Some(steps.filter(|texts| *texts != ["", ""]).collect::<Vec<_>>())
        .filter(|steps| steps.len() > 1 && paragraph.split != Some(Split::Test))
}

impl CorpusSource<'_> {
    fn read(self, each: &mut dyn FnMut(Result<Procedure>) -> Result<()>) -> Result<()> {
        match self {
            Self::File(path) => hvo_source::corpus::read(path, each).with_context(|| path.display().to_string()),
            Self::Dataset(dataset) => dataset.entries.iter().try_for_each(|entry| each(Ok(dataset.text_of(entry)?))),
        }
    }
}

/// The validation and test procedures of the workspace's datasets and of the source, and those datasets' fingerprints.
fn held_out_by(workspace: &Workspace, source: CorpusSource) -> Result<(NgramHashes, Vec<Digest>)> {
    let mut held_out = NgramHashes::default();
    let mut guarded = Vec::new();
    let mut guard = |dataset: &Dataset| {
        if !guarded.contains(&dataset.manifest.stats.fingerprint) {
            guarded.push(dataset.manifest.stats.fingerprint);
            for entry in dataset.entries.iter().filter(|entry| entry.record.split != Some(Split::Train)) {
                held_out.add(&dataset.text_of(entry)?);
            }
        }
        anyhow::Ok(())
    };
    for name in names_in(&workspace.datasets, MANIFEST) {
        guard(&Dataset::open(&workspace.datasets.join(name))?)?;
    }
    if let CorpusSource::Dataset(dataset) = source {
        guard(dataset)?;
    }
    Ok((held_out, guarded))
}

struct Drawn<'a> {
    spool: &'a File,
    places: &'a [(u64, Place)],
}

impl Procedures for Drawn<'_> {
    fn count(&self) -> usize {
        self.places.len()
    }

    fn id(&self, procedure: usize) -> String {
        format!("{:016x}", self.places[procedure].0)
    }

    fn title(&self, procedure: usize) -> Result<String> {
        Ok(self.places[procedure].1.read(self.spool)?.full_title())
    }

    fn read(&self, procedure: usize, _: Contents) -> Result<Vec<StepContent>> {
        let content = |Step { headline, text, .. }| StepContent { headline, text, ..StepContent::default() };
        Ok(self.places[procedure].1.read(self.spool)?.steps.into_iter().map(content).collect())
    }
}
