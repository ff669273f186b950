//! Writes a dataset into a new folder. The same samples in the same order give the same bytes. Nothing is
//! synced until the dataset is published, since a temporary one need not be.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::procedure::{Procedure, Split};
use hvo_core::random::Rng;
use hvo_core::settings::DatasetKind;
use hvo_core::workspace::digest::{Digest, Hashing};
use hvo_core::workspace::files::create_folder;

use super::manifest::{
    BuildSettings, CARD, CROISSANT, FORMAT, FileEntry, INDEX, IndexEntry, LINKS, MANIFEST, Manifest, PAIRS, REJECTED,
    RejectedEntry, STEPS, Shard,
};
use super::pairs::Labeller;
use super::shard::{self, StepContent};
use super::stats::{SplitStats, Stats, StatsAccumulator};
use super::{Link, LinkedMedium, card, croissant};
use crate::curate::duplicates::SourceHashes;
use crate::curate::{DroppedStep, Reason};

pub struct OutputProcedure {
    /// The hash of everything about it that enters the fingerprint, except its split. Sample keys derive from it.
    pub identity: Digest,
    pub collection: String,
    pub record: Procedure,
    pub family: Option<String>,
    pub hashes: Option<SourceHashes>,
    pub steps: Vec<StepContent>,
    pub picture_licences: Vec<String>,
    pub media: Vec<LinkedMedium>,
    pub dropped: Vec<DroppedStep>,
}

impl OutputProcedure {
    /// Estimates the bytes that a step takes in a shard, from the lengths of its text and its other members.
    pub fn step_tar_size(text: usize, members: impl Iterator<Item = usize>) -> u64 {
        const JSON_OVERHEAD: usize = 256;
        members.chain([text + JSON_OVERHEAD]).map(|size| shard::tar_size(size as u64)).sum()
    }
}

/// A line of steps.jsonl, for tools that read tables.
#[derive(serde::Serialize)]
struct StepLine<'a> {
    key: &'a str,
    procedure: &'a str,
    split: Split,
    position: usize,
    headline: &'a str,
    text: &'a str,
}

type Output = Hashing<BufWriter<File>>;

fn create(path: &Path) -> Result<Output> {
    Ok(Hashing::new(BufWriter::with_capacity(1 << 18, File::create(path)?)))
}

fn close(output: Output, path: &str) -> Result<FileEntry> {
    let bytes = output.bytes();
    let (buffered, sha256) = output.finish();
    buffered.into_inner().map_err(|failure| failure.into_error())?;
    Ok(FileEntry { path: path.to_owned(), bytes, sha256 })
}

fn write_line(output: &mut Output, value: &impl serde::Serialize) -> Result<()> {
    Ok(output.write_all(&[serde_json::to_vec(value)?, vec![b'\n']].concat())?)
}

pub struct Writer {
    folder: PathBuf,
    recipe: BuildSettings,
    index: Output,
    links: Output,
    steps: Output,
    rejected: Output,
    pairs: Option<Output>,
    fingerprint: Hashing<std::io::Sink>,
    shards: Vec<Shard>,
    splits: BTreeMap<Split, SplitStats>,
    rejections: BTreeMap<Reason, usize>,
    dropped_steps: BTreeMap<Reason, usize>,
    collections: BTreeMap<String, usize>,
    licences: BTreeMap<String, usize>,
    picture_licences: BTreeMap<String, usize>,
}

impl Writer {
    pub fn create(folder: &Path, recipe: BuildSettings) -> Result<Self> {
        create_folder(&folder.join("data"))?;
        let mut pairs = (recipe.dataset.kind == DatasetKind::Pairs).then(|| create(&folder.join(PAIRS))).transpose()?;
        pairs.iter_mut().try_for_each(|table| writeln!(table, "split,first,second,label"))?;
        let mut fingerprint = Hashing::new(std::io::sink());
        serde_json::to_writer(&mut fingerprint, &recipe.fingerprinted_settings())?;
        Ok(Self {
            folder: folder.to_owned(),
            recipe,
            index: create(&folder.join(INDEX))?,
            links: create(&folder.join(LINKS))?,
            steps: create(&folder.join(STEPS))?,
            rejected: create(&folder.join(REJECTED))?,
            pairs,
            fingerprint,
            shards: Vec::new(),
            splits: BTreeMap::new(),
            rejections: BTreeMap::new(),
            dropped_steps: BTreeMap::new(),
            collections: BTreeMap::new(),
            licences: BTreeMap::new(),
            picture_licences: BTreeMap::new(),
        })
    }

    pub fn reject(&mut self, entry: &RejectedEntry) -> Result<()> {
        *self.rejections.entry(entry.rejection.reason).or_default() += 1;
        write_line(&mut self.rejected, entry)
    }

    /// Writes one split in shards of about equal size. `tar_sizes` estimates the bytes of each procedure. An empty
    /// split gets no shard, since loaders refuse an empty tar.
    pub fn write_split(
        &mut self,
        split: Split,
        tar_sizes: &[u64],
        mut samples: impl Iterator<Item = Result<OutputProcedure>>,
    ) -> Result<()> {
        let mut counter = StatsAccumulator::default();
        let mut labeller = Labeller::default();
        let lengths = shard_lengths(tar_sizes, (self.recipe.dataset.shard_megabytes * f64::from(1 << 20)) as u64);
        for (number, &procedures) in lengths.iter().enumerate() {
            let path = format!("data/{split}-{number:05}-of-{:05}.tar", lengths.len());
            let mut tar = tar::Builder::new(create(&self.folder.join(&path))?);
            let mut steps = 0;
            for sample in samples.by_ref().take(procedures) {
                let sample = sample?;
                steps += sample.steps.len();
                counter.add(&sample, &self.recipe);
                self.add(&mut tar, &mut labeller, split, sample)?;
            }
            self.shards.push(Shard { file: close(tar.into_inner()?, &path)?, split, procedures, steps });
        }
        self.splits.insert(split, counter.finish(&self.recipe));
        Ok(())
    }

    fn add(
        &mut self,
        tar: &mut tar::Builder<Output>,
        labeller: &mut Labeller,
        split: Split,
        sample: OutputProcedure,
    ) -> Result<()> {
        let OutputProcedure { identity, collection, record, family, hashes, steps, picture_licences, media, dropped } =
            sample;
        // Keys are hashes and samples are sorted by key, so that neither reveals a step's position.
        let mut keys: Vec<(String, usize)> =
            (0..steps.len()).map(|at| (Digest::of_json(&(identity, at)).key(), at)).collect();
        keys.sort();
        let mut samples = BTreeMap::new();
        for (key, position) in keys {
            let procedure = &record.id;
            let StepContent { headline, text, .. } = &steps[position];
            write_line(&mut self.steps, &StepLine { key: &key, procedure, split, position, headline, text })?;
            samples.insert(position, shard::append(tar, &self.recipe, key, &record, &steps, position)?);
        }
        if let Some(table) = &mut self.pairs {
            for pair in labeller.pairs(steps.len(), self.recipe.dataset.pairs, &mut Rng::new(identity.prefix())) {
                writeln!(table, "{split},{},{},{}", samples[&pair.first].key, samples[&pair.second].key, pair.label)?;
            }
        }
        write!(self.fingerprint, "\n{split} {identity}")?;
        dropped.iter().for_each(|step| *self.dropped_steps.entry(step.rejection.reason).or_default() += 1);
        *self.collections.entry(collection.clone()).or_default() += 1;
        *self.licences.entry(record.licence.clone()).or_default() += 1;
        picture_licences.into_iter().for_each(|licence| *self.picture_licences.entry(licence).or_default() += 1);
        let texts: Vec<_> = steps.iter().map(|step| [&*step.headline, &*step.text]).collect();
        let [id, group, url] = [&record.id, &record.group, &record.url].map(String::clone);
        let text_sha256 = Link::hash_text(&texts, &record.alternatives, &record.before);
        write_line(
            &mut self.links,
            &Link { id, group, split, url, text_sha256, media, before: record.before.clone() },
        )?;
        let record = Procedure { split: Some(split), ..record };
        write_line(
            &mut self.index,
            &IndexEntry {
                record,
                collection: Some(collection),
                family,
                hashes,
                shard: self.shards.len(),
                samples: samples.into_values().collect(),
                dropped,
            },
        )
    }

    pub fn finish(self, name: &str, kept_leaks: usize) -> Result<Manifest> {
        let mut files = vec![
            close(self.index, INDEX)?,
            close(self.links, LINKS)?,
            close(self.steps, STEPS)?,
            close(self.rejected, REJECTED)?,
        ];
        files.extend(self.pairs.map(|table| close(table, PAIRS)).transpose()?);
        let kind = self.recipe.dataset.kind;
        let BuildSettings { contents, partial, .. } = self.recipe;
        let fingerprint = self.fingerprint.finish().1;
        let mut manifest = Manifest {
            format: FORMAT,
            name: name.to_owned(),
            recipe: self.recipe,
            stats: Stats {
                kind,
                fingerprint,
                contents,
                partial,
                splits: self.splits,
                rejected: self.rejections,
                dropped_steps: self.dropped_steps,
                kept_leaks,
            },
            collections: self.collections,
            licences: self.licences,
            picture_licences: self.picture_licences,
            shards: self.shards,
            files,
        };
        for (name, text) in [(CARD, card::of_shards(&manifest)?), (CROISSANT, croissant::of_shards(&manifest)?)] {
            let mut file = create(&self.folder.join(name))?;
            file.write_all(text.as_bytes())?;
            manifest.files.push(close(file, name)?);
        }
        fs::write(self.folder.join(MANIFEST), serde_json::to_string_pretty(&manifest)? + "\n")?;
        Ok(manifest)
    }
}

/// Returns how many procedures go into each shard, for the fewest equal shards of about `limit` bytes or less.
fn shard_lengths(tar_sizes: &[u64], limit: u64) -> Vec<usize> {
    let total: u64 = tar_sizes.iter().sum();
    let shards = u128::from(total.div_ceil(limit.max(1)));
    // A sample goes to the shard in which its middle falls.
    let shard_of = |before: &mut u64, &size: &u64| {
        let middle = std::mem::replace(before, *before + size) + size / 2;
        Some(u128::from(middle) * shards / u128::from(total.max(1)))
    };
    let numbers: Vec<u128> = tar_sizes.iter().scan(0, shard_of).collect();
    numbers.chunk_by(|a, b| a == b).map(<[u128]>::len).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_balanced_and_never_empty() {
        assert_eq!(shard_lengths(&[10; 21], 100), [7, 7, 7]);
        assert_eq!(shard_lengths(&[1_000, 10, 10], 100), [1, 2]);
        assert!(shard_lengths(&[], 100).is_empty());
    }
}
