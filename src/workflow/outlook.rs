//! What lies ahead of a pipeline: the stages that are due, the inputs that are not there, and room and time.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::{Result, ensure};
use hvo_core::console::{count, gigabytes};
use indicatif::HumanDuration;
use itertools::Itertools;
use serde::Serialize;

use super::forecast::Forecast;
use super::stage::Product;

/// A checkpoint, with the optimizer and the best epoch, and the next one as it is written.
const CHECKPOINT_SIZES: u64 = 6;

#[derive(Default, Serialize)]
pub struct Outlook {
    missing: Vec<Missing>,
    /// Rough estimates for the training that is due.
    disk_bytes: u64,
    cpu_seconds: u64,
    gpu_seconds: u64,
    /// The training procedures that they assume, for want of a dataset.
    pub assumed_procedures: Option<usize>,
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
    pub fn add_training(&mut self, on_this_cpu: Duration, on_a_gpu: Duration, bytes: u64) {
        self.cpu_seconds = self.cpu_seconds.saturating_add(on_this_cpu.as_secs());
        self.gpu_seconds = self.gpu_seconds.saturating_add(on_a_gpu.as_secs());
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
        write!(out, "\nTraining needs, very roughly")?;
        if let Some(procedures) = self.assumed_procedures {
            write!(out, ", if it has {}", count(procedures, "procedure"))?;
        }
        let [cpu, gpu] =
            [self.cpu_seconds, self.gpu_seconds].map(|seconds| HumanDuration(Duration::from_secs(seconds)));
        writeln!(out, ":\n  Disk: {}", gigabytes(self.disk_bytes))?;
        writeln!(out, "  Time: {cpu} on this CPU, or {gpu} on a large GPU (assumed, not measured)")
    }
}
