//! Writes what a page held into the store, together with the addresses that it leads to.

use anyhow::Result;
use hvo_core::procedure::{Procedure, Step};
use hvo_source::page::Refusal;
use url::Url;

use super::fetch::Failure;
use super::noai::{self, Reserved};
use super::visit::Content;
use crate::curate::Wants;
use crate::store::{Change, Fetched, RequestKind, Seed, State, StoredPage, Suspicion};

/// Listings within listings. wikiHow's categories go about 8 deep.
const MAX_DEPTH: u32 = 32;

/// The links that were found, and how many of them were new.
#[derive(Default)]
pub struct Links {
    pub found: Vec<Url>,
    pub new: u64,
}

/// What is taken of a page.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub wants: Wants<'a>,
    pub obeys_noai: bool,
}

pub struct Page<'a> {
    pub url: &'a Url,
    pub seed: &'a Seed,
    pub depth: u32,
}

impl Page<'_> {
    /// A page that cannot be read leaves the procedures that it gave before.
    pub async fn enter(
        &self,
        change: &mut Change<'_>,
        Rules { wants, obeys_noai }: Rules<'_>,
        content: Content,
        links: &mut Links,
    ) -> Result<Result<(), Failure>> {
        let mut queue = async |change: &mut Change<'_>, urls: Vec<Url>, kind, seed, depth| {
            links.new += change.queue(&urls, kind, seed, depth).await?;
            links.found.extend(urls);
            anyhow::Ok(())
        };
        match content {
            Content::Refused(Refusal::NotAnArticle(reason)) => return Ok(Err(Failure::Final(reason))),
            Content::Refused(Refusal::Unrecognized(reason)) => return Ok(Err(Failure::Unreadable(reason))),
            Content::Moved(target) => {
                return Ok(Err(Failure::Final(format!("it has moved to {target}; crawl with --refresh"))));
            }
            Content::Listing(_) if self.depth >= MAX_DEPTH => {
                return Ok(Err(Failure::Final(format!("it is a listing nested over the limit of {MAX_DEPTH} deep"))));
            }
            Content::Listing(listing) => {
                queue(change, listing.entries, RequestKind::Page, Some(self.seed.id), self.depth + 1).await?;
                queue(change, listing.continuations, RequestKind::Page, Some(self.seed.id), self.depth).await?;
            }
            Content::Article(mut article, reserved) => {
                change.forget(self.url, None).await?;
                match if obeys_noai { reserved } else { Reserved::Nothing } {
                    Reserved::All => return Ok(Err(Failure::Skipped(noai::REFUSAL.into()))),
                    Reserved::Media => article.procedures.iter_mut().for_each(leave_out_media),
                    Reserved::Nothing => {}
                }
                if let Some(category) = &self.seed.category
                    && !article.procedures.iter().any(|procedure| procedure.is_in_category(category))
                {
                    return Ok(Err(Failure::Skipped(format!("it is not in the category {category}"))));
                }
                let collection = self.seed.collection.as_deref().or(self.url.host_str()).unwrap_or_default();
                change.put_procedures(collection, self.url, &article.procedures).await?;
                let media =
                    article.procedures.iter().flat_map(|procedure| wants.downloads(collection, procedure)).collect();
                queue(change, media, RequestKind::Media, None, 0).await?;
            }
        }
        Ok(Ok(()))
    }
}

fn leave_out_media(procedure: &mut Procedure) {
    let text_alone = |step: &Step| Step { headline: step.headline.clone(), text: step.text.clone(), ..Step::default() };
    procedure.steps = procedure.steps.iter().map(text_alone).collect();
}

/// Applies today's parser, and its seed's choices, to a stored page.
pub async fn reread(change: &mut Change<'_>, rules: Rules<'_>, stored: &StoredPage) -> Result<()> {
    let content = Content::of(&stored.body()?, &stored.url);
    let page = Page { url: &stored.url, seed: &stored.seed, depth: stored.depth };
    let result = page.enter(change, rules, content, &mut Links::default()).await?;
    if stored.is_waiting {
        return Ok(());
    }
    change.settle(&stored.url, &Fetched { suspicion: None, ..verdict(&result) }).await
}

pub fn verdict(result: &Result<(), Failure>) -> Fetched {
    let (state, reason, suspicion) = match result {
        Ok(()) => (State::Done, None, None),
        Err(Failure::Unreachable(reason)) => (State::Failed, Some(reason), Some(Suspicion::Unreachable)),
        Err(Failure::Unreadable(reason)) => (State::Failed, Some(reason), Some(Suspicion::Unreadable)),
        Err(Failure::Final(reason)) => (State::Failed, Some(reason), None),
        Err(Failure::Skipped(reason)) => (State::Skipped, Some(reason), None),
        Err(Failure::NeedsPermission | Failure::Fatal(_)) => (State::Waiting, None, None),
    };
    Fetched { state, reason: reason.cloned(), suspicion }
}
