//! The crawler against sites that behave, and sites that do not.

mod browsing;
mod listings;
mod politeness;
mod recovery;

use serde_json::Value;

use crate::support::Lab;
use crate::support::site::{Asked, Reply, Site, article, sitemap};

/// A site with articles /A0, /A1 and so on in /sitemap.xml. `special` may answer any request in its place.
fn site_of(articles: usize, special: impl Fn(&Asked) -> Option<Reply> + Send + Sync + 'static) -> Site {
    Site::serve(move |asked| {
        special(asked).unwrap_or_else(|| match &asked.path[1..] {
            "sitemap.xml" => Reply::ok(sitemap((0..articles).map(|number| format!("/A{number}")))),
            clip if clip.starts_with("video/") => Reply::ok(format!("the bytes of {clip}")),
            name if name.starts_with('A') => Reply::ok(article(name)),
            _ => Reply::status(404),
        })
    })
}

fn crawl_line(site: &Site) -> String {
    format!("crawl {} --delay 0", site.url("/sitemap.xml"))
}

/// Returns the counts of stored procedures, failed URLs and waiting URLs.
fn totals(report: &Value) -> [u64; 3] {
    ["procedures", "failed", "waiting"].map(|key| report[key].as_u64().unwrap())
}

/// The records of the store, as a text-only dataset's index has them.
fn stored(lab: &Lab) -> Vec<Value> {
    // The clips are not real ones, so the build is kept from looking at them.
    lab.sql("ALTER TABLE media RENAME TO hidden; CREATE TABLE media AS SELECT * FROM hidden LIMIT 0");
    lab.ok("build --require text --split 1:0:0");
    lab.sql("DROP TABLE media; ALTER TABLE hidden RENAME TO media");
    let mut records: Vec<Value> = crate::support::records_in(&lab.read("hvo-data/datasets/wikihvo/index.jsonl"))
        .iter()
        .map(|entry| entry["record"].clone())
        .collect();
    records.sort_by_key(|record| record["id"].to_string());
    records
}

fn stored_ids(lab: &Lab) -> Vec<String> {
    stored(lab).iter().map(|record| record["id"].as_str().unwrap().to_owned()).collect()
}
