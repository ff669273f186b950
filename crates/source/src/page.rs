//! Reads a web page's procedures from wikiHow's markup, or else from schema.org data.

use hvo_core::procedure::Procedure;
use hvo_core::workspace::digest::Digest;
use percent_encoding::percent_decode_str;
use scraper::Html;
use url::Url;

use super::html::selector;
use super::{schema, wikihow};

pub struct Article {
    pub procedures: Vec<Procedure>,
    pub revision: Option<i64>,
}

/// Why a page gives no procedure.
#[derive(Debug, thiserror::Error)]
pub enum PageError {
    /// The page is recognized, and is not an article.
    #[error("{0}")]
    NotAnArticle(String),
    /// It may be a block page, or a layout that hvo does not know.
    #[error("{0}")]
    Unrecognized(String),
}

/// A page that is over a limit, or otherwise faulty, has been recognized.
impl From<anyhow::Error> for PageError {
    fn from(fault: anyhow::Error) -> Self {
        Self::NotAnArticle(format!("{fault:#}"))
    }
}

/// `page_url` is where the page was fetched. Without it, a saved page's canonical link is used.
pub fn read(page: &Html, page_url: Option<&Url>) -> Result<Article, PageError> {
    let link = page.select(selector!("link[rel=canonical]")).next().and_then(|link| link.attr("href"));
    let canonical = link.and_then(|link| web_link(page_url, link));
    let page_url = page_url.or(canonical.as_ref());
    let base = base_of(page, page_url);
    let base = base.as_ref();

    let (mut article, identity) = match wikihow::read(page, base) {
        Err(PageError::Unrecognized(reason)) => {
            let procedures = schema::read(page, base, reason)?;
            (Article { procedures, revision: None }, page_url)
        }
        // wikiHow serves one article under several spellings of its title, so its canonical link is used. Other sites'
        // are not trusted, since some point every page at the home page.
        article => (article?, canonical.as_ref().filter(|own| own.host() == page_url.and_then(Url::host)).or(page_url)),
    };

    let group = identity.map_or_else(|| Digest::of_json(&article.procedures).short(), group_of);
    let english = page.select(selector!("link[hreflang=en]")).find_map(|link| web_link(base, link.attr("href")?));
    let licence = page.select(selector!("[rel~=license][href]")).find_map(|link| web_link(base, link.attr("href")?));
    for (number, procedure) in (1..).zip(&mut article.procedures) {
        procedure.id = format!("{group}-{number}");
        procedure.group = group.clone();
        procedure.url = identity.map(Url::to_string).unwrap_or_default();
        procedure.language = page.root_element().attr("lang").unwrap_or_default().to_owned();
        procedure.translation_of = english.as_ref().map(group_of).filter(|other| *other != group).unwrap_or_default();
        if let Some(licence) = &licence {
            procedure.licence = licence.to_string();
        }
        procedure.validate().map_err(|fault| PageError::NotAnArticle(format!("section {number}: {fault}")))?;
    }
    Ok(article)
}

pub(crate) fn base_of(page: &Html, page_url: Option<&Url>) -> Option<Url> {
    let stated = page.select(selector!("base[href]")).next().and_then(|base| web_link(page_url, base.attr("href")?));
    stated.or(page_url.cloned())
}

/// Returns the target of the page's meta refresh tag.
pub fn refresh_of(page: &Html, page_url: &Url) -> Option<Url> {
    let content = page.select(selector!("meta[http-equiv=refresh i]")).next()?.attr("content")?;
    let target = content.split_once([';', ','])?.1.trim();
    let target = target
        .split_once('=')
        .filter(|(key, _)| key.trim().eq_ignore_ascii_case("url"))
        .map_or(target, |(_, link)| link);
    web_link(base_of(page, Some(page_url)).as_ref(), target.trim().trim_matches(['"', '\'']))
}

/// Returns an article's group, which is its path without the host, so that a mirror gives the same ids.
pub fn group_of(url: &Url) -> String {
    let path = &url[url::Position::BeforePath..url::Position::AfterQuery];
    match percent_decode_str(path).decode_utf8_lossy().trim_matches('/') {
        "" => "index".to_owned(),
        path => path.replace(' ', "-"),
    }
}

/// Resolves `link` to a normalized, absolute http or https URL without a fragment.
pub fn web_link(base: Option<&Url>, link: &str) -> Option<Url> {
    let mut url = Url::options().base_url(base).parse(link.trim()).ok().filter(|_| !link.trim().is_empty())?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    url.set_fragment(None);
    url.set_path(&normalize_escapes(url.path()));
    Some(url)
}

/// RFC 3986, section 6.2.2: escapes are upper case, and letters, digits and `-._~` are never escaped.
pub fn normalize_escapes(path: &str) -> String {
    let mut parts = path.split('%');
    let mut normal = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let escape = part.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match escape.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                normal += &format!("{}{}", char::from(byte), &part[2..]);
            }
            Some(byte) => normal += &format!("%{byte:02X}{}", &part[2..]),
            None => normal += &format!("%{part}"),
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_url_become_one_and_are_never_encoded_twice() {
        let base = Url::parse("http://howto.example/a/").unwrap();
        for link in ["/Sauté-100%25", "/Saut%c3%a9-100%25#step", "HTTP://HOWTO.example:80/%53aut%C3%A9-100%25"] {
            let url = web_link(Some(&base), link).unwrap();
            assert_eq!(url.as_str(), "http://howto.example/Saut%C3%A9-100%25");
            assert_eq!(group_of(&url), "Sauté-100%");
        }
        for link in ["file:///etc/passwd", "javascript:run()", "data:image/png;base64,AA", " "] {
            assert_eq!(web_link(Some(&base), link), None);
        }
    }
}
