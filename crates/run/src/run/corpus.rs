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
use hvo_data::curate::duplicates::{Material, MaterialIndex, SourceHashes};
use hvo_data::curate::{NgramHashes, without_order_hints};
use hvo_data::dataset::{Dataset, MANIFEST, StepContent};
use serde::{Deserialize, Serialize};

use super::procedures::Procedures;
use super::seen::Seen;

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
        Ok(serde_json::from_slice(&line)?)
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
struct Sampler<'a> {
    seed: u64,
    held_out_ngrams: &'a NgramHashes,
    held_out: MaterialIndex<'a>,
    is_from_a_dataset: bool,
    spool: File,
    spooled_bytes: u64,
    train: BottomK,
    validation: BottomK,
    tally: CorpusCounts,
}

impl Sampler<'_> {
    fn offer(&mut self, paragraph: &Procedure) -> Result<()> {
        let Some(cleaned) = text_of(paragraph) else {
            self.tally.unusable += 1;
            return Ok(());
        };
        let texts: Vec<_> = cleaned.steps.iter().map(|step| [&step.headline, &step.text]).collect();
        let line = serde_json::to_string(&texts)?;
        let article = if paragraph.group.is_empty() { &line } else { &paragraph.group };
        let is_validation = match paragraph.split {
            Some(split) => split == Split::Validation,
            None => Rng::keyed(self.seed, &format!("article/{article}")).below(VALIDATION_SHARE) == 0,
        };
        // A dataset's own validation split may match the held-out text, because it is never trained on.
        let is_own_validation = is_validation && self.is_from_a_dataset;
        let is_held_out =
            || self.held_out_ngrams.matches(paragraph) || self.held_out.has_duplicate_of(&material_of(&cleaned));
        if !is_own_validation && is_held_out() {
            self.tally.held_out += 1;
            return Ok(());
        }
        let kept = if is_validation { &mut self.validation } else { &mut self.train };
        let hash = Rng::keyed(self.seed, &line).next_u64();
        if kept.has_room_for(hash) {
            let offset = self.spooled_bytes;
            let line = serde_json::to_string(&cleaned)?;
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
        let HeldOut { ngrams, materials, guarded } = HeldOut::of(workspace, source)?;
        create_folder(&workspace.cache)?;
        let mut sampler = Sampler {
            seed,
            held_out_ngrams: &ngrams,
            held_out: MaterialIndex::new(&materials),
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

    /// Returns the hashes of the training paragraphs.
    pub fn seen(&self) -> Result<Seen> {
        let mut ngrams = NgramHashes::default();
        let mut materials = Vec::new();
        for (_, spooled) in &self.drawn[0] {
            let paragraph = spooled.read(&self.spool)?;
            ngrams.add_sparsely(&paragraph);
            materials.push(material_of(&paragraph));
        }
        Ok(Seen::of_corpus(materials, ngrams, self.tally.guarded.clone()))
    }

    /// Hashes the titles and sections, which the fingerprint leaves out.
    pub fn titles(&self) -> Result<Digest> {
        let title = |(_, spooled): &(u64, SpoolEntry)| Ok(spooled.read(&self.spool)?.full_title());
        Ok(Digest::of_json(&self.drawn.iter().flatten().map(title).collect::<Result<Vec<_>>>()?))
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

/// Returns the paragraph's names and the text that a model reads, or `None` if the paragraph cannot be used.
fn text_of(paragraph: &Procedure) -> Option<Procedure> {
    let texts = without_order_hints(paragraph).into_iter().map(|texts| texts.map(String::from));
    let steps = texts.map(|[headline, text]| Step { headline, text, ..Step::default() });
    let steps: Vec<Step> = steps.filter(Step::has_text).collect();
    let Procedure { id, group, title, section, translation_of, .. } = paragraph;
    let [id, group, title, section, translation_of] = [id, group, title, section, translation_of].map(String::clone);
    let is_usable = steps.len() > 1 && paragraph.split != Some(Split::Test);
    is_usable.then(|| Procedure { id, group, title, section, translation_of, steps, ..Procedure::default() })
}

fn material_of(paragraph: &Procedure) -> Material {
    Material::of(paragraph, &SourceHashes::of_title(paragraph))
}

impl CorpusSource<'_> {
    fn read(self, each: &mut dyn FnMut(Result<Procedure>) -> Result<()>) -> Result<()> {
        match self {
            Self::File(path) => hvo_source::corpus::read(path, each).with_context(|| path.display().to_string()),
            Self::Dataset(dataset) => dataset.entries.iter().try_for_each(|entry| each(Ok(dataset.text_of(entry)?))),
        }
    }
}

/// The validation and test procedures of the workspace's datasets and of the source.
#[derive(Default)]
struct HeldOut {
    ngrams: NgramHashes,
    materials: Vec<Material>,
    /// The fingerprints of those datasets.
    guarded: Vec<Digest>,
}

impl HeldOut {
    fn of(workspace: &Workspace, source: CorpusSource) -> Result<Self> {
        let mut held_out = Self::default();
        for name in names_in(&workspace.datasets, MANIFEST) {
            held_out.add(&Dataset::open(&workspace.datasets.join(name))?)?;
        }
        if let CorpusSource::Dataset(dataset) = source {
            held_out.add(dataset)?;
        }
        Ok(held_out)
    }

    fn add(&mut self, dataset: &Dataset) -> Result<()> {
        if self.guarded.contains(&dataset.manifest.stats.fingerprint) {
            return Ok(());
        }
        self.guarded.push(dataset.manifest.stats.fingerprint);
        let entries = dataset.entries.iter().filter(|entry| entry.record.split != Some(Split::Train));
        for read in dataset.materials(entries)? {
            let (procedure, material) = read?;
            self.ngrams.add(&procedure);
            self.materials.push(material);
        }
        Ok(())
    }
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
