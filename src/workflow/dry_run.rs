//! What a dry run reports: the stages that are due, the missing inputs, and the disk space needed.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::{Result, ensure};
use hvo_core::console::gigabytes;
use itertools::Itertools;
use serde::Serialize;

use super::build_preview::BuildPreview;
use super::stage::Artifact;

/// Two checkpoints exist while one is written, and each is about 3 times a finished run's size.
const CHECKPOINT_SIZES: u64 = 6;

#[derive(Default, Serialize)]
pub struct DryRunPlan {
    missing: Vec<Missing>,
    /// A rough estimate of the disk space for the training that is due.
    disk_bytes: u64,
    #[serde(skip)]
    largest_run_bytes: u64,
    /// The outputs of the stages that a dry run has skipped. Stages that read them count as due too.
    #[serde(skip)]
    pub due: Vec<Artifact>,
    /// A preview of each dataset, if a dry run has skipped the build and the store is up to date.
    #[serde(skip)]
    pub previews: BTreeMap<String, BuildPreview>,
}

#[derive(Serialize)]
pub struct Missing {
    input: String,
    source: String,
    /// Whether hvo downloads it without the user.
    is_downloaded: bool,
}

impl Missing {
    /// An input that the user must provide.
    pub fn new(input: String, source: &str) -> Self {
        Self { input, source: source.into(), is_downloaded: false }
    }
}

impl DryRunPlan {
    pub fn is_due(&self, product: &Artifact) -> bool {
        self.due.contains(product)
    }

    /// Returns false if the input is listed already.
    pub fn add_missing(&mut self, missing: Missing) -> bool {
        let is_new = self.missing.iter().all(|listed| listed.input != missing.input);
        if is_new {
            self.missing.push(missing);
        }
        is_new
    }

    pub fn add_download(&mut self, encoder: &str, bytes: u64) {
        let source = format!("Hugging Face, about {}. Training downloads it", gigabytes(bytes));
        if self.add_missing(Missing { input: format!("the encoder {encoder}"), source, is_downloaded: true }) {
            self.disk_bytes += bytes;
        }
    }

    /// `bytes` is the size of the finished run. Only one run has checkpoints at a time, so only the largest adds them.
    pub fn add_run(&mut self, bytes: u64) {
        self.disk_bytes += bytes;
        if bytes > self.largest_run_bytes {
            self.disk_bytes += CHECKPOINT_SIZES * (bytes - self.largest_run_bytes);
            self.largest_run_bytes = bytes;
        }
    }

    pub fn ensure_no_missing_inputs(&self) -> Result<()> {
        let lacking = self.missing.iter().filter(|missing| !missing.is_downloaded);
        let lines = lacking.map(|Missing { input, source, .. }| format!("{input}. Source: {source}")).join("\nAlso, ");
        ensure!(lines.is_empty(), lines);
        Ok(())
    }
}

impl Display for DryRunPlan {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        if !self.missing.is_empty() {
            writeln!(out, "\nMissing:")?;
        }
        for Missing { input, source, .. } in &self.missing {
            writeln!(out, "  {input}\n    Source: {source}")?;
        }
        if self.disk_bytes == 0 {
            return Ok(());
        }
        writeln!(out, "\nTraining needs very roughly {} of disk space.", gigabytes(self.disk_bytes))
    }
}
