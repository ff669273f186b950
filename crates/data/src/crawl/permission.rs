//! wikiHow requires written permission to crawl, so hvo states its terms before sending any request.

use url::Url;

/// The name under which the store remembers the permission.
pub const SITE: &str = "wikihow";

pub const NOTICE: &str = "\
wikiHow's terms of use forbid scraping its content for machine learning without its written permission, so hvo has \
asked it for nothing.
Ask for permission at wiki@wikihow.com. Once you have it, run this again with --have-permission; the workspace \
remembers that.
Without it, `hvo import` reads your own material and published datasets: WikiHVO's release, Zhang et al., RecipeQA, \
Koupaee and Wang's table, YouCook2 and COIN.";

/// Covers the language and topic sites (de.wikihow.com, wikihow.com.tr, wikihow.tech, wikihowfarsi.com), and the
/// host of their media.
pub fn is_needed_for(url: &Url) -> bool {
    url.domain()
        .is_some_and(|domain| domain.split('.').any(|label| label.starts_with("wikihow") || label == "whstatic"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wikihow_host_needs_permission_and_no_other() {
        let is_needed = |host: &str| is_needed_for(&format!("https://{host}/wikihow").parse().unwrap());
        for host in [
            "www.wikihow.com",
            "WikiHow.com.",
            "de.wikihow.com",
            "www.wikihow.com.tr",
            "www.wikihowfarsi.com",
            "vid1.whstatic.com",
        ] {
            assert!(is_needed(host), "{host}");
        }
        for host in ["127.0.0.1:8000", "howto.example", "wikihow.com@howto.example"] {
            assert!(!is_needed(host), "{host}");
        }
    }
}
