//! Writes a fetched page's procedures to the store, and queues the URLs that it links to.

use anyhow::Result;
use hvo_core::procedure::{Procedure, Step};
use hvo_source::page::PageError;
use url::Url;

use super::fetch::FetchError;
use super::noai::{self, OptOut};
use super::visit::PageContent;
use crate::curate::DownloadPolicy;
use crate::store::{RequestKind, RequestStatus, Seed, State, StoredPage, Suspicion, Transaction};

/// The deepest nesting of listings that is followed. wikiHow's categories go about 8 deep.
const MAX_DEPTH: u32 = 32;

#[derive(Default)]
pub struct FoundLinks {
    pub found: Vec<Url>,
    pub new: u64,
}

#[derive(Clone, Copy)]
pub struct IngestOptions<'a> {
    pub policy: DownloadPolicy<'a>,
    pub obeys_noai: bool,
}

pub struct Page<'a> {
    pub url: &'a Url,
    pub seed: &'a Seed,
    pub depth: u32,
}

impl Page<'_> {
    /// Stores the page's content. If the page cannot be parsed, its earlier procedures stay in the store.
    pub async fn ingest(
        &self,
        tx: &mut Transaction<'_>,
        IngestOptions { policy, obeys_noai }: IngestOptions<'_>,
        content: PageContent,
        links: &mut FoundLinks,
    ) -> Result<Result<(), FetchError>> {
        let mut queue = async |tx: &mut Transaction<'_>, urls: Vec<Url>, kind, seed, depth| {
            links.new += tx.queue(&urls, kind, seed, depth).await?;
            links.found.extend(urls);
            anyhow::Ok(())
        };
        match content {
            PageContent::Refused(PageError::NotAnArticle(reason)) => return Ok(Err(FetchError::Final(reason))),
            PageContent::Refused(PageError::Unrecognized(reason)) => return Ok(Err(FetchError::Unreadable(reason))),
            PageContent::Moved(target) => {
                return Ok(Err(FetchError::Final(format!("it has moved to {target}; crawl with --refresh"))));
            }
            PageContent::Listing(_) if self.depth >= MAX_DEPTH => {
                return Ok(Err(FetchError::Final(format!(
                    "it is a listing nested over the limit of {MAX_DEPTH} deep"
                ))));
            }
            PageContent::Listing(listing) => {
                queue(tx, listing.entries, RequestKind::Page, Some(self.seed.id), self.depth + 1).await?;
                queue(tx, listing.continuations, RequestKind::Page, Some(self.seed.id), self.depth).await?;
            }
            PageContent::Article(mut article, opt_out) => {
                tx.forget(self.url, None).await?;
                match if obeys_noai { opt_out } else { OptOut::Nothing } {
                    OptOut::All => return Ok(Err(FetchError::Skipped(noai::REFUSAL.into()))),
                    OptOut::Media => article.procedures.iter_mut().for_each(leave_out_media),
                    OptOut::Nothing => {}
                }
                if let Some(category) = &self.seed.category
                    && !article.procedures.iter().any(|procedure| procedure.is_in_category(category))
                {
                    return Ok(Err(FetchError::Skipped(format!("it is not in the category {category}"))));
                }
                let collection = self.seed.collection.as_deref().or(self.url.host_str()).unwrap_or_default();
                tx.put_procedures(collection, self.url, &article.procedures).await?;
                let media =
                    article.procedures.iter().flat_map(|procedure| policy.downloads(collection, procedure)).collect();
                queue(tx, media, RequestKind::Media, None, 0).await?;
            }
        }
        Ok(Ok(()))
    }
}

fn leave_out_media(procedure: &mut Procedure) {
    let text_alone = |step: &Step| Step { headline: step.headline.clone(), text: step.text.clone(), ..Step::default() };
    procedure.steps = procedure.steps.iter().map(text_alone).collect();
}

/// Parses a stored page again, with the current parser and its seed's current options.
pub async fn reparse_page(tx: &mut Transaction<'_>, rules: IngestOptions<'_>, stored: &StoredPage) -> Result<()> {
    let content = PageContent::of(&stored.body()?, &stored.url);
    let page = Page { url: &stored.url, seed: &stored.seed, depth: stored.depth };
    let result = page.ingest(tx, rules, content, &mut FoundLinks::default()).await?;
    if stored.is_waiting {
        return Ok(());
    }
    tx.set_status(&stored.url, &RequestStatus { suspicion: None, ..status_of(&result) }).await
}

pub fn status_of(result: &Result<(), FetchError>) -> RequestStatus {
    let (state, reason, suspicion) = match result {
        Ok(()) => (State::Done, None, None),
        Err(FetchError::Unreachable(reason)) => (State::Failed, Some(reason), Some(Suspicion::Unreachable)),
        Err(FetchError::Unreadable(reason)) => (State::Failed, Some(reason), Some(Suspicion::Unreadable)),
        Err(FetchError::Final(reason)) => (State::Failed, Some(reason), None),
        Err(FetchError::Skipped(reason)) => (State::Skipped, Some(reason), None),
        Err(FetchError::NeedsPermission | FetchError::Fatal(_)) => (State::Waiting, None, None),
    };
    RequestStatus { state, reason: reason.cloned(), suspicion }
}
