//! Where each procedure came from, and the hashes of its content: all that can be published without text or media.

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
    /// Empty if the source states none.
    pub url: String,
    /// Of the steps' text, and of the other valid orders.
    pub text_sha256: Digest,
    pub media: Vec<LinkedMedium>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Vec<[usize; 2]>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkedMedium {
    /// From 0.
    pub step: usize,
    pub role: Role,
    /// `None` for a local file.
    pub url: Option<Url>,
    /// Of the source's file.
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
    /// `None` for a local file.
    pub fn public(url: &Url) -> Option<Url> {
        (url.scheme() != "file").then(|| url_without_secrets(url))
    }
}

impl Link {
    /// `texts` has each step's headline and text.
    pub fn hash_text(texts: &[[&str; 2]], alternatives: &[Vec<usize>], before: &Option<Vec<[usize; 2]>>) -> Digest {
        Digest::of_json(&(texts, alternatives)).and_any(before)
    }

    /// Its `before`, if that was given for just these steps.
    pub fn before_for(&self, texts: &[[&str; 2]], alternatives: &[Vec<usize>]) -> Option<Vec<[usize; 2]>> {
        let pairs = self.before.as_ref()?;
        let is_same_text = Self::hash_text(texts, alternatives, &self.before) == self.text_sha256;
        (is_same_text && PartialOrder::of_working_order(texts.len(), pairs).is_ok()).then(|| pairs.clone())
    }

    pub fn clip_of(&self, step: usize) -> Option<(&LinkedMedium, Span)> {
        self.media.iter().find_map(|medium| match medium.part {
            MediaPart::Clip(span) if medium.step == step && medium.role == Role::Clip => Some((medium, span)),
            _ => None,
        })
    }

    /// What is not as it was `before`, such as "text" and "step 2's clip".
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let content = |medium: &LinkedMedium| (medium.step, medium.role, medium.sha256, medium.part);
        let lost = before.media.iter().filter(|old| !self.media.iter().any(|new| content(new) == content(old)));
        let name = |medium: &LinkedMedium| {
            format!("step {}'s {}", medium.step + 1, if medium.role == Role::Clip { "clip" } else { "picture" })
        };
        (self.text_sha256 != before.text_sha256).then(|| "text".into()).into_iter().chain(lost.map(name)).collect()
    }
}
