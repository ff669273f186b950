use anyhow::Result;
use hvo_data::crawl::{CrawlOptions, crawl, seeds_of};
use hvo_data::curate::Requirement;
use hvo_source::page::web_link;

use super::context::{Context, UsageError};

/// Fetch articles, categories or sitemaps into the store, with their media
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo crawl https://howto.example/sitemap.xml --limit 100
  hvo crawl                  (finishes whatever is waiting)")]
pub struct Args {
    /// Articles, categories or sitemaps, or files with one URL on each line
    #[arg(value_name = "URL")]
    starts: Vec<String>,
    /// Seconds between requests to one host. With 0, a host gets 8 requests at a time [default: 3]
    #[arg(long, value_name = "SECONDS")]
    delay: Option<f64>,
    /// Stop after this many articles, and their media
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The collection to put the procedures in [default: the site's host]
    #[arg(long, value_name = "NAME", requires = "starts", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    collection: Option<String>,
    /// Keep only the articles of this category, such as "Food and Entertaining"
    #[arg(long, value_name = "NAME")]
    category: Option<String>,
    /// Fetch only the media that datasets requiring this can use
    #[arg(long, value_name = "MEDIUM")]
    require: Option<Requirement>,
    /// Declare that you have wikiHow's written permission. The workspace remembers it
    #[arg(long)]
    have_permission: bool,
    /// Let links lead to this host, though it is private or loopback. The workspace remembers it
    #[arg(long, value_name = "HOST", value_parser = host_named)]
    allow_host: Vec<String>,
    /// Revoke what --allow-host, or a crawl that started at this host, has allowed
    #[arg(long, value_name = "HOST", value_parser = host_named)]
    disallow_host: Vec<String>,
    /// Request the failed URLs again
    #[arg(long)]
    retry_failed: bool,
    /// Request the fetched URLs again, and download those that have changed
    #[arg(long)]
    refresh: bool,
    /// Parse the stored pages again, without the network
    #[arg(long, conflicts_with_all = ["retry_failed", "refresh", "limit"])]
    reparse: bool,
}

impl Args {
    pub fn run(self, mut context: Context) -> Result<()> {
        context.set("crawl.delay", self.delay)?;
        context.require(self.require)?;
        let plan = CrawlOptions {
            seeds: seeds_of(&self.starts).map_err(UsageError)?,
            collection: self.collection,
            category: self.category,
            limit: self.limit,
            allowed_hosts: self.allow_host,
            disallowed_hosts: self.disallow_host,
            has_permission: self.have_permission,
            retry_failed: self.retry_failed,
            refresh: self.refresh,
            reparse: self.reparse,
        };
        let crawled = crawl(&context.workspace, &context.settings.crawl, context.settings.wants(), plan)?;
        context.out.show(&crawled)?;
        crawled.ensure_success(&context.command_line("status"))?;
        context.suggest(if self.reparse && crawled.waiting > 0 { "crawl" } else { "build" });
        Ok(())
    }
}

pub fn host_named(text: &str) -> Result<String, String> {
    let url = web_link(None, text).or_else(|| web_link(None, &format!("http://{text}")));
    url.and_then(|url| url.host_str().map(str::to_owned)).ok_or("expected a host name or address".into())
}
