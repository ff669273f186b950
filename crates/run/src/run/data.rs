//! What a run is trained on: a dataset, or for pre-training a sample of a corpus.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::procedure::{Contents, Split};
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{BuildSettings, Dataset, Fold, Location};
use hvo_source::name_of;

use super::corpus::{Corpus, CorpusSource};
use super::definition::TrainedOn;
use super::folder::Origin;
use super::procedures::{DatasetSplit, Procedures};
use super::seen::Seen;
use crate::settings::Settings;

pub struct TrainingData {
    pub trained_on: TrainedOn,
    /// This locates the data from any working directory.
    pub origin: Origin,
    content: DataSource,
}

enum DataSource {
    Dataset(Box<Dataset>),
    Corpus(Corpus),
}

/// How pre-training samples its corpus.
#[derive(Clone, Copy)]
pub struct Draw {
    pub paragraphs: usize,
    pub seed: u64,
}

impl TrainingData {
    /// A corpus file needs a `draw`, because only pre-training can read one.
    pub fn open(
        workspace: &Workspace,
        settings: &Settings,
        origin: &Origin,
        draw: Option<Draw>,
        fold: Option<Fold>,
    ) -> Result<Self> {
        let absolute = |path: &Path| std::path::absolute(path).map(|path| PathBuf::from(&*path.to_string_lossy()));
        let drawn = |source, trained_on: TrainedOn, origin, Draw { paragraphs, seed }| {
            let corpus = Corpus::draw(source, workspace, paragraphs, seed)?;
            let contents = Contents { text: true, ..Contents::NOTHING };
            let recipe = BuildSettings { contents, partial: Contents::NOTHING, ..trained_on.recipe };
            let trained_on = TrainedOn { fingerprint: corpus.fingerprint(), recipe, ..trained_on };
            Ok(Self { trained_on, origin, content: DataSource::Corpus(corpus) })
        };
        match origin {
            Origin::Corpus(file) => {
                let trained_on = TrainedOn::no_dataset(name_of(file), settings);
                let draw = draw.ok_or_else(|| anyhow::anyhow!("only pre-training reads a corpus"))?;
                drawn(CorpusSource::File(file), trained_on, Origin::Corpus(absolute(file)?), draw)
            }
            Origin::Dataset(wanted) => {
                let dataset = Dataset::find(workspace, wanted)?.in_fold(fold)?;
                let name = dataset.manifest.name.clone();
                let recipe = dataset.manifest.recipe.clone();
                let origin = Origin::Dataset(match &dataset.location {
                    Location::Folder(folder) if *folder == workspace.datasets.join(&name) => (&name).into(),
                    Location::Folder(folder) => absolute(folder)?,
                    remote @ Location::Remote(..) => remote.path().into(),
                });
                let trained_on =
                    TrainedOn { name, fingerprint: dataset.manifest.stats.fingerprint, titles: None, recipe, fold };
                match draw {
                    Some(draw) => drawn(CorpusSource::Dataset(&dataset), trained_on, origin, draw),
                    None => Ok(Self { trained_on, origin, content: DataSource::Dataset(dataset.into()) }),
                }
            }
        }
    }

    pub fn corpus(&self) -> Option<&Corpus> {
        if let DataSource::Corpus(corpus) = &self.content { Some(corpus) } else { None }
    }

    pub fn split(&self, split: Split) -> Result<Box<dyn Procedures + '_>> {
        Ok(match &self.content {
            DataSource::Dataset(dataset) => Box::new(DatasetSplit::new(dataset, split, Contents::NOTHING)?),
            DataSource::Corpus(corpus) => Box::new(corpus.split(split)),
        })
    }

    pub fn has_training_steps(&self) -> bool {
        match &self.content {
            DataSource::Dataset(dataset) => {
                dataset.manifest.stats.splits.get(&Split::Train).is_some_and(|train| train.steps > 0)
            }
            DataSource::Corpus(corpus) => corpus.has_training_paragraphs(),
        }
    }

    pub fn dataset(&self) -> Option<&Dataset> {
        if let DataSource::Dataset(dataset) = &self.content { Some(dataset) } else { None }
    }

    pub fn titles(&self) -> Result<Digest> {
        match &self.content {
            DataSource::Dataset(dataset) => Ok(dataset.titles()),
            DataSource::Corpus(corpus) => corpus.titles(),
        }
    }

    /// Whether the run has read titles that this data no longer has.
    pub fn has_other_titles_than(&self, run: &TrainedOn) -> Result<bool> {
        Ok(run.titles.is_some() && run.titles != Some(self.titles()?))
    }

    /// Returns the hashes of what a run on this data learns from.
    pub fn seen(&self) -> Result<Seen> {
        match &self.content {
            DataSource::Dataset(dataset) => Seen::of_dataset(dataset),
            DataSource::Corpus(corpus) => corpus.seen(),
        }
    }
}
