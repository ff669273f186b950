//! The crawl's loop: start what each host has room for, and commit whatever has finished.
//!
//! A request counts as in flight until its result is committed, so a kill repeats no more than the requests in flight.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use hvo_core::console::{Progress, count};
use tokio::task::JoinSet;

use super::fetch::{Failure, Fetcher, MAX_REDIRECTS};
use super::ledger::{Links, Page, Rules, verdict};
use super::pace::CONNECTIONS;
use super::stand_ins::{self, StandIns};
use super::visit::{Content, Found, Visit};
use super::{Outcome, permission};
use crate::curate::Wants;
use crate::store::{Change, MediaRow, Request, RequestKind, Store, Streak, Suspicion, host_of};

/// Over all hosts.
const MAX_IN_FLIGHT: usize = 64;
/// Suspect failures in a row that end the crawl of a host. Each unreachable address has already been tried often.
const UNREACHABLE_IN_A_ROW: u64 = 5;
const UNREADABLE_IN_A_ROW: u64 = 10;

#[derive(Default)]
struct Host {
    /// Frontier ids.
    in_flight: HashSet<i64>,
    /// False once the store had nothing more for it, until a link to it is found.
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
    wants: Wants<'a>,
    limit: Option<usize>,
    hosts: BTreeMap<String, Host>,
    visits: JoinSet<(Visit, Result<Found, Failure>)>,
    pages_in_flight: usize,
    outcome: Outcome,
    progress: Progress,
    total: u64,
    stand_ins: StandIns,
}

impl<'a> Scheduler<'a> {
    pub async fn new(
        store: &'a mut Store,
        fetcher: Arc<Fetcher>,
        wants: Wants<'a>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let waiting = store.waiting_by_host().await?;
        let total = waiting.iter().map(|(_, count)| count).sum();
        let hosts =
            waiting.into_iter().map(|(name, _)| (name, Host { may_have_work: true, ..Host::default() })).collect();
        let progress = Progress::new("crawling", total as usize);
        let visits = JoinSet::new();
        let outcome = Outcome::default();
        Ok(Self {
            store,
            state: RunState {
                fetcher,
                wants,
                limit,
                hosts,
                visits,
                pages_in_flight: 0,
                outcome,
                progress,
                total,
                stand_ins: StandIns::default(),
            },
        })
    }

    pub async fn run(self) -> Result<Outcome> {
        let Self { store, mut state } = self;
        loop {
            state.start_visits(store).await?;
            let mut next = tokio::select! {
                first = state.visits.join_next() => if first.is_none() { break } else { first },
                () = state.fetcher.long_pause.notified() => None,
            };
            // One transaction for all that has finished: syncing is the cost of a commit.
            let mut change = store.change().await?;
            if next.is_none() {
                for (host, pace) in state.fetcher.paces() {
                    change.put_pace(&host, pace).await?;
                }
            }
            while let Some(finished) = next {
                let (visit, found) = finished?;
                state.record(&mut change, visit, found).await?;
                next = state.visits.try_join_next();
            }
            change.commit().await?;
        }
        // Too few failures to end the crawl early may still be an outage, if nothing came after them.
        let mut change = store.change().await?;
        for streak in change.suspects().await? {
            let has_served = state.hosts.get(&streak.host).is_some_and(|host| !host.has_served.is_empty());
            match streak.suspicion {
                Suspicion::Unreachable if streak.count > 1 || !has_served => state.halt(&mut change, &streak).await?,
                _ => {}
            }
        }
        for streak in change.suspects().await? {
            change.confirm_failures(&streak.host, streak.kind).await?;
        }
        change.commit().await?;
        Ok(state.outcome)
    }
}

impl RunState<'_> {
    async fn start_visits(&mut self, store: &mut Store) -> Result<()> {
        let room = if self.fetcher.delay > 0.0 { 1 } else { CONNECTIONS as usize };
        let mut starting = Vec::new();
        for (name, host) in self.hosts.iter_mut().filter(|(_, host)| host.may_have_work && !host.is_halted) {
            if host.in_flight.len() >= room || self.visits.len() + starting.len() >= MAX_IN_FLIGHT {
                continue;
            }
            let only_media = self.limit.is_some_and(|limit| self.outcome.articles >= limit);
            let waiting = store.waiting(name, only_media, room).await?;
            host.may_have_work = !waiting.is_empty();
            for request in waiting {
                // Any page in flight may turn out to be an article.
                let is_page = request.kind == RequestKind::Page;
                let is_allowed =
                    !is_page || self.limit.is_none_or(|limit| self.outcome.articles + self.pages_in_flight < limit);
                if is_allowed && host.in_flight.len() < room && host.in_flight.insert(request.id) {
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

    async fn record(&mut self, change: &mut Change<'_>, mut visit: Visit, found: Result<Found, Failure>) -> Result<()> {
        change.put_pace(host_of(visit.url()), self.fetcher.pacer(visit.url()).pace()).await?;
        let request = visit.request.clone();
        let mut links = Links::default();
        let mut is_listing = false;
        let result = match found {
            Err(Failure::Fatal(error)) => return Err(error),
            Err(failure) => Err(failure),
            Ok(Found::NotModified) => Ok(()),
            // A site may set a cookie, and send a browser back to where it was.
            Ok(Found::Redirect(target)) if visit.hops.contains(&target) => {
                Err(Failure::Final("it redirects in a loop".into()))
            }
            Ok(Found::Redirect(_)) if visit.hops.len() >= MAX_REDIRECTS => {
                Err(Failure::Final(format!("it redirects over the limit of {MAX_REDIRECTS} times")))
            }
            // The target is, or will be, fetched under its own name.
            Ok(Found::Redirect(target))
                if request.kind == RequestKind::Page && target != request.url && change.is_queued(&target).await? =>
            {
                Ok(())
            }
            Ok(Found::Redirect(target)) => {
                visit.hops.push(target);
                self.spawn(visit);
                return Ok(());
            }
            Ok(Found::Media(..)) if let Some(first) = self.stand_ins.recognize(&request.url, visit.url()) => {
                let missing = || Err(Failure::Final(stand_ins::REFUSAL.into()));
                if first != request.url {
                    change.forget_media(&first).await?;
                    change.queue(std::slice::from_ref(&first), RequestKind::Media, None, 0).await?;
                    change.settle(&first, &verdict(&missing())).await?;
                }
                missing()
            }
            Ok(Found::Media(digest, validators)) => {
                change.put_media(&request.url, MediaRow { digest, is_blob: true }).await?;
                change.stamp(&request.url, &validators).await?;
                self.outcome.media += 1;
                Ok(())
            }
            Ok(Found::Page { content, compressed, validators }) => {
                let url = visit.url();
                let article = if let Content::Article(article, _) = &content { Some(article.revision) } else { None };
                is_listing = matches!(content, Content::Listing(_));
                let page = Page { url, seed: &request.seed, depth: request.depth };
                let rules = Rules { wants: self.wants, obeys_noai: self.fetcher.obeys_noai };
                let result = page.enter(change, rules, content, &mut links).await?;
                if *url != request.url {
                    // What is known of the page now stands under the address that gave it.
                    change.forget(&request.url, None).await?;
                    change.queue(std::slice::from_ref(url), request.kind, Some(request.seed.id), request.depth).await?;
                    change.settle(&request.url, &verdict(&Ok(()))).await?;
                }
                // A block page must not replace a good copy, nor lend its ETag to the next request.
                let is_unreadable = matches!(result, Err(Failure::Unreadable(_)));
                if !(is_unreadable && change.has_page(url).await?) {
                    change.put_page(url, article.flatten(), &compressed).await?;
                    change.stamp(url, &if is_unreadable { Default::default() } else { validators }).await?;
                }
                if article.is_some() && result.is_ok() {
                    self.outcome.articles += 1;
                }
                visit.request.url = url.clone();
                result
            }
        };
        self.finish(&request, links);
        self.judge(change, &visit.request, result, is_listing).await
    }

    /// Frees the request's place, and wakes the hosts that its links lead to.
    fn finish(&mut self, request: &Request, links: Links) {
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

    /// Settles a request, and halts its host if failures there look like the site's.
    async fn judge(
        &mut self,
        change: &mut Change<'_>,
        request: &Request,
        result: Result<(), Failure>,
        is_listing: bool,
    ) -> Result<()> {
        let name = host_of(&request.url);
        let mut fetched = verdict(&result);
        let host = self.host(name);
        if matches!(result, Err(Failure::NeedsPermission)) || (host.is_halted && fetched.suspicion.is_some()) {
            host.is_halted = true;
            let notice = permission::NOTICE.to_owned();
            if fetched.suspicion.is_none() && !self.outcome.halts.contains(&notice) {
                self.outcome.halts.push(notice);
            }
            return Ok(());
        }
        // A second failure on a host that works is the address's own.
        if request.was_put_back && host.has_served.contains(&request.kind) {
            fetched.suspicion = None;
        }
        // A listing that still parses says nothing of whether articles do.
        if result.is_ok() && !is_listing {
            host.has_served.insert(request.kind);
            change.confirm_failures(name, request.kind).await?;
        }
        change.settle(&request.url, &fetched).await?;
        if fetched.suspicion.is_some() {
            let is_long = |streak: &Streak| match streak.suspicion {
                Suspicion::Unreachable => streak.count >= UNREACHABLE_IN_A_ROW,
                Suspicion::Unreadable => streak.count >= UNREADABLE_IN_A_ROW,
            };
            if let Some(streak) = change.suspects().await?.into_iter().find(is_long) {
                self.halt(change, &streak).await?;
            }
        }
        Ok(())
    }

    async fn halt(&mut self, change: &mut Change<'_>, streak: &Streak) -> Result<()> {
        change.put_back(&streak.host).await?;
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

    fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.entry(name.to_owned()).or_default()
    }
}
