//! What a pipeline's work needs: the inputs that are not there, and room and time.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::HumanDuration;
use serde::Serialize;

use crate::console::{count, gigabytes};

#[derive(Default, Serialize)]
pub struct Needs {
    missing: Vec<Missing>,
    /// Rough estimates for the training that is due.
    pub disk_bytes: u64,
    pub cpu_seconds: u64,
    pub gpu_seconds: u64,
    /// The training procedures that they assume, for want of a dataset.
    pub assumed_procedures: Option<usize>,
}

#[derive(Serialize)]
struct Missing {
    input: String,
    source: String,
    /// Whether hvo gets it by itself.
    is_downloaded: bool,
}

impl Needs {
    /// Something that the user must bring.
    pub fn lack(&mut self, input: String, source: &str) {
        self.add(Missing { input, source: source.into(), is_downloaded: false });
    }

    /// False if it is listed already.
    #[cfg(feature = "train")]
    pub fn download(&mut self, input: String, source: String) -> bool {
        self.add(Missing { input, source, is_downloaded: true })
    }

    fn add(&mut self, missing: Missing) -> bool {
        let is_new = self.missing.iter().all(|listed| listed.input != missing.input);
        self.missing.extend(is_new.then_some(missing));
        is_new
    }

    pub fn ensure_nothing_lacks(&self) -> Result<()> {
        let lacking = self.missing.iter().filter(|missing| !missing.is_downloaded);
        match lacking.map(|Missing { input, source, .. }| format!("{input}. Source: {source}")).collect::<Vec<_>>() {
            lines if lines.is_empty() => Ok(()),
            lines => bail!("{}", lines.join("\nAlso, ")),
        }
    }

    pub fn describe(&self) -> String {
        let mut text = String::from(if self.missing.is_empty() { "" } else { "\nMissing:\n" });
        for Missing { input, source, .. } in &self.missing {
            writeln!(text, "  {input}\n    Source: {source}").ok();
        }
        if self.disk_bytes > 0 {
            let [cpu, gpu] =
                [self.cpu_seconds, self.gpu_seconds].map(|seconds| HumanDuration(Duration::from_secs(seconds)));
            let size = self
                .assumed_procedures
                .map(|number| format!(", if it has {}", count(number, "procedure")))
                .unwrap_or_default();
            let disk = gigabytes(self.disk_bytes);
            writeln!(text, "\nTraining needs, very roughly{size}:\n  Disk: {disk}\n  Time: {cpu} on this CPU, or {gpu} on a large GPU (assumed, not measured)").ok();
        }
        text
    }
}
