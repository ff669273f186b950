//! Fetches and parses one request. Visits run concurrently, and never touch the store.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use hvo_core::workspace::digest::Digest;
use hvo_source::html;
use hvo_source::listing::{self, Listing};
use hvo_source::page::{self, Article, PageError};
use url::Url;

use super::fetch::{Answer, FetchError, Fetcher, MAX_PAGE_BYTES, Purpose};
use super::noai::OptOut;
use crate::store::{Request, RequestKind, Validators, compress_page};

pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Visit {
    pub request: Request,
    /// The URLs that redirects have led to so far.
    pub hops: Vec<Url>,
}

pub enum Reply {
    Redirect(Url),
    NotModified,
    Media(Digest, Validators),
    Page { content: PageContent, compressed: Vec<u8>, validators: Validators },
}

pub enum PageContent {
    Listing(Listing),
    Article(Article, OptOut),
    /// The page only redirects, with a meta refresh tag.
    Moved(Url),
    Refused(PageError),
}

impl Visit {
    pub fn url(&self) -> &Url {
        self.hops.last().unwrap_or(&self.request.url)
    }

    pub async fn make(&self, fetcher: Arc<Fetcher>) -> Result<Reply, FetchError> {
        let purpose = if self.request.kind == RequestKind::Media { Purpose::Media } else { Purpose::Page };
        match fetcher.get(self.url(), purpose, &self.request.validators).await? {
            Answer::Redirect(target) => Ok(Reply::Redirect(target)),
            Answer::NotModified => Ok(Reply::NotModified),
            Answer::Blob(digest, validators) => Ok(Reply::Media(digest, validators)),
            Answer::Body(body, validators) => {
                let url = self.url().clone();
                let digest_page = move || {
                    anyhow::Ok(match PageContent::of(&body, &url) {
                        PageContent::Moved(target) => Reply::Redirect(target),
                        content => Reply::Page { content, compressed: compress_page(&body)?, validators },
                    })
                };
                let found = tokio::task::spawn_blocking(digest_page).await;
                found.map_err(|_| FetchError::Final("the parser failed on it".into()))?.map_err(FetchError::Fatal)
            }
        }
    }
}

impl PageContent {
    pub fn of(body: &[u8], url: &Url) -> Self {
        Self::try_of(body, url).unwrap_or_else(|cause| Self::Refused(PageError::Unrecognized(format!("{cause:#}"))))
    }

    fn try_of(body: &[u8], url: &Url) -> Result<Self> {
        let mut unzipped = Vec::new();
        if body.starts_with(&GZIP_MAGIC) {
            MultiGzDecoder::new(body)
                .take(MAX_PAGE_BYTES + 1)
                .read_to_end(&mut unzipped)
                .context("its gzip is damaged")?;
            ensure!(
                unzipped.len() as u64 <= MAX_PAGE_BYTES,
                "it unzips to over the limit of {} MB",
                MAX_PAGE_BYTES >> 20
            );
        }
        let text = &html::text_in(if unzipped.is_empty() { body } else { &unzipped })?;
        if let Some(sitemap) = listing::sitemap(text, url) {
            return sitemap.map(Self::Listing);
        }
        let page = html::parse(text)?;
        Ok(match listing::category(&page, url) {
            Some(category) => Self::Listing(category),
            None => match page::read(&page, Some(url)) {
                Ok(article) => Self::Article(article, OptOut::in_page(&page)),
                Err(refusal) => page::refresh_of(&page, url)
                    .filter(|target| target != url)
                    .map_or(Self::Refused(refusal), Self::Moved),
            },
        })
    }
}
