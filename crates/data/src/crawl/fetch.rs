//! Fetches one URL, subject to the checks for permission, private hosts, robots.txt and the rate limit.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hvo_core::console::note;
use hvo_core::retry::{Backoff, retry};
use hvo_core::workspace::digest::Digest;
use hvo_source::page::web_link;
use reqwest::header::{self, HeaderName};
use reqwest::{Client, Response, StatusCode};
use tokio::sync::Notify;
use url::Url;

use super::address::{self, AddressGuard};
use super::noai::{self, OptOut};
use super::rate_limit::RateLimiter;
use super::robots::{self, Robots};
use super::{CrawlSettings, permission};
use crate::requests::retry_after;
use crate::store::{Blobs, RateLimit, Validators, host_of};

pub const MAX_REDIRECTS: usize = 10;
/// This is the sitemap protocol's limit, after any decompression. HTML has a lower one.
pub const MAX_PAGE_BYTES: u64 = 50 << 20;
const MAX_MEDIA_BYTES: u64 = 1 << 30;
/// A whole response may take this many times the `timeout` setting, which stops one that trickles.
const TIMEOUTS_PER_RESPONSE: u32 = 20;

/// A URL is tried this often. A host that says "too many requests" gets more, since that can last half an hour.
const TRIES: u32 = 5;
const TRIES_WHEN_THROTTLED: u32 = 10;
/// The backoff starts at the crawl delay, doubles with each try, and stays within these seconds.
const BACKOFF: std::ops::RangeInclusive<f64> = 0.05..=900.0;
/// A pause of more seconds than this is announced, so that it does not look like a hang.
const QUIET_PAUSE: f64 = 30.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Robots,
    Page,
    Media,
}

pub enum Answer {
    Redirect(Url),
    NotModified,
    Body(Vec<u8>, Validators),
    Blob(Digest, Validators),
}

/// Reasons leave out the URL, so that `hvo status` can count similar failures together.
#[derive(Debug)]
pub enum FetchError {
    /// Every try ended without a response, or with a server error.
    Unreachable(String),
    /// The response may be a block page or a new layout.
    Unreadable(String),
    /// The fault certainly lies with this URL, and not with its host.
    Final(String),
    Skipped(String),
    NeedsPermission,
    /// A local fault, such as a full disk, ends the crawl and marks no URL as failed.
    Fatal(anyhow::Error),
}

/// Why one try failed. Only a transient error is retried, and `retry_after` is in seconds.
enum RetryError {
    Transient { reason: String, is_throttled: bool, retry_after: Option<f64> },
    Permanent(FetchError),
}

impl From<reqwest::Error> for RetryError {
    fn from(error: reqwest::Error) -> Self {
        let is_timeout = error.is_timeout();
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        let reason = if is_timeout { "timed out".into() } else { format!("the connection failed: {cause}") };
        Self::Transient { reason, is_throttled: false, retry_after: None }
    }
}

pub struct Fetcher {
    client: Client,
    pub user_agent: String,
    guard: AddressGuard,
    robots: Robots,
    limiters: Mutex<HashMap<String, Arc<RateLimiter>>>,
    earlier_limits: HashMap<String, RateLimit>,
    pub delay: f64,
    has_permission: bool,
    pub obeys_noai: bool,
    blobs: Blobs,
    /// This is signalled when a long pause begins, so that the pause is stored while its request is in flight.
    pub long_pause: Notify,
}

impl Fetcher {
    pub fn new(
        settings: &CrawlSettings,
        named_hosts: HashSet<String>,
        earlier_limits: HashMap<String, RateLimit>,
        has_permission: bool,
        blobs: Blobs,
    ) -> Result<Self> {
        let guard = AddressGuard::new(named_hosts);
        let timeout = Duration::from_secs_f64(settings.timeout);
        let client = Client::builder()
            .user_agent(settings.user_agent())
            // Each redirect must pass the checks again.
            .redirect(reqwest::redirect::Policy::none())
            .cookie_store(true)
            .dns_resolver(guard.clone())
            .connect_timeout(timeout)
            .read_timeout(timeout)
            .timeout(timeout * TIMEOUTS_PER_RESPONSE)
            .build()
            .context("cannot set up HTTP; is the package ca-certificates installed?")?;
        let robots = Robots::default();
        let limiters = Mutex::default();
        let user_agent = settings.user_agent();
        Ok(Self {
            client,
            user_agent,
            guard,
            robots,
            limiters,
            earlier_limits,
            delay: settings.delay,
            has_permission,
            obeys_noai: settings.obey_noai,
            blobs,
            long_pause: Notify::new(),
        })
    }

    pub fn limiter(&self, url: &Url) -> Arc<RateLimiter> {
        let not_before = self.earlier_limits.get(host_of(url)).map_or(0.0, |rate| rate.not_before);
        let new = || Arc::new(RateLimiter::new(RateLimit { delay: self.delay, not_before }));
        self.limiters
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(host_of(url).to_owned())
            .or_insert_with(new)
            .clone()
    }

    pub fn rate_limits(&self) -> Vec<(String, RateLimit)> {
        let limiters = self.limiters.lock().unwrap_or_else(PoisonError::into_inner);
        limiters.iter().map(|(host, limiter)| (host.clone(), limiter.rate())).collect()
    }

    pub async fn get(&self, url: &Url, purpose: Purpose, validators: &Validators) -> Result<Answer, FetchError> {
        self.admit(url).await?;
        self.robots.check(self, url).await?;
        self.get_regardless_of_robots(url, purpose, validators).await
    }

    async fn admit(&self, url: &Url) -> Result<(), FetchError> {
        if !self.has_permission && permission::is_needed_for(url) {
            return Err(FetchError::NeedsPermission);
        }
        if self.guard.allows(url).await { Ok(()) } else { Err(FetchError::Skipped(address::REFUSAL.into())) }
    }

    pub async fn get_regardless_of_robots(
        &self,
        url: &Url,
        purpose: Purpose,
        validators: &Validators,
    ) -> Result<Answer, FetchError> {
        self.admit(url).await?;
        let limiter = self.limiter(url);
        // The error holds the permit, so that no other request slips in before the host is paused.
        let attempt = || async {
            let permit = limiter.acquire().await;
            self.try_once(url, purpose, validators).await.map_err(|error| (error, permit))
        };
        let backoff = |(error, _): &(RetryError, _)| {
            let &RetryError::Transient { is_throttled, retry_after, .. } = error else { return None };
            Some(Backoff {
                tries: if is_throttled { TRIES_WHEN_THROTTLED } else { TRIES },
                first_delay: limiter.rate().delay.max(if is_throttled { 1.0 } else { *BACKOFF.start() }),
                max_delay: retry_after.unwrap_or(*BACKOFF.end()),
                retry_after,
                made_progress: false,
            })
        };
        // The whole host waits, because overload shows as a timeout as often as it does as a status.
        let pause = |(error, _): &(RetryError, _), delay, _| {
            limiter.pause(delay);
            if let RetryError::Transient { reason, .. } = error
                && delay > QUIET_PAUSE
            {
                note!("{}: {reason}; pausing this host for {delay:.0} s", host_of(url));
                self.long_pause.notify_one();
            }
        };
        retry(attempt, backoff, pause).await.map_err(|(error, _)| match error {
            RetryError::Transient { reason, .. } => FetchError::Unreachable(reason),
            RetryError::Permanent(failure) => failure,
        })
    }

    async fn try_once(&self, url: &Url, purpose: Purpose, validators: &Validators) -> Result<Answer, RetryError> {
        let conditions =
            [(header::IF_NONE_MATCH, &validators.etag), (header::IF_MODIFIED_SINCE, &validators.last_modified)];
        let conditions: Vec<_> =
            conditions.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
        let is_conditional = !conditions.is_empty();
        let request = conditions
            .into_iter()
            .fold(self.client.get(url.clone()), |request, (name, value)| request.header(name, value));
        let response = request.send().await?;

        let status = response.status();
        let reason = format!("HTTP {}", response.status());
        match status.as_u16() {
            200 | 203 => self.receive(response, purpose).await,
            304 if is_conditional => Ok(Answer::NotModified),
            301 | 302 | 303 | 307 | 308 => {
                let target =
                    header_text(&response, header::LOCATION).and_then(|location| web_link(Some(url), &location));
                target
                    .map(Answer::Redirect)
                    .ok_or(RetryError::Permanent(FetchError::Final("it redirects to no http or https URL".into())))
            }
            408 | 425 | 429 | 500.. => {
                let retry_after = header_text(&response, header::RETRY_AFTER).and_then(|header| retry_after(&header));
                Err(RetryError::Transient {
                    reason,
                    is_throttled: status == StatusCode::TOO_MANY_REQUESTS,
                    retry_after,
                })
            }
            404 | 410 => Err(RetryError::Permanent(FetchError::Final(reason))),
            _ => Err(RetryError::Permanent(FetchError::Unreadable(reason))),
        }
    }

    async fn receive(&self, response: Response, purpose: Purpose) -> Result<Answer, RetryError> {
        let [etag, last_modified, content_type] =
            [header::ETAG, header::LAST_MODIFIED, header::CONTENT_TYPE].map(|name| header_text(&response, name));
        let validators = Validators { etag, last_modified };
        let fatal = |error: anyhow::Error| RetryError::Permanent(FetchError::Fatal(error));
        // The client removes this header from any response that it has decoded.
        if let Some(encoding) = header_text(&response, header::CONTENT_ENCODING)
            .filter(|name| ["zstd", "compress"].contains(&name.as_str()))
        {
            return Err(RetryError::Permanent(FetchError::Unreadable(format!(
                "its Content-Encoding is {encoding}, which hvo did not ask for"
            ))));
        }
        let directives =
            response.headers().get_all("x-robots-tag").iter().flat_map(|value| value.to_str()).collect::<Vec<_>>();
        let opt_out = OptOut::by(&directives.join(","));
        if purpose == Purpose::Media {
            if self.obeys_noai && opt_out != OptOut::Nothing {
                return Err(RetryError::Permanent(FetchError::Skipped(noai::REFUSAL.into())));
            }
            if content_type.as_ref().is_some_and(|kind| kind.starts_with("text/html")) {
                return Err(RetryError::Permanent(FetchError::Unreadable(
                    "a web page came in place of the clip or image".into(),
                )));
            }
            let mut blob = self.blobs.start().map_err(fatal)?;
            let write = |chunk: &[u8]| blob.write_all(chunk).with_context(|| self.blobs.cannot_write()).map_err(fatal);
            read_body(response, MAX_MEDIA_BYTES, write).await?;
            let digest = tokio::task::block_in_place(|| self.blobs.keep(blob)).map_err(fatal)?;
            return Ok(Answer::Blob(digest, validators));
        }
        let mut body = Vec::new();
        let limit = if purpose == Purpose::Robots { robots::MAX_BYTES } else { MAX_PAGE_BYTES };
        let append = |chunk: &[u8]| {
            body.extend_from_slice(chunk);
            Ok(())
        };
        match read_body(response, limit, append).await {
            // The start of an overlong robots.txt still applies.
            Err(RetryError::Permanent(_)) if purpose == Purpose::Robots => Ok(Answer::Body(body, validators)),
            Ok(()) if purpose == Purpose::Page => {
                add_tags(&mut body, &content_type.unwrap_or_default(), opt_out);
                Ok(Answer::Body(body, validators))
            }
            read => read.map(|()| Answer::Body(body, validators)),
        }
    }
}

/// A page is stored without its headers, so their charset and noai directive are appended as meta tags.
fn add_tags(page: &mut Vec<u8>, content_type: &str, opt_out: OptOut) {
    let is_html = content_type.contains("html") && !page.starts_with(&super::visit::GZIP_MAGIC);
    let charset = content_type.split_once("charset=").filter(|_| str::from_utf8(page).is_err());
    let charset = charset.and_then(|(_, label)| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
    if is_html {
        page.extend(charset.map(|charset| format!("<meta charset={}>", charset.name())).unwrap_or_default().bytes());
        page.extend(opt_out.tag().bytes());
    }
}

/// Counts bytes as they arrive, decompressed: the stated length can be absent or false.
async fn read_body(
    mut response: Response,
    limit: u64,
    mut take: impl FnMut(&[u8]) -> Result<(), RetryError>,
) -> Result<(), RetryError> {
    let mut received = 0;
    while let Some(chunk) = response.chunk().await? {
        take(&chunk)?;
        received += chunk.len() as u64;
        if received > limit {
            return Err(RetryError::Permanent(FetchError::Final(format!(
                "it is over the limit of {} MB",
                limit >> 20
            ))));
        }
    }
    Ok(())
}

/// Sites send UTF-8 in Location, whatever the standard says.
fn header_text(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}
