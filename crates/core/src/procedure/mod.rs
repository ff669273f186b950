//! The one record that every stage shares.

mod contents;
mod numbering;
mod recording;
mod secrets;

use std::fmt;

use crate::ordering::{Order, PartialOrder, Truth};
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use url::Url;

pub use self::contents::Contents;
pub use self::numbering::{StepCounter, StepMarker};
pub use self::recording::{Cue, Recording};
pub use self::secrets::{
    had_secrets, is_loopback, may_receive_secrets, name_without_secrets, url_without_secrets, without_secrets,
};

/// With 512 positions, a text encoder has room for a token and a separator of each of this many steps.
pub const MAX_STEPS: usize = 200;
pub const MAX_STEP_BYTES: usize = 64 << 10;
/// This limits an id, a title, a URL or any other name, because a dataset repeats them for each step.
const MAX_NAME_BYTES: usize = 4 << 10;
/// This limits the number of categories, and that of alternatives.
const MAX_LISTED: usize = 1_000;
/// A time beyond one day is a mistake, such as milliseconds given for seconds.
pub const MAX_SECONDS: f64 = 86_400.0;

/// One ordered list of steps: a method or part of an article. Text that is absent is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Procedure {
    pub id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// A group is usually one article, and never crosses splits.
    pub group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub section: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// A language tag such as `en` or `pt-BR`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub language: String,
    /// The group of the English article, if this is a translation of one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub translation_of: String,
    /// This is the licence that the source states.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub licence: String,
    #[serde(flatten)]
    pub recording: Recording,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timed_by: Option<TimedBy>,
    /// The steps are in their true order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Other valid orders, as positions in `steps`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Vec<usize>>,
    /// Pairs of positions, of which the first must precede the second. An empty list leaves all steps free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Vec<[usize; 2]>>,
    /// This says who made `before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graphed_by: Option<MadeBy>,
}

/// Marks labels that no person has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MadeBy {
    Model,
}

/// Says where the steps' times come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimedBy {
    /// Alignment placed the steps.
    Model,
    /// The video was cut into equal parts or at its shots, whatever happens in it.
    Rule,
    /// A person has checked and corrected an alignment.
    Person,
}

/// Media are absolute URLs; local files have the `file` scheme.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub headline: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Url>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image_licence: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video: Option<Url>,
    /// Times are in seconds, as a player shows them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<f64>,
    /// A model that made the times gives its confidence in them, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// The line of its file on which it starts, from 1. It is for messages, and is not stored.
    #[serde(skip)]
    pub line: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    #[value(alias = "val")]
    Validation,
    Test,
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    /// Reads the names that datasets give their splits, in any case.
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "validation" | "valid" | "val" | "dev" => Some(Self::Validation),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(["train", "validation", "test"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Method,
    Part,
    Single,
}

impl Step {
    pub fn has_text(&self) -> bool {
        !(self.headline.is_empty() && self.text.is_empty())
    }

    pub fn is_timed(&self) -> bool {
        self.start.is_some() || self.end.is_some()
    }

    pub fn media(&self) -> impl Iterator<Item = &Url> {
        self.image.iter().chain(&self.video)
    }

    /// Counts its text and its URLs.
    pub fn bytes(&self) -> usize {
        let of_urls: usize = self.media().map(|url| url.as_str().len()).sum();
        self.headline.len() + self.text.len() + self.image_licence.len() + of_urls
    }

    pub fn validate_size(&self) -> Result<()> {
        let bytes = self.bytes();
        ensure!(bytes <= MAX_STEP_BYTES, "has {bytes} bytes of text; the limit is {MAX_STEP_BYTES}");
        Ok(())
    }

    /// The error message has no subject, because the caller puts the step's name before it.
    pub fn validate(&self) -> Result<()> {
        ensure!(self.has_text() || self.media().next().is_some(), "has no headline, text, image or video");
        self.validate_size()?;
        for seconds in self.start.into_iter().chain(self.end) {
            ensure!(
                (0.0..=MAX_SECONDS).contains(&seconds),
                "has the time {seconds}, outside 0 to {MAX_SECONDS} seconds"
            );
        }
        if let Some(end) = self.end {
            let start = self.start.unwrap_or(0.0);
            ensure!(start < end, "ends at {end} s, which is not after its start at {start} s");
        }
        Ok(())
    }
}

impl Procedure {
    /// Checks the limits and rules that hold for every source.
    pub fn validate(&self) -> Result<()> {
        let steps = self.steps.len();
        ensure!(steps > 0, "it has no steps");
        ensure_step_count(steps)?;
        self.validate_names()?;
        for (position, step) in self.steps.iter().enumerate() {
            step.validate().map_err(|fault| anyhow::anyhow!("step {} {fault}", position + 1))?;
        }
        for order in &self.alternatives {
            let is_order = order.len() == steps && Order::new(order.clone()).is_some();
            ensure!(is_order, "the alternative {order:?} does not list each of the positions 0 to {} once", steps - 1);
        }
        let name = |at: usize| {
            let Step { headline, text, .. } = &self.steps[at];
            format!("step {} ({:?})", at + 1, shortened(&full_text(headline, text), 40))
        };
        let error = self.before.as_ref().and_then(|pairs| PartialOrder::from_pairs(steps, pairs).err());
        error.map_or(Ok(()), |error| Err(anyhow::anyhow!("its `before` is wrong: {}", error.describe(name))))
    }

    /// The caller gives the number of `steps`, since a dataset's index stores records without them.
    pub fn partial_order(&self, steps: usize) -> Option<PartialOrder> {
        PartialOrder::from_pairs(steps, self.before.as_ref()?).ok()
    }

    /// Returns the correct orders of its `steps` steps, as they are listed.
    pub fn truth(&self, steps: usize) -> Truth {
        let alternatives = self.alternatives.iter().cloned().filter_map(Order::new).collect();
        Truth { order: Order::as_shown(steps), alternatives, before: self.partial_order(steps) }
    }

    /// Drops the alternatives and constraints, which become invalid when the steps are replaced or reordered.
    pub fn without_other_orders(self) -> Self {
        Self { alternatives: Vec::new(), before: None, graphed_by: None, ..self }
    }

    /// Lists its id, title, URL and other names, each with the name of its field.
    pub fn names(&self) -> impl Iterator<Item = (&str, &String)> {
        let Self { id, group, title, section, url, language, translation_of, licence, categories, .. } = self;
        let names = "id group title section url language translation_of licence".split(' ');
        let named = names.zip([id, group, title, section, url, language, translation_of, licence]);
        named.chain(categories.iter().map(|text| ("category", text)))
    }

    pub fn validate_names(&self) -> Result<()> {
        for (name, text) in self.names() {
            ensure!(text.len() <= MAX_NAME_BYTES, "its {name} has {} bytes; the limit is {MAX_NAME_BYTES}", text.len());
        }
        let listed = self.categories.len().max(self.alternatives.len());
        ensure!(listed <= MAX_LISTED, "it has {listed} categories or alternatives; the limit is {MAX_LISTED}");
        Ok(())
    }

    pub fn media(&self) -> impl Iterator<Item = &Url> {
        self.steps.iter().flat_map(Step::media)
    }

    /// Returns its title and section, or else its id.
    pub fn name(&self) -> String {
        if self.title.is_empty() { self.id.clone() } else { self.full_title() }
    }

    /// Joins the title and the section. The result is empty if it has neither.
    pub fn full_title(&self) -> String {
        [&self.title, &self.section].into_iter().filter(|part| !part.is_empty()).join(": ")
    }

    /// Whether one of its categories is `wanted`, without regard to case, spaces and punctuation.
    pub fn is_in_category(&self, wanted: &str) -> bool {
        self.categories.iter().any(|category| letters_of(category) == letters_of(wanted))
    }
}

pub fn ensure_step_count(steps: usize) -> Result<()> {
    ensure!(steps <= MAX_STEPS, "it has {steps} steps; the limit is {MAX_STEPS}");
    Ok(())
}

/// Normalizes a title or a page's path, so that the two are equal for one article.
pub fn article_name(title: &str) -> String {
    let letters = letters_of(title);
    letters.strip_prefix("howto").unwrap_or(&letters).to_owned()
}

/// Keeps only the letters and digits, in lower case, for comparing names that people type.
pub fn letters_of(name: &str) -> String {
    name.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns the two-letter code, if there is one, for a tag such as `pt-BR` or `deu`.
pub fn base_language(tag: &str) -> String {
    let code = tag.split(['-', '_']).next().unwrap_or_default().to_lowercase();
    // Matroska tags a track with the bibliographic code of ISO 639-2, which differs for these languages.
    const BIBLIOGRAPHIC: &str = "alb:sq arm:hy baq:eu bur:my chi:zh cze:cs dut:nl fre:fr geo:ka ger:de gre:el ice:is \
                                 mac:mk mao:mi may:ms per:fa rum:ro slo:sk tib:bo wel:cy";
    let bibliographic = BIBLIOGRAPHIC.split(' ').find_map(|pair| pair.strip_prefix(&code)?.strip_prefix(':'));
    let two_letters = bibliographic.or_else(|| isolang::Language::from_639_3(&code)?.to_639_1());
    two_letters.map_or(code, String::from)
}

/// Turns each run of white space, no-break spaces and line breaks included, into one space.
pub fn tidy(text: &str) -> String {
    text.split_whitespace().join(" ")
}

/// A step's headline and text as one passage.
pub fn full_text(headline: &str, text: &str) -> String {
    format!("{headline} {text}").trim().to_owned()
}

/// Keeps at most `limit` words of a [`tidy`] text.
pub fn first_words(text: &str, limit: usize) -> String {
    text.split(' ').take(limit).join(" ")
}

/// Makes one line of `text`, and truncates it with an ellipsis after `chars` characters. Secrets are removed first,
/// because a truncated URL no longer shows which part is its password.
pub fn shortened(text: &str, chars: usize) -> String {
    let text = tidy(&without_secrets(text));
    text.char_indices().nth(chars).map_or(text.clone(), |(cut, _)| format!("{}…", &text[..cut]))
}
