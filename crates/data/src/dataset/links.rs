//! The source URL and content hashes of each procedure, which can be published without its text or media.

use hvo_core::ordering::PartialOrder;
use hvo_core::procedure::{Split, url_without_secrets};
use hvo_core::workspace::digest::Digest;
use hvo_media::{MediaPart, Span};
use serde::{Deserialize, Serialize};
use url::Url;

/// A line of a dataset's links.jsonl.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub id: String,
    pub group: String,
    pub split: Split,
    /// This is empty if the source states no URL.
    pub url: String,
    /// The hash of the steps' text, the other valid orders and the dependencies.
    pub text_sha256: Digest,
    pub media: Vec<LinkedMedium>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Vec<[usize; 2]>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkedMedium {
    pub step: usize,
    pub role: Role,
    /// This is `None` for a local file.
    pub url: Option<Url>,
    /// The hash of the source file.
    pub sha256: Digest,
    pub part: MediaPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Picture,
    Clip,
}

impl LinkedMedium {
    /// Returns the URL without credentials, or `None` for a local file.
    pub fn public(url: &Url) -> Option<Url> {
        (url.scheme() != "file").then(|| url_without_secrets(url))
    }
}

impl Link {
    /// `texts` has each step's headline and text.
    pub fn hash_text(texts: &[[&str; 2]], alternatives: &[Vec<usize>], before: &Option<Vec<[usize; 2]>>) -> Digest {
        Digest::of_json(&(texts, alternatives)).and_any(before)
    }

    /// Returns the link's dependencies, if they were given for exactly these steps.
    pub fn before_for(&self, texts: &[[&str; 2]], alternatives: &[Vec<usize>]) -> Option<Vec<[usize; 2]>> {
        let pairs = self.before.as_ref()?;
        let is_same_text = Self::hash_text(texts, alternatives, &self.before) == self.text_sha256;
        (is_same_text && PartialOrder::from_pairs(texts.len(), pairs).is_ok()).then(|| pairs.clone())
    }

    pub fn clips(&self) -> impl Iterator<Item = (&LinkedMedium, Span)> + Clone {
        self.media.iter().filter_map(|medium| match medium.part {
            MediaPart::Clip(span) if medium.role == Role::Clip => Some((medium, span)),
            _ => None,
        })
    }

    /// Lists what differs from `before`, such as "text" and "step 2's clip".
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let content = |medium: &LinkedMedium| (medium.step, medium.role, medium.sha256, medium.part);
        let lost = before.media.iter().filter(|old| !self.media.iter().any(|new| content(new) == content(old)));
        let name = |medium: &LinkedMedium| {
            format!("step {}'s {}", medium.step + 1, if medium.role == Role::Clip { "clip" } else { "image" })
        };
        (self.text_sha256 != before.text_sha256).then(|| "text".into()).into_iter().chain(lost.map(name)).collect()
    }
}
