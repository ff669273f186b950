//! The noai and noimageai directives, with which a site opts out of machine learning.

use scraper::{Html, Selector};

pub const REFUSAL: &str = "it is marked noai";

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum OptOut {
    #[default]
    Nothing,
    Media,
    All,
}

impl OptOut {
    /// Parses the content of an X-Robots-Tag header or a robots meta tag.
    pub fn by(directives: &str) -> Self {
        let has = |mark: &str| directives.split([',', ' ', ':']).any(|directive| directive.eq_ignore_ascii_case(mark));
        match (has("noai"), has("noimageai")) {
            (true, _) => Self::All,
            (_, true) => Self::Media,
            _ => Self::Nothing,
        }
    }

    pub fn in_page(page: &Html) -> Self {
        let tags = Selector::parse("meta[name=robots i], meta[name=hvo i]").expect("the selector is valid");
        Self::by(&page.select(&tags).filter_map(|tag| tag.attr("content")).collect::<Vec<_>>().join(","))
    }

    /// Returns the equivalent meta tag, since a page is stored without its headers.
    pub fn tag(self) -> &'static str {
        ["", r#"<meta name="robots" content="noimageai">"#, r#"<meta name="robots" content="noai">"#][self as usize]
    }
}
