//! The trait that each stage of a pipeline implements.

use std::path::PathBuf;

use anyhow::Result;
use hvo_core::settings::{Precision, VisualInput};
use hvo_data::build::SampledShare;

use super::Project;
use super::dry_run::{DryRunPlan, Missing};

/// A stage's output, which other stages may read.
#[derive(Clone, Debug, PartialEq)]
pub enum Artifact {
    Store,
    Datasets,
    /// No stage outputs these, since training fills the feature cache on demand. On a cluster, a job computes them
    /// first.
    Features(FeatureSpec),
    /// These three hold the name of their run or table.
    Run(String),
    Scores(String),
    Table(String),
    Report,
}

/// Identifies the cached features that a run reads.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureSpec {
    pub dataset: String,
    pub encoder: String,
    pub input: VisualInput<'static>,
    pub precision: Precision,
}

pub trait Stage {
    /// The name under which `hvo run` lists the stage.
    fn name(&self) -> String;
    fn output(&self) -> Artifact;
    fn inputs(&self) -> Vec<Artifact>;

    /// Returns false if the stage has nothing to do in this pipeline. It is then not listed.
    fn is_needed(&self, _project: &Project, _plan: &DryRunPlan) -> Result<bool> {
        Ok(true)
    }

    /// Whether the output is up to date. This is called only when no input is due.
    fn is_current(&self, project: &Project, plan: &DryRunPlan) -> Result<bool>;

    fn run(&self, project: &mut Project) -> Result<()>;

    /// Adds a due stage's downloads, disk use and expected output to the plan of a dry run.
    fn add_to_plan(&self, _project: &Project, _plan: &mut DryRunPlan) -> Result<()> {
        Ok(())
    }

    /// Lists input files that the user must provide. This is called before any stage runs.
    fn missing_files(&self, _project: &Project) -> Vec<Missing> {
        Vec::new()
    }

    /// Says what the stage's dataset lacks. This is called after the build, and before any training.
    fn missing_data(&self, _project: &Project, _plan: &DryRunPlan) -> Option<Missing> {
        None
    }

    /// The text file that the stage writes for the user, beside a JSON file of the same name.
    fn text_file(&self, _project: &Project) -> Option<PathBuf> {
        None
    }

    /// Downloads what the stage needs in advance, for a machine that is offline.
    fn download(&self) -> Result<()> {
        Ok(())
    }

    /// Computes the stage's [`Artifact::Features`] for these media in advance.
    fn extract_features(&self, _project: &Project, _media: &SampledShare) -> Result<()> {
        Ok(())
    }
}
