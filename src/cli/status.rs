use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use hvo_core::console::{count, table};
use hvo_data::store::{RateLimit, RejectedRecord, RequestKind, State, Store, Tally, Totals, block_on, now};
use indicatif::HumanDuration;
use itertools::Itertools;
use serde::Serialize;

use super::context::Context;
use crate::workflow::slurm::{self, JobStatus, Submission};

/// The most reasons that are listed without `--failed`.
const REASONS_SHOWN: usize = 12;

/// Show what is done, waiting and failed, and why. Works while a crawl or a cluster's jobs run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo status --failed")]
pub struct Args {
    /// List every failed URL and rejected record
    #[arg(long)]
    failed: bool,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    totals: Totals,
    collections: BTreeMap<String, u64>,
    done: u64,
    waiting: u64,
    skipped: u64,
    /// The time that the current queue needs at each host's rate limit. Pages add more requests as they are read.
    seconds_left: f64,
    requests: Vec<Tally>,
    /// The hosts that may be contacted even at a private IP address.
    allowed_hosts: BTreeSet<String>,
    rejected_records: Vec<RejectedRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<(String, String)>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jobs: Vec<JobStatus>,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let jobs = Submission::of(&context.workspace.root).status()?;
        // A workspace of copied datasets has no store, and may have jobs.
        if !jobs.is_empty() && !Store::path(&context.workspace).exists() {
            return context
                .out
                .result(&serde_json::json!({"jobs": jobs}), || slurm::describe(&jobs).trim_start().into());
        }
        let status = block_on(async {
            let mut store = Store::read(&context.workspace).await?;
            let requests = store.tallies().await?;
            let total = |state| requests.iter().filter(|tally| tally.state == state).map(|tally| tally.count).sum();
            Ok(Status {
                totals: store.totals().await?,
                collections: store.collections().await?.into_iter().collect(),
                done: total(State::Done),
                waiting: total(State::Waiting),
                skipped: total(State::Skipped),
                seconds_left: seconds_left(
                    &store.waiting_by_host().await?,
                    &store.rate_limits().await?,
                    context.settings.crawl.delay,
                ),
                requests,
                allowed_hosts: store.named_hosts().await?.into_iter().collect(),
                rejected_records: store.rejected_records().await?,
                failures: if self.failed { Some(store.failures().await?) } else { None },
                jobs,
            })
        })?;
        context.out.result(&status, || status.describe())
    }
}

/// Hosts are crawled in parallel, so the slowest decides.
fn seconds_left(waiting: &[(String, u64)], rate_limits: &HashMap<String, RateLimit>, default_delay: f64) -> f64 {
    let of_host = |(host, requests): &(String, u64)| {
        let pace = rate_limits.get(host).copied().unwrap_or(RateLimit { delay: default_delay, not_before: 0.0 });
        (pace.not_before - now()).max(0.0) + pace.delay * *requests as f64
    };
    waiting.iter().map(of_host).fold(0.0, f64::max).round()
}

impl Status {
    fn describe(&self) -> String {
        let mut text = format!(
            "{} in {}\n",
            count(self.totals.procedures, "procedure"),
            count(self.collections.len(), "collection")
        );
        text += &table(1, self.collections.iter().map(|(name, procedures)| [name.clone(), procedures.to_string()]));
        if !self.requests.is_empty() {
            let row = |name: &str, kind| {
                let of_state = |state| {
                    self.requests
                        .iter()
                        .filter(|tally| (tally.kind, tally.state) == (kind, state))
                        .map(|tally| tally.count)
                        .sum::<u64>()
                };
                [name.to_owned()]
                    .into_iter()
                    .chain(
                        [State::Done, State::Waiting, State::Failed, State::Skipped]
                            .map(|state| of_state(state).to_string()),
                    )
                    .collect()
            };
            let header: Vec<String> = ["", "done", "waiting", "failed", "skipped"].map(String::from).into();
            text += &format!(
                "\nCrawl\n{}",
                table(1, [header, row("pages", RequestKind::Page), row("media", RequestKind::Media)])
            );
        }
        if !self.allowed_hosts.is_empty() {
            text += &format!("  Allowed even at a private address: {}\n", self.allowed_hosts.iter().join(", "));
        }
        if self.waiting > 0 {
            let left = HumanDuration(Duration::try_from_secs_f64(self.seconds_left).unwrap_or_default());
            text += &format!("  Time left: at least {left}, and more as pages add their media.\n");
        }
        let reasons = self.requests.iter().filter_map(|tally| {
            Some(format!("{:>6}  {}\n        such as {}\n", tally.count, tally.reason.as_ref()?, tally.example))
        });
        let reasons: String = reasons.take(REASONS_SHOWN).collect();
        if !reasons.is_empty() {
            text += &format!("\nWhy\n{reasons}");
        }
        if let Some(failures) = self.failures.as_ref().filter(|failures| !failures.is_empty()) {
            text += &format!(
                "\nFailed\n{}",
                failures.iter().map(|(url, reason)| format!("  {url}: {reason}\n")).collect::<String>()
            );
        }
        if !self.rejected_records.is_empty() {
            text += &format!("\n{} rejected on import\n", count(self.rejected_records.len(), "record"));
            let shown =
                self.rejected_records.iter().take(if self.failures.is_some() { usize::MAX } else { REASONS_SHOWN });
            text.extend(shown.map(|record| format!("  {}, {}: {}\n", record.origin, record.place, record.cause)));
        }
        if !self.jobs.is_empty() {
            text += &slurm::describe(&self.jobs);
        }
        text
    }
}
