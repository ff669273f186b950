//! Hashes every file in a run's model/, so that a damaged one gives an error and never a wrong prediction.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::files::{read_versioned, write_json};
use serde::{Deserialize, Serialize};

const FILE: &str = "checksums.json";
const FORMAT: u32 = 1;
const REMEDY: &str = "copy the run again, or train it anew";

#[derive(Serialize, Deserialize)]
pub struct Checksums {
    format: u32,
    /// The paths are relative to model/.
    sha256: BTreeMap<PathBuf, Digest>,
}

impl Checksums {
    pub fn exist_in(model: &Path) -> bool {
        model.join(FILE).exists()
    }

    /// Each of `files` is its final path in `model`, and the path at which its content is now.
    pub fn start(model: &Path, files: impl IntoIterator<Item = [PathBuf; 2]>) -> Result<()> {
        Self { format: FORMAT, sha256: BTreeMap::new() }.write_with(model, files)
    }

    pub fn add(model: &Path, files: impl IntoIterator<Item = [PathBuf; 2]>) -> Result<()> {
        if Self::exist_in(model) { Self::read(model)?.write_with(model, files) } else { Self::start(model, files) }
    }

    fn write_with(mut self, model: &Path, files: impl IntoIterator<Item = [PathBuf; 2]>) -> Result<()> {
        for [file, content] in files {
            let digest = Digest::of_file(&content).with_context(|| format!("cannot read {}", content.display()))?;
            self.sha256.insert(file.strip_prefix(model)?.to_owned(), digest);
        }
        write_json(&model.join(FILE), &self)
    }

    pub fn read(model: &Path) -> Result<Self> {
        read_versioned(&model.join(FILE), FORMAT).with_context(|| format!("{} is not whole: {REMEDY}", model.display()))
    }

    /// Checks the files for which `is_due` is true.
    pub fn verify(&self, model: &Path, is_due: impl Fn(&Path) -> bool) -> Result<()> {
        for (path, expected) in &self.sha256 {
            let file = model.join(path);
            let is_sound = !is_due(&file) || Digest::of_file(&file).is_ok_and(|found| found == *expected);
            ensure!(is_sound, "{} is missing or damaged: {REMEDY}", file.display());
        }
        Ok(())
    }
}
