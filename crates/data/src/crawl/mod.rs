//! A polite crawler that runs unattended and is safe to kill.
//!
//! The frontier, which is the queue of URLs, is in the store. `schedule` takes requests from it, `visit` sends each
//! through `fetch`, and `ingest` commits each result together with the links that it found.

mod address;
mod fetch;
mod ingest;
mod noai;
mod outcome;
mod permission;
mod placeholders;
mod rate_limit;
mod robots;
mod schedule;
mod seeds;
mod visit;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use hvo_core::console::Progress;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use itertools::Itertools;
use serde::Deserialize;
use url::Url;

pub use self::address::allow_host;
pub(crate) use self::address::{is_plainly_private, report_private_hosts};
use self::fetch::Fetcher;
use self::ingest::IngestOptions;
use self::outcome::CrawlCounts;
pub(crate) use self::outcome::Crawled;
use self::rate_limit::MAX_DELAY;
use self::schedule::Scheduler;
pub use self::seeds::seeds_of;
use crate::curate::DownloadPolicy;
use crate::store::{Blobs, RequestKind, Store, StoredProcedure, block_on};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrawlSettings {
    pub start: Url,
    pub delay: f64,
    pub timeout: f64,
    pub contact: String,
    pub user_agent: String,
    pub obey_noai: bool,
}

impl CrawlSettings {
    pub fn validate(&self) -> Result<()> {
        ensure!((0.0..=MAX_DELAY).contains(&self.delay), "delay must be from 0 to {MAX_DELAY} seconds");
        ensure!((0.1..=3600.0).contains(&self.timeout), "timeout must be from 0.1 to 3600 seconds");
        ensure!(!self.user_agent().contains(char::is_control), "contact and user_agent must be one line of text");
        Ok(())
    }

    fn user_agent(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        match (self.user_agent.trim(), self.contact.trim()) {
            ("", "") => format!("hvo/{version} (builds step-ordering datasets for machine learning)"),
            ("", contact) => format!("hvo/{version} (builds step-ordering datasets for machine learning; {contact})"),
            (own, _) => own.to_owned(),
        }
    }
}

#[derive(Debug, Default)]
pub struct CrawlOptions {
    pub seeds: Vec<Url>,
    pub collection: Option<String>,
    pub category: Option<String>,
    /// After this many articles, only their remaining media are fetched.
    pub limit: Option<usize>,
    pub allowed_hosts: Vec<String>,
    pub disallowed_hosts: Vec<String>,
    pub has_permission: bool,
    pub retry_failed: bool,
    pub refresh: bool,
    /// Parses the stored pages again, and fetches nothing.
    pub reparse: bool,
}

pub fn crawl(
    workspace: &Workspace,
    settings: &CrawlSettings,
    policy: DownloadPolicy,
    options: CrawlOptions,
) -> Result<Crawled> {
    block_on(async {
        let mut store = Store::write(workspace).await?;
        let outcome = follow(&mut store, workspace, settings, policy, options).await?;
        let tallies = store.tallies().await?;
        let refused = tallies.iter().filter(|tally| tally.reason.as_deref() == Some(address::REFUSAL));
        address::report_private_hosts(refused.flat_map(|tally| tally.example.parse()));
        let mut failures = tallies.into_iter();
        Ok(Crawled {
            totals: store.totals().await?,
            waiting: store.waiting_by_host().await?.iter().map(|(_, count)| count).sum(),
            media_not_needed: count_media_not_needed(&mut store, policy).await?,
            commonest_failure: failures.find_map(|tally| Some(format!("{}: {}", tally.example, tally.reason?))),
            outcome,
        })
    })
}

async fn follow(
    store: &mut Store,
    workspace: &Workspace,
    settings: &CrawlSettings,
    policy: DownloadPolicy<'_>,
    mut options: CrawlOptions,
) -> Result<CrawlCounts> {
    let is_empty = store.tallies().await?.is_empty() && store.totals().await?.procedures == 0;
    if options.seeds.is_empty() && is_empty && !options.reparse {
        options.seeds.push(settings.start.clone());
    }
    let has_permission = options.has_permission || store.has_permission(permission::SITE).await?;
    ensure!(has_permission || !options.seeds.iter().any(permission::is_needed_for), "{}", permission::NOTICE);

    let changed_seeds = record(store, &options).await?;
    if options.reparse || !changed_seeds.is_empty() {
        let rules = IngestOptions { policy, obeys_noai: settings.obey_noai };
        reparse(store, rules, (!options.reparse).then_some(&changed_seeds)).await?;
    }
    queue_media(store, policy).await?;

    if options.reparse {
        return Ok(CrawlCounts::default());
    }
    let hosts = store.named_hosts().await?;
    let rate_limits = store.rate_limits().await?;
    let fetcher = Fetcher::new(settings, hosts, rate_limits, has_permission, Blobs::for_writing(workspace)?)?;
    Scheduler::new(store, Arc::new(fetcher), policy, options.limit).await?.run().await
}

/// Stores the options, so that a bare `hvo crawl` can resume. Returns the seeds whose options changed.
async fn record(store: &mut Store, options: &CrawlOptions) -> Result<Vec<i64>> {
    let mut tx = store.begin().await?;
    let mut changed = Vec::new();
    if options.has_permission {
        tx.declare_permission(permission::SITE).await?;
    }
    for host in
        options.seeds.iter().filter_map(Url::host_str).chain(options.allowed_hosts.iter().map(String::as_str)).unique()
    {
        allow_host(&mut tx, host).await?;
    }
    for host in &options.disallowed_hosts {
        tx.forget_host(host).await?;
    }
    for seed in &options.seeds {
        let (id, has_changed) = tx.put_seed(seed, options.collection.as_deref(), options.category.as_deref()).await?;
        if has_changed {
            changed.push(id);
        }
    }
    if options.retry_failed {
        tx.retry_failed().await?;
    }
    if options.refresh {
        tx.refresh().await?;
    }
    tx.commit().await?;
    Ok(changed)
}

async fn reparse(store: &mut Store, rules: IngestOptions<'_>, seeds: Option<&Vec<i64>>) -> Result<()> {
    let progress = Progress::new("parsing stored pages", store.page_count().await? as usize);
    let mut cursor = 0;
    loop {
        let pages = store.next_pages(&mut cursor, seeds.map(Vec::as_slice)).await?;
        if pages.is_empty() {
            return Ok(());
        }
        let mut tx = store.begin().await?;
        for page in pages {
            ingest::reparse_page(&mut tx, rules, &page).await?;
            progress.advance(1);
        }
        tx.commit().await?;
    }
}

/// Replaces the queued media with those that the current pipeline needs, which may differ from an earlier one.
async fn queue_media(store: &mut Store, policy: DownloadPolicy<'_>) -> Result<()> {
    let mut wanted = Vec::new();
    store.for_each_procedure(|stored| wanted.extend(policy.downloads(&stored.collection, &stored.procedure))).await?;
    let mut tx = store.begin().await?;
    tx.unqueue_media().await?;
    tx.queue(&wanted, RequestKind::Media, None, 0).await?;
    tx.commit().await
}

async fn count_media_not_needed(store: &mut Store, policy: DownloadPolicy<'_>) -> Result<usize> {
    let mut is_needed = HashMap::new();
    let note_media = |stored: StoredProcedure| {
        let needed = policy.downloads(&stored.collection, &stored.procedure);
        for url in stored.procedure.media().filter(|url| url.scheme() != "file") {
            *is_needed.entry(Digest::of(url.as_str())).or_insert(false) |= needed.contains(url);
        }
    };
    store.for_each_procedure(note_media).await?;
    Ok(is_needed.into_values().filter(|is_needed| !is_needed).count())
}
