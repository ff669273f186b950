//! Detects the placeholder image to which a site redirects requests for images that it has lost.

use std::collections::HashMap;

use hvo_core::procedure::letters_of;
use url::Url;

pub const REFUSAL: &str = "it redirects to the site's stand-in for missing media";
/// Words in a file name that mark it as a placeholder.
const WORDS: [&str; 8] =
    ["removed", "deleted", "notfound", "unavailable", "placeholder", "noimage", "nohotlink", "missing"];

/// Maps each redirect target to the first URL with a different file name that redirected to it.
#[derive(Default)]
pub struct Placeholders(HashMap<Url, Url>);

fn name_of(url: &Url) -> &str {
    url.path_segments().and_then(|mut segments| segments.next_back()).unwrap_or_default()
}

impl Placeholders {
    /// If `reached` is a placeholder, returns the first URL that led to it, which may have been stored as real.
    pub fn recognize(&mut self, asked: &Url, reached: &Url) -> Option<Url> {
        if name_of(asked) == name_of(reached) {
            return None;
        }
        let first = self.0.entry(reached.clone()).or_insert_with(|| asked.clone());
        let says = |url: &Url, word: &str| letters_of(name_of(url)).contains(word);
        let says_so = WORDS.iter().any(|word| says(reached, word) && !says(asked, word));
        (says_so || name_of(first) != name_of(asked)).then(|| first.clone())
    }
}
