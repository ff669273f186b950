//! Pages that list other pages: sitemaps and wikiHow's categories.

use anyhow::{Context, Result, ensure};
use quick_xml::Reader;
use quick_xml::events::Event;
use scraper::Html;
use url::Url;

use super::html::selector;
use super::page::{base_of, web_link};

/// The protocol allows 50,000 entries; some sites overshoot.
const MAX_SITEMAP_ENTRIES: usize = 200_000;
const MAX_CATEGORY_PAGES: u32 = 1_000;

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    /// Articles, and listings nested in this one.
    pub entries: Vec<Url>,
    /// Further pages of this same listing.
    pub continuations: Vec<Url>,
}

/// `None` if `xml` is not a sitemap or an index of sitemaps. Namespaces are ignored, since old ones are still in use.
pub fn sitemap(xml: &str, base: &Url) -> Option<Result<Listing>> {
    let mut reader = Reader::from_str(xml);
    loop {
        match reader.read_event().ok()? {
            Event::Start(root) if is_sitemap_root(&root) => return Some(sitemap_entries(reader, base)),
            Event::Empty(root) if is_sitemap_root(&root) => return Some(Ok(Listing::default())),
            Event::Start(_) | Event::Empty(_) | Event::Eof => return None,
            _ => {}
        }
    }
}

fn is_sitemap_root(element: &quick_xml::events::BytesStart) -> bool {
    matches!(element.local_name().into_inner(), "urlset" | "sitemapindex")
}

fn sitemap_entries(mut reader: Reader<&[u8]>, base: &Url) -> Result<Listing> {
    let mut entries = Vec::new();
    let mut depth = 1;
    while depth > 0 {
        match reader.read_event().context("the sitemap is not valid XML")? {
            // Deeper `loc` elements are an entry's images and videos.
            Event::Start(element) if depth == 2 && element.local_name().into_inner() == "loc" => {
                let raw = reader.read_text(element.name()).context("the sitemap is not valid XML")?;
                let raw = raw.trim();
                let link = match raw.strip_prefix("<![CDATA[").and_then(|inner| inner.strip_suffix("]]>")) {
                    Some(literal) => literal.into(),
                    None => quick_xml::escape::unescape(raw).unwrap_or(raw.into()),
                };
                entries.extend(web_link(Some(base), &link));
                ensure!(
                    entries.len() <= MAX_SITEMAP_ENTRIES,
                    "the sitemap is over the limit of {MAX_SITEMAP_ENTRIES} entries"
                );
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            Event::Eof => anyhow::bail!("the sitemap is cut short"),
            _ => {}
        }
    }
    Ok(Listing { entries, continuations: Vec::new() })
}

/// `None` if `page` is not a category or the index of categories.
pub fn category(page: &Html, page_url: &Url) -> Option<Listing> {
    let is_article = page.select(selector!("div.section.steps")).next().is_some();
    page.select(selector!("#cat_all, #subcats, #catlist")).next().filter(|_| !is_article)?;
    let base = base_of(page, Some(page_url));
    let links = |selector| page.select(selector).filter_map(|link| web_link(base.as_ref(), link.attr("href")?));
    let entries: Vec<Url> =
        links(selector!("#cat_all div.responsive_thumb > a, #subcats a.cat_link, #catlist a")).collect();
    // Page 1 is the category's own URL, and a page past the end may keep linking to a next one for ever.
    let is_further_page = |url: &Url| {
        let number = url.query_pairs().find(|(key, _)| key == "pg").and_then(|(_, number)| number.parse().ok());
        !entries.is_empty() && number.is_some_and(|number| (2..=MAX_CATEGORY_PAGES).contains(&number))
    };
    let continuations = links(selector!("#large_pagination a, [rel=next]")).filter(is_further_page).collect();
    Some(Listing { entries, continuations })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(xml: &str) -> Option<Result<Vec<String>>> {
        let listing = sitemap(xml, &"http://howto.example/".parse().unwrap())?;
        Some(
            listing
                .map(|listing| listing.entries.iter().map(|url| url[url::Position::BeforePath..].to_owned()).collect()),
        )
    }

    #[test]
    fn a_sitemap_gives_its_pages_and_not_their_images() {
        let xml = r#"<?xml version="1.0"?><!-- old --><urlset xmlns="http://www.google.com/schemas/sitemap/0.84">
            <url><loc> http://howto.example/A?b=1&amp;c=2 </loc><image:image><image:loc>/a.jpg</image:loc></image:image></url>
            <url><loc><![CDATA[http://howto.example/B&C]]></loc></url><url><loc>file:///etc/passwd</loc></url></urlset>"#;
        assert_eq!(entries(xml).unwrap().unwrap(), ["/A?b=1&c=2", "/B&C"]);
    }

    #[test]
    fn a_cut_sitemap_is_an_error_and_a_page_is_no_sitemap() {
        assert!(entries("<urlset><url><loc>/A</loc></url>").unwrap().is_err());
        assert!(entries("<!DOCTYPE html><html><body><urlset>").is_none());
    }
}
