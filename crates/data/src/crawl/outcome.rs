//! The summary of a crawl, as JSON and as text.

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, bail, ensure};
use hvo_core::console::{count, note};
use serde::Serialize;

use crate::store::Totals;

#[derive(Debug, Default, Serialize)]
pub struct CrawlCounts {
    #[serde(rename = "articles_fetched")]
    pub articles: usize,
    #[serde(rename = "media_fetched")]
    pub media: usize,
    /// A message for each host that was abandoned with URLs still waiting.
    #[serde(skip)]
    pub halts: Vec<String>,
}

#[derive(Serialize)]
pub struct Crawled {
    #[serde(flatten)]
    pub totals: Totals,
    pub waiting: u64,
    #[serde(flatten)]
    pub(super) outcome: CrawlCounts,
    /// The number of media that were not fetched because no dataset can use them.
    pub(super) media_not_needed: usize,
    /// An example URL of the most common failure, with the reason.
    #[serde(skip)]
    pub(super) commonest_failure: Option<String>,
}

impl Crawled {
    /// `status` is the command to suggest for details.
    pub fn ensure_success(&self, status: &str) -> Result<()> {
        ensure!(self.outcome.halts.is_empty(), self.outcome.halts.join("\n"));
        if self.totals.procedures == 0 && self.waiting == 0 {
            let failure = self.commonest_failure.as_ref().map(|failure| format!(" ({failure})"));
            bail!("the crawl found no procedure{}. See `{status}`", failure.unwrap_or_default());
        }
        if self.totals.failed > 0 {
            note!("`{status}` says what failed, and why.");
        }
        Ok(())
    }
}

impl Display for Crawled {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let CrawlCounts { articles, media, .. } = self.outcome;
        write!(out, "Fetched {} and {}", count(articles, "article"), count(media, "media file"))?;
        if self.media_not_needed > 0 {
            write!(out, ", and left {} that no dataset can use", self.media_not_needed)?;
        }
        let procedures = count(self.totals.procedures, "procedure");
        write!(out, ".\nThe store has {procedures}; {} failed, {} waiting.", self.totals.failed, self.waiting)
    }
}
