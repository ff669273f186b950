//! The crawl's loop, which starts requests as hosts have capacity and commits the finished ones.
//!
//! A request counts as in flight until its result is committed, so a kill repeats only the requests in flight.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use hvo_core::console::{Progress, count};
use tokio::task::JoinSet;

use super::fetch::{FetchError, Fetcher, MAX_REDIRECTS};
use super::ingest::{FoundLinks, IngestOptions, Page, status_of};
use super::placeholders::{self, Placeholders};
use super::rate_limit::CONNECTIONS;
use super::visit::{PageContent, Reply, Visit};
use super::{CrawlCounts, permission};
use crate::curate::DownloadPolicy;
use crate::store::{MediaRow, Request, RequestKind, Store, Streak, Suspicion, Transaction, host_of};

const MAX_IN_FLIGHT: usize = 64;
/// A host is abandoned after this many suspect failures in a row. Unreachable URLs have already been retried.
const UNREACHABLE_IN_A_ROW: u64 = 5;
const UNREADABLE_IN_A_ROW: u64 = 10;

#[derive(Default)]
struct HostState {
    in_flight: HashSet<i64>,
    /// This is false from when the host's queue is found empty until a new link to it appears.
    may_have_work: bool,
    /// The kinds of request that have succeeded in this run.
    has_served: HashSet<RequestKind>,
    is_halted: bool,
}

pub struct Scheduler<'a> {
    store: &'a mut Store,
    state: RunState<'a>,
}

struct RunState<'a> {
    fetcher: Arc<Fetcher>,
    policy: DownloadPolicy<'a>,
    limit: Option<usize>,
    hosts: BTreeMap<String, HostState>,
    visits: JoinSet<(Visit, Result<Reply, FetchError>)>,
    pages_in_flight: usize,
    outcome: CrawlCounts,
    progress: Progress,
    total: u64,
    placeholders: Placeholders,
}

impl<'a> Scheduler<'a> {
    pub async fn new(
        store: &'a mut Store,
        fetcher: Arc<Fetcher>,
        policy: DownloadPolicy<'a>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let waiting = store.waiting_by_host().await?;
        let total = waiting.iter().map(|(_, count)| count).sum();
        let with_work = || HostState { may_have_work: true, ..HostState::default() };
        let hosts = waiting.into_iter().map(|(name, _)| (name, with_work())).collect();
        let progress = Progress::new("crawling", total as usize);
        let visits = JoinSet::new();
        let outcome = CrawlCounts::default();
        Ok(Self {
            store,
            state: RunState {
                fetcher,
                policy,
                limit,
                hosts,
                visits,
                pages_in_flight: 0,
                outcome,
                progress,
                total,
                placeholders: Placeholders::default(),
            },
        })
    }

    pub async fn run(self) -> Result<CrawlCounts> {
        let Self { store, mut state } = self;
        loop {
            state.start_visits(store).await?;
            let mut next = tokio::select! {
                first = state.visits.join_next() => if first.is_none() { break } else { first },
                () = state.fetcher.long_pause.notified() => None,
            };
            // All finished requests share one transaction, because each commit costs an fsync.
            let mut tx = store.begin().await?;
            if next.is_none() {
                for (host, rate) in state.fetcher.rate_limits() {
                    tx.put_rate_limit(&host, rate).await?;
                }
            }
            while let Some(finished) = next {
                let (visit, found) = finished?;
                state.record(&mut tx, visit, found).await?;
                next = state.visits.try_join_next();
            }
            tx.commit().await?;
        }
        // A short streak of failures at the very end may still be an outage, since no success followed it.
        let mut tx = store.begin().await?;
        for streak in tx.suspects().await? {
            let has_served = state.hosts.get(&streak.host).is_some_and(|host| !host.has_served.is_empty());
            match streak.suspicion {
                Suspicion::Unreachable if streak.count > 1 || !has_served => state.halt(&mut tx, &streak).await?,
                _ => {}
            }
        }
        for streak in tx.suspects().await? {
            tx.confirm_failures(&streak.host, streak.kind).await?;
        }
        tx.commit().await?;
        Ok(state.outcome)
    }
}

impl RunState<'_> {
    async fn start_visits(&mut self, store: &mut Store) -> Result<()> {
        let capacity = if self.fetcher.delay > 0.0 { 1 } else { CONNECTIONS as usize };
        let mut starting = Vec::new();
        for (name, host) in self.hosts.iter_mut().filter(|(_, host)| host.may_have_work && !host.is_halted) {
            if host.in_flight.len() >= capacity || self.visits.len() + starting.len() >= MAX_IN_FLIGHT {
                continue;
            }
            let only_media = self.limit.is_some_and(|limit| self.outcome.articles >= limit);
            let waiting = store.waiting(name, only_media, capacity).await?;
            host.may_have_work = !waiting.is_empty();
            for request in waiting {
                // Pages in flight count towards the limit, since any of them may be an article.
                let is_page = request.kind == RequestKind::Page;
                let is_allowed =
                    !is_page || self.limit.is_none_or(|limit| self.outcome.articles + self.pages_in_flight < limit);
                if is_allowed && host.in_flight.len() < capacity && host.in_flight.insert(request.id) {
                    if is_page {
                        self.pages_in_flight += 1;
                    }
                    starting.push(Visit { request, hops: Vec::new() });
                }
            }
        }
        starting.into_iter().for_each(|visit| self.spawn(visit));
        Ok(())
    }

    fn spawn(&mut self, visit: Visit) {
        let fetcher = self.fetcher.clone();
        self.visits.spawn(async move {
            let found = visit.make(fetcher).await;
            (visit, found)
        });
    }

    async fn record(
        &mut self,
        tx: &mut Transaction<'_>,
        mut visit: Visit,
        found: Result<Reply, FetchError>,
    ) -> Result<()> {
        tx.put_rate_limit(host_of(visit.url()), self.fetcher.limiter(visit.url()).rate()).await?;
        let request = visit.request.clone();
        let mut links = FoundLinks::default();
        let mut is_listing = false;
        let result = match found {
            Err(FetchError::Fatal(error)) => return Err(error),
            Err(failure) => Err(failure),
            Ok(Reply::NotModified) => Ok(()),
            // One redirect back to the first URL is allowed, since a site may do that after setting a cookie.
            Ok(Reply::Redirect(target)) if visit.hops.contains(&target) => {
                Err(FetchError::Final("it redirects in a loop".into()))
            }
            Ok(Reply::Redirect(_)) if visit.hops.len() >= MAX_REDIRECTS => {
                Err(FetchError::Final(format!("it redirects over the limit of {MAX_REDIRECTS} times")))
            }
            // The target is in the frontier already, so it is fetched by its own request.
            Ok(Reply::Redirect(target))
                if request.kind == RequestKind::Page && target != request.url && tx.is_queued(&target).await? =>
            {
                Ok(())
            }
            Ok(Reply::Redirect(target)) => {
                visit.hops.push(target);
                self.spawn(visit);
                return Ok(());
            }
            Ok(Reply::Media(..)) if let Some(first) = self.placeholders.recognize(&request.url, visit.url()) => {
                let missing = || Err(FetchError::Final(placeholders::REFUSAL.into()));
                if first != request.url {
                    tx.forget_media(&first).await?;
                    tx.queue(std::slice::from_ref(&first), RequestKind::Media, None, 0).await?;
                    tx.set_status(&first, &status_of(&missing())).await?;
                }
                missing()
            }
            Ok(Reply::Media(digest, validators)) => {
                tx.put_media(&request.url, MediaRow { digest, is_blob: true }).await?;
                tx.mark_fetched(&request.url, &validators).await?;
                self.outcome.media += 1;
                Ok(())
            }
            Ok(Reply::Page { content, compressed, validators }) => {
                let url = visit.url();
                let article =
                    if let PageContent::Article(article, _) = &content { Some(article.revision) } else { None };
                is_listing = matches!(content, PageContent::Listing(_));
                let page = Page { url, seed: &request.seed, depth: request.depth };
                let rules = IngestOptions { policy: self.policy, obeys_noai: self.fetcher.obeys_noai };
                let result = page.ingest(tx, rules, content, &mut links).await?;
                if *url != request.url {
                    // After a redirect, the page is recorded under its final URL.
                    tx.forget(&request.url, None).await?;
                    tx.queue(std::slice::from_ref(url), request.kind, Some(request.seed.id), request.depth).await?;
                    tx.set_status(&request.url, &status_of(&Ok(()))).await?;
                }
                // A block page must not replace a good copy, and its ETag must not be sent with the next request.
                let is_unreadable = matches!(result, Err(FetchError::Unreadable(_)));
                if !(is_unreadable && tx.has_page(url).await?) {
                    tx.put_page(url, article.flatten(), &compressed).await?;
                    tx.mark_fetched(url, &if is_unreadable { Default::default() } else { validators }).await?;
                }
                if article.is_some() && result.is_ok() {
                    self.outcome.articles += 1;
                }
                visit.request.url = url.clone();
                result
            }
        };
        self.finish(&request, links);
        self.record_status(tx, &visit.request, result, is_listing).await
    }

    /// Frees the request's slot, and wakes the hosts that its links lead to.
    fn finish(&mut self, request: &Request, links: FoundLinks) {
        self.host(host_of(&request.url)).in_flight.remove(&request.id);
        if request.kind == RequestKind::Page {
            self.pages_in_flight -= 1;
        }
        links.found.iter().for_each(|link| self.host(host_of(link)).may_have_work = true);
        self.total += links.new;
        self.progress.set_total(self.total as usize);
        self.progress.set_detail(count(self.outcome.articles, "article"));
        self.progress.advance(1);
    }

    /// Stores a request's status, and halts its host if the whole site seems to be failing.
    async fn record_status(
        &mut self,
        tx: &mut Transaction<'_>,
        request: &Request,
        result: Result<(), FetchError>,
        is_listing: bool,
    ) -> Result<()> {
        let name = host_of(&request.url);
        let mut status = status_of(&result);
        let host = self.host(name);
        if matches!(result, Err(FetchError::NeedsPermission)) || (host.is_halted && status.suspicion.is_some()) {
            host.is_halted = true;
            let notice = permission::NOTICE.to_owned();
            if status.suspicion.is_none() && !self.outcome.halts.contains(&notice) {
                self.outcome.halts.push(notice);
            }
            return Ok(());
        }
        // If a URL fails again while its host works, the fault is the URL's and not the site's.
        if request.was_requeued && host.has_served.contains(&request.kind) {
            status.suspicion = None;
        }
        // Listings do not count as successes, since they may parse while articles no longer do.
        if result.is_ok() && !is_listing {
            host.has_served.insert(request.kind);
            tx.confirm_failures(name, request.kind).await?;
        }
        tx.set_status(&request.url, &status).await?;
        if status.suspicion.is_some() {
            let is_long = |streak: &Streak| match streak.suspicion {
                Suspicion::Unreachable => streak.count >= UNREACHABLE_IN_A_ROW,
                Suspicion::Unreadable => streak.count >= UNREADABLE_IN_A_ROW,
            };
            if let Some(streak) = tx.suspects().await?.into_iter().find(is_long) {
                self.halt(tx, &streak).await?;
            }
        }
        Ok(())
    }

    async fn halt(&mut self, tx: &mut Transaction<'_>, streak: &Streak) -> Result<()> {
        tx.requeue_suspects(&streak.host).await?;
        self.host(&streak.host).is_halted = true;
        let likely_cause = match streak.suspicion {
            Suspicion::Unreachable => {
                "The site or the network may be down, or the site may be overloaded or throttling you"
            }
            Suspicion::Unreadable => "The site may be blocking you, or its layout may have changed",
        };
        self.outcome.halts.push(format!(
            "stopped crawling {} after {} in a row ({}). {likely_cause}. They are not marked as failed: \
             run `hvo crawl` later, perhaps with a longer --delay",
            streak.host,
            count(streak.count, "failure"),
            streak.reason
        ));
        Ok(())
    }

    fn host(&mut self, name: &str) -> &mut HostState {
        self.hosts.entry(name.to_owned()).or_default()
    }
}
