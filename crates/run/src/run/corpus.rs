//! Samples paragraphs from a corpus for pre-training, in one pass and in bounded memory.
//!
//! The paragraphs with the lowest seeded hashes are kept, in an unnamed file that vanishes with the process.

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
use hvo_data::curate::{NgramHashes, without_order_hints};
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
pub struct CorpusCounts {
    pub read: usize,
    pub unreadable: usize,
    /// These have fewer than two steps of text, or belong to a test split.
    pub unusable: usize,
    /// These match a validation or test procedure of a `guarded` dataset.
    pub held_out: usize,
    pub drawn: usize,
    pub guarded: Vec<Digest>,
}

#[derive(Clone, Copy)]
struct SpoolEntry {
    offset: u64,
    bytes: usize,
}

impl SpoolEntry {
    fn read(&self, spool: &File) -> Result<Procedure> {
        let mut line = vec![0; self.bytes];
        spool.read_exact_at(&mut line, self.offset)?;
        let (title, section, steps): (_, _, Vec<[String; 2]>) = serde_json::from_slice(&line)?;
        let steps = steps.into_iter().map(|[headline, text]| Step { headline, text, ..Step::default() });
        Ok(Procedure { title, section, steps: steps.collect(), ..Procedure::default() })
    }
}

/// The paragraphs with the lowest hashes so far.
struct BottomK {
    limit: usize,
    entries: BTreeMap<u64, SpoolEntry>,
}

impl BottomK {
    fn new(limit: usize) -> Self {
        Self { limit, entries: BTreeMap::new() }
    }

    fn has_room_for(&self, hash: u64) -> bool {
        self.entries.len() < self.limit || self.entries.last_key_value().is_some_and(|(&highest, _)| hash < highest)
    }

    fn insert(&mut self, hash: u64, spooled: SpoolEntry) {
        self.entries.insert(hash, spooled);
        if self.entries.len() > self.limit {
            self.entries.pop_last();
        }
    }
}

/// The state of one pass over the corpus.
struct Sampler {
    seed: u64,
    held_out: NgramHashes,
    is_from_a_dataset: bool,
    spool: File,
    spooled_bytes: u64,
    train: BottomK,
    validation: BottomK,
    tally: CorpusCounts,
}

impl Sampler {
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
        // A dataset's own validation split may match the held-out text, because it is never trained on.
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
            kept.insert(hash, SpoolEntry { offset, bytes: line.len() });
        }
        Ok(())
    }

    /// Counts an unreadable paragraph, and reports only the first.
    fn skip(&mut self, unreadable: &anyhow::Error) {
        if self.tally.unreadable == 0 {
            note!("Passing over what the corpus has at {unreadable:#}");
        }
        self.tally.unreadable += 1;
    }
}

pub struct Corpus {
    spool: File,
    /// The training and the validation paragraphs each come with their hashes.
    drawn: [Vec<(u64, SpoolEntry)>; 2],
    pub tally: CorpusCounts,
}

impl Corpus {
    /// Keeps at most `limit` paragraphs for training. The same text and seed give the same ones, in any order.
    pub fn draw(source: CorpusSource, workspace: &Workspace, limit: usize, seed: u64) -> Result<Self> {
        let (held_out, guarded) = held_out_by(workspace, source)?;
        create_folder(&workspace.cache)?;
        let mut sampler = Sampler {
            seed,
            held_out,
            is_from_a_dataset: matches!(source, CorpusSource::Dataset(_)),
            spool: tempfile::tempfile_in(&workspace.cache).context("cannot create a temporary file")?,
            spooled_bytes: 0,
            train: BottomK::new(limit),
            validation: BottomK::new(MAX_VALIDATION),
            tally: CorpusCounts { guarded, ..CorpusCounts::default() },
        };
        let progress = Progress::unbounded("reading the corpus");
        source.read(&mut |paragraph| {
            progress.advance(1);
            sampler.tally.read += 1;
            match paragraph {
                Ok(paragraph) => sampler.offer(&paragraph)?,
                Err(error) => sampler.skip(&error),
            }
            Ok(())
        })?;
        let Sampler { spool, train, validation, mut tally, .. } = sampler;
        tally.drawn = train.entries.len();
        ensure!(tally.drawn > 0, "the corpus has nothing to train on. {tally} In plain text, a paragraph is one line");
        Ok(Self { spool, drawn: [train, validation].map(|kept| Vec::from_iter(kept.entries)), tally })
    }

    pub fn fingerprint(&self) -> Digest {
        Digest::of_json(&self.drawn.each_ref().map(|drawn| drawn.iter().map(|(hash, _)| hash).collect::<Vec<_>>()))
    }

    /// Returns the fingerprints of the training paragraphs.
    pub fn marks(&self) -> Result<NgramHashes> {
        let mut marks = NgramHashes::default();
        for (_, spooled) in &self.drawn[0] {
            marks.add_sparsely(&spooled.read(&self.spool)?);
        }
        Ok(marks)
    }

    pub fn has_training_paragraphs(&self) -> bool {
        !self.drawn[0].is_empty()
    }

    pub fn split(&self, split: Split) -> impl Procedures {
        Drawn { spool: &self.spool, entries: self.drawn.get(split as usize).map_or(&[], Vec::as_slice) }
    }
}

impl std::fmt::Display for CorpusCounts {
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

/// Returns each step's headline and text, or `None` if the paragraph cannot be used.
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
    entries: &'a [(u64, SpoolEntry)],
}

impl Procedures for Drawn<'_> {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn id(&self, procedure: usize) -> String {
        format!("{:016x}", self.entries[procedure].0)
    }

    fn title(&self, procedure: usize) -> Result<String> {
        Ok(self.entries[procedure].1.read(self.spool)?.full_title())
    }

    fn read(&self, procedure: usize, _: Contents) -> Result<Vec<StepContent>> {
        let content = |Step { headline, text, .. }| StepContent { headline, text, ..StepContent::default() };
        Ok(self.entries[procedure].1.read(self.spool)?.steps.into_iter().map(content).collect())
    }
}
