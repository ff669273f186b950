//! Reads hvo's own record leniently, since other programs write nulls, numbers for ids, and times as text.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use hvo_core::procedure::{Kind, MadeBy, Procedure, Recording, Split, Step, TimedBy};
use itertools::Itertools;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::tools::speech_of;
use crate::budget::{self, Budget};
use crate::{MediaFolders, parse_seconds};

/// A string, a number or null, as text.
#[derive(Clone, Debug, Default)]
pub struct Loose(pub String);

impl<'de> Deserialize<'de> for Loose {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            Value::Null => Ok(Self::default()),
            _ => Err(Error::custom("expected text or a number")),
        }
    }
}

/// One link, or a list of them.
#[derive(Default)]
pub struct Links(pub Vec<Loose>);

impl From<Loose> for Links {
    fn from(link: Loose) -> Self {
        Self(vec![link])
    }
}

impl<'de> Deserialize<'de> for Links {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let links = match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => Vec::deserialize(list),
            one => Loose::deserialize(one).map(|link| vec![link]),
        };
        links.map(Self).map_err(Error::custom)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a record with steps")]
pub struct Record {
    pub id: Loose,
    pub title: Loose,
    pub group: Loose,
    pub split: Loose,
    pub kind: Loose,
    pub section: Loose,
    pub categories: Option<Vec<String>>,
    pub url: Loose,
    pub language: Loose,
    pub translation_of: Loose,
    #[serde(alias = "license")]
    pub licence: Loose,
    /// Other programs use these three names for other things, so a value of the wrong type is ignored.
    pub video: Value,
    pub duration: Value,
    pub speech: Value,
    pub timed_by: Option<TimedBy>,
    #[serde(deserialize_with = "steps_or_headlines")]
    pub steps: Vec<RecordStep>,
    pub alternatives: Option<Vec<Vec<usize>>>,
    pub before: Value,
    pub graphed_by: Option<MadeBy>,
    #[serde(flatten)]
    pub unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RecordStep {
    pub headline: Loose,
    /// Zhang et al. write `description` and `img`.
    #[serde(alias = "description")]
    pub text: Loose,
    #[serde(alias = "img", alias = "images")]
    pub image: Links,
    pub image_licence: Loose,
    pub video: Loose,
    pub start: Loose,
    pub end: Loose,
    pub confidence: Value,
    #[serde(flatten)]
    pub unknown: BTreeMap<String, IgnoredAny>,
}

/// A step may be a bare string, which is its headline. The `datasets` library stores steps as a list for each key.
fn steps_or_headlines<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<RecordStep>, D::Error> {
    struct Either(RecordStep);
    impl<'de> Deserialize<'de> for Either {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_any(Either(RecordStep::default()))
        }
    }
    impl<'de> Visitor<'de> for Either {
        type Value = Self;

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a step: an object with a headline, text, image or video")
        }

        fn visit_str<E>(self, headline: &str) -> Result<Self, E> {
            Ok(Self(RecordStep { headline: Loose(headline.into()), ..self.0 }))
        }

        fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self, M::Error> {
            RecordStep::deserialize(MapAccessDeserializer::new(map)).map(Self)
        }
    }
    struct Steps;
    impl<'de> Visitor<'de> for Steps {
        type Value = Vec<Either>;

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a list of steps")
        }

        fn visit_str<E>(self, passage: &str) -> Result<Vec<Either>, E> {
            let step = |text| Either(RecordStep { text: Loose(text), ..RecordStep::default() });
            Ok(crate::schema::steps_in(passage).into_iter().map(step).collect())
        }

        fn visit_seq<List: SeqAccess<'de>>(self, list: List) -> Result<Vec<Either>, List::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }

        fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Vec<Either>, M::Error> {
            let columns = BTreeMap::<String, Vec<Value>>::deserialize(MapAccessDeserializer::new(map))?;
            let Ok(steps) = columns.values().map(Vec::len).all_equal_value() else {
                return Err(Error::custom("it is an object of lists, and they differ in length"));
            };
            // Each step gets a copy of every key.
            Budget::of_record().spend(steps, columns.keys().map(String::len).sum()).map_err(Error::custom)?;
            let row = |at: usize| Value::from_iter(columns.iter().map(|(key, column)| (key, column[at].clone())));
            (0..steps).map(|at| Either::deserialize(row(at)).map_err(Error::custom)).collect()
        }
    }
    Ok(deserializer.deserialize_any(Steps)?.into_iter().map(|step| step.0).collect())
}

/// Applies `read` to `text`, or returns `None` if that is blank.
fn unless_blank<T>(text: &Loose, read: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    Some(text.0.trim()).filter(|text| !text.is_empty()).map(read).transpose()
}

impl Record {
    pub fn resolve(self, media: &MediaFolders) -> Result<Procedure> {
        let split = |name: &str| {
            Split::named(name).with_context(|| format!("the split {name:?} is not train, validation or test"))
        };
        let kind = |name: &str| {
            Kind::from_str(name, true).map_err(|_| anyhow!("the kind {name:?} is not method, part or single"))
        };
        let video = media.resolve(self.video.as_str().unwrap_or_default())?;
        let speech = if self.speech.is_array() { speech_of(self.speech).context("its speech")? } else { Vec::new() };
        let duration = Loose::deserialize(self.duration).ok().and_then(|text| parse_seconds(&text.0).ok());
        let duration = duration.filter(|_| video.is_some() || !speech.is_empty());
        let step = |(number, step): (usize, RecordStep)| {
            let mut step = step.resolve(media).with_context(|| format!("step {number}"))?;
            if step.is_timed() && step.video.is_none() {
                step.video.clone_from(&video);
            }
            step.confidence = step.confidence.filter(|_| self.timed_by.is_some());
            Ok(step)
        };
        Ok(Procedure {
            id: self.id.0,
            title: self.title.0,
            group: self.group.0,
            split: unless_blank(&self.split, split)?,
            kind: unless_blank(&self.kind, kind)?,
            section: self.section.0,
            categories: self.categories.unwrap_or_default(),
            url: self.url.0,
            language: self.language.0,
            translation_of: self.translation_of.0,
            licence: self.licence.0,
            steps: budget::steps((1..).zip(self.steps), step)?,
            recording: Recording { video, duration, speech },
            timed_by: self.timed_by,
            alternatives: self.alternatives.unwrap_or_default(),
            before: Option::deserialize(self.before)
                .context("its `before` must list pairs of positions, as in [[0, 2], [1, 2]]")?,
            graphed_by: self.graphed_by,
        })
    }
}

impl RecordStep {
    pub fn resolve(self, media: &MediaFolders) -> Result<Step> {
        Ok(Step {
            headline: self.headline.0,
            text: self.text.0,
            image: media.resolve(self.image.0.first().map_or("", |link| &link.0))?,
            image_licence: self.image_licence.0,
            video: media.resolve(&self.video.0)?,
            start: unless_blank(&self.start, parse_seconds)?,
            end: unless_blank(&self.end, parse_seconds)?,
            confidence: self.confidence.as_f64(),
            line: None,
        })
    }
}
