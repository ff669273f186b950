//! Reads the seed URLs at which a crawl starts.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hvo_source::page::web_link;
use hvo_source::read_text;
use itertools::Itertools;
use url::Url;

/// Each of `starts` is a URL, or a file with one URL on each line.
pub fn seeds_of(starts: &[String]) -> Result<Vec<Url>> {
    starts.iter().map(|start| urls_in(start)).flatten_ok().collect()
}

fn urls_in(start: &str) -> Result<Vec<Url>> {
    let parse_url = |text: &str| {
        web_link(None, text).ok_or_else(|| anyhow!("{text:?} is not a URL that starts with http:// or https://"))
    };
    if !(start == "-" || Path::new(start).is_file()) {
        return Ok(vec![parse_url(start).map_err(|error| anyhow!("{error}, nor a file of them"))?]);
    }
    let text = read_text(Path::new(start))?;
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(|line| line.trim().trim_matches('"')));
    let listed = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let urls: Vec<Url> = listed
        .map(|(number, line)| parse_url(line).with_context(|| format!("{start}, line {number}")))
        .collect::<Result<_>>()?;
    ensure!(!urls.is_empty(), "{start} lists no URL");
    Ok(urls)
}
