use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::json;
use url::Url;

use super::context::{Context, WrongUsage, block_on};
use crate::console::{count, note};
use crate::crawl::{Plan, crawl};
use crate::curate::{Requirement, Wants};
use crate::source::page::web_link;
use crate::source::read_text;
use crate::store::Store;

/// Fetch articles, categories or sitemaps into the store, with their media
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvo crawl https://howto.example/sitemap.xml --limit 100
  hvo crawl                  (finishes whatever is waiting)")]
pub struct Args {
    /// Articles, categories or sitemaps, or files with one address to a line
    #[arg(value_name = "URL")]
    starts: Vec<String>,
    /// Seconds between requests to one host [default: 3]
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
    /// Let links lead to this host, though it is private or loopback
    #[arg(long, value_name = "HOST", value_parser = host_named)]
    allow_host: Vec<String>,
    /// Ask again for what failed
    #[arg(long)]
    retry_failed: bool,
    /// Ask again, only if changed, for what was fetched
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
        let seeds =
            self.starts.iter().map(|start| addresses_in(start)).collect::<Result<Vec<_>>>().map_err(WrongUsage)?;
        let plan = Plan {
            seeds: seeds.concat(),
            collection: self.collection,
            category: self.category,
            limit: self.limit,
            allowed_hosts: self.allow_host,
            has_permission: self.have_permission,
            retry_failed: self.retry_failed,
            refresh: self.refresh,
            reparse: self.reparse,
        };
        let (outcome, totals) = block_on(async {
            let mut store = Store::write(&context.workspace).await?;
            let outcome =
                crawl(&mut store, &context.workspace, &context.settings.crawl, Wants(&context.settings), plan).await?;
            Ok((outcome, store.totals().await?))
        })?;

        let result = json!({
            "procedures": totals.procedures, "failed": totals.failed, "waiting": outcome.waiting,
            "articles_fetched": outcome.articles, "media_fetched": outcome.media, "media_not_needed": outcome.media_not_needed,
        });
        context.out.result(&result, || {
            let (articles, media) = (count(outcome.articles, "article"), count(outcome.media, "media file"));
            let not_needed = Some(outcome.media_not_needed).filter(|&files| files > 0);
            let not_needed =
                not_needed.map(|files| format!(", and left {files} that no dataset can use")).unwrap_or_default();
            let procedures = count(totals.procedures, "procedure");
            format!(
                "Fetched {articles} and {media}{not_needed}.\nThe store has {procedures}; {} failed, {} waiting.",
                totals.failed, outcome.waiting
            )
        })?;
        let status = context.command_line("status");
        if !outcome.halts.is_empty() {
            bail!(outcome.halts.join("\n"));
        }
        if totals.procedures == 0 && outcome.waiting == 0 {
            let reasons = block_on(async { Store::read(&context.workspace).await?.tallies().await })?;
            let commonest =
                reasons.into_iter().find_map(|tally| Some(format!(" ({}: {})", tally.example, tally.reason?)));
            bail!("the crawl found no procedure{}. See `{status}`", commonest.unwrap_or_default());
        }
        if totals.failed > 0 {
            note!("`{status}` says what failed, and why.");
        }
        context.suggest(if self.reparse && outcome.waiting > 0 { "crawl" } else { "build" });
        Ok(())
    }
}

fn addresses_in(start: &str) -> Result<Vec<Url>> {
    let address = |text: &str| {
        web_link(None, text).ok_or_else(|| anyhow!("{text:?} is not an address that starts with http:// or https://"))
    };
    if !(start == "-" || Path::new(start).is_file()) {
        return Ok(vec![address(start).map_err(|error| anyhow!("{error}, nor a file of them"))?]);
    }
    let text = read_text(Path::new(start))?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(|line| line.trim().trim_matches('"')));
    let listed = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let urls: Vec<Url> = listed
        .map(|(number, line)| address(line).with_context(|| format!("{start}, line {number}")))
        .collect::<Result<_>>()?;
    ensure!(!urls.is_empty(), "{start} lists no address");
    Ok(urls)
}

fn host_named(text: &str) -> Result<String, String> {
    let url = web_link(None, text).or_else(|| web_link(None, &format!("http://{text}")));
    url.and_then(|url| url.host_str().map(str::to_owned)).ok_or("expected a host name or address".into())
}
