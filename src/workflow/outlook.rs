//! What lies ahead of a pipeline: the stages that are due, the inputs that are not there, and disk space.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::{Result, ensure};
use hvo_core::console::gigabytes;
use itertools::Itertools;
use serde::Serialize;

use super::forecast::Forecast;
use super::stage::Product;

/// A checkpoint, with the optimizer and the best epoch, and the next one as it is written.
const CHECKPOINT_SIZES: u64 = 6;

#[derive(Default, Serialize)]
pub struct Outlook {
    missing: Vec<Missing>,
    /// A rough estimate for the training that is due.
    disk_bytes: u64,
    #[serde(skip)]
    largest_run_bytes: u64,
    /// The outputs of the stages that a dry run has passed over. What follows from them cannot be told yet.
    #[serde(skip)]
    pub due: Vec<Product>,
    /// By dataset, once a dry run has passed over a build whose store is complete.
    #[serde(skip)]
    pub forecasts: BTreeMap<String, Forecast>,
}

#[derive(Serialize)]
pub struct Missing {
    input: String,
    source: String,
    /// Whether hvo gets it by itself.
    is_downloaded: bool,
}

impl Missing {
    /// Something that the user must bring.
    pub fn new(input: String, source: &str) -> Self {
        Self { input, source: source.into(), is_downloaded: false }
    }
}

impl Outlook {
    pub fn is_due(&self, product: &Product) -> bool {
        self.due.contains(product)
    }

    /// False if it is listed already.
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

    /// `bytes` are those of the finished run. Only one run has a checkpoint at a time, so the largest counts.
    pub fn add_run(&mut self, bytes: u64) {
        self.disk_bytes += bytes;
        if bytes > self.largest_run_bytes {
            self.disk_bytes += CHECKPOINT_SIZES * (bytes - self.largest_run_bytes);
            self.largest_run_bytes = bytes;
        }
    }

    pub fn ensure_nothing_lacks(&self) -> Result<()> {
        let lacking = self.missing.iter().filter(|missing| !missing.is_downloaded);
        let lines = lacking.map(|Missing { input, source, .. }| format!("{input}. Source: {source}")).join("\nAlso, ");
        ensure!(lines.is_empty(), lines);
        Ok(())
    }
}

impl Display for Outlook {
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
