//! One step of a pipeline.

use std::path::PathBuf;

use anyhow::Result;
use hvo_core::settings::{Precision, Readout};
use hvo_data::build::SampledShare;

use super::Project;
use super::outlook::{Missing, Outlook};

/// What one stage makes, and others read.
#[derive(Clone, Debug, PartialEq)]
pub enum Product {
    Store,
    Datasets,
    /// No stage makes them, since training fills the cache as it needs. A cluster makes them ahead.
    Features(FeatureUse),
    /// Each of these three has the name of its run or its table.
    Run(String),
    Scores(String),
    Table(String),
    Report,
}

/// What a run takes from the cache of features.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureUse {
    pub dataset: String,
    pub encoder: String,
    pub readout: Readout,
    pub reads_frames: bool,
    pub precision: Precision,
}

pub trait Stage {
    /// As `hvo run` lists it.
    fn name(&self) -> String;
    fn output(&self) -> Product;
    fn inputs(&self) -> Vec<Product>;

    /// False if the pipeline, as far as it can be seen, has nothing for it to do. It is then not listed.
    fn is_needed(&self, _project: &Project, _outlook: &Outlook) -> Result<bool> {
        Ok(true)
    }

    /// Whether its output still follows from its inputs. It is asked only when none of them is due.
    fn is_current(&self, project: &Project, outlook: &Outlook) -> Result<bool>;

    fn run(&self, project: &mut Project) -> Result<()>;

    /// In a dry run, for a stage that is due: adds what it would give and take.
    fn foresee(&self, _project: &Project, _outlook: &mut Outlook) -> Result<()> {
        Ok(())
    }

    /// What the user must bring. It is asked before any stage runs.
    fn missing_files(&self, _project: &Project) -> Vec<Missing> {
        Vec::new()
    }

    /// What its dataset lacks. It is asked after the build, and before any training.
    fn missing_data(&self, _project: &Project, _outlook: &Outlook) -> Option<Missing> {
        None
    }

    /// A text that it leaves for the user to read, beside a JSON file of the same name.
    fn text_file(&self, _project: &Project) -> Option<PathBuf> {
        None
    }

    /// Gets ahead what it would download, for a machine that is offline.
    fn download(&self) -> Result<()> {
        Ok(())
    }

    /// Makes ahead those of its [`Product::Features`] that are of these media.
    fn extract_features(&self, _project: &Project, _media: &SampledShare) -> Result<()> {
        Ok(())
    }
}
