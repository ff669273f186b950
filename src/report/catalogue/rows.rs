//! A dataset's procedures, kept and rejected, and what the page shows of each.

use std::collections::HashMap;

use anyhow::Result;
use hvo_core::procedure::{Contents, Procedure, full_text, shortened, without_secrets};
use hvo_core::workspace::Workspace;
use hvo_data::curate::{Reason, Rejection};
use hvo_data::dataset::{Dataset, IndexEntry, Link, RejectedEntry};
use hvo_data::store::{Store, StoredProcedure, block_on};
use serde::Serialize;
use serde_json::{Value, json};

use crate::report::gallery::{Gallery, Preview};

/// A procedure without a title is named by this many characters of its first step.
const NAME_CHARS: usize = 70;

/// A collection and an id.
type Key = (String, String);

/// The stored originals of procedures that the dataset rejected or shortened, for the text that it lacks.
pub struct Originals(HashMap<Key, Procedure>);

impl Originals {
    /// Without a store, the originals have only their ids.
    pub fn of(workspace: &Workspace, dataset: &Dataset, rejected: &[RejectedEntry]) -> Result<Self> {
        let shortened = dataset.entries.iter().filter(|entry| !entry.dropped.is_empty());
        let shortened = shortened.filter_map(|entry| Some((entry.collection.clone()?, entry.record.id.clone())));
        let keys = rejected.iter().map(|entry| (entry.collection.clone(), entry.id.clone())).chain(shortened);
        let bare = |key: Key| (key.clone(), Procedure { id: key.1, ..Procedure::default() });
        let mut found: HashMap<Key, Procedure> = keys.map(bare).collect();
        if Store::path(workspace).exists() && !found.is_empty() {
            let fill = |StoredProcedure { collection, procedure }| {
                found.entry((collection, procedure.id.clone())).and_modify(|bare| *bare = procedure);
            };
            block_on(async { Store::read(workspace).await?.for_each_procedure(fill).await })?;
        }
        Ok(Self(found))
    }

    pub fn get(&self, collection: &str, id: &str) -> Option<&Procedure> {
        self.0.get(&(collection.to_owned(), id.to_owned()))
    }
}

pub struct Row<'a> {
    pub record: &'a Procedure,
    pub collection: Option<&'a str>,
    pub name: String,
    pub status: RowStatus<'a>,
}

pub enum RowStatus<'a> {
    /// Holds the procedure's position in the index.
    Kept(usize, &'a IndexEntry),
    Rejected(&'a Rejection),
}

/// The details of a procedure, which the page loads separately from the list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub name: String,
    group: String,
    url: String,
    /// The reason for rejecting the procedure.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// Whether it has media, for which the limit on thumbnails left no room.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_its_images: bool,
    /// The steps in source order, including dropped ones.
    pub steps: Vec<CardStep>,
}

#[derive(Default, Serialize)]
pub struct CardStep {
    pub headline: String,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    media: Vec<Preview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped: Option<Rejection>,
}

/// An id may be an unreadable hash, so a procedure without a title is named by its first step.
pub fn name_of(dataset: &Dataset, entry: &IndexEntry) -> Result<String> {
    if !entry.record.title.is_empty() {
        return Ok(entry.record.name());
    }
    Ok(name_of_whole(&dataset.text_of(entry)?))
}

fn name_of_whole(procedure: &Procedure) -> String {
    let first = procedure.steps.first().map(|step| shortened(&full_text(&step.headline, &step.text), NAME_CHARS));
    first.filter(|first| procedure.title.is_empty() && !first.is_empty()).unwrap_or_else(|| procedure.name())
}

impl<'a> Row<'a> {
    pub fn kept(dataset: &Dataset, position: usize, entry: &'a IndexEntry) -> Result<Self> {
        let name = name_of(dataset, entry)?;
        Ok(Self {
            record: &entry.record,
            collection: entry.collection.as_deref(),
            name,
            status: RowStatus::Kept(position, entry),
        })
    }

    pub fn rejected(entry: &'a RejectedEntry, record: &'a Procedure) -> Self {
        Self {
            record,
            collection: Some(&entry.collection),
            name: name_of_whole(record),
            status: RowStatus::Rejected(&entry.rejection),
        }
    }

    /// What the page filters by: `[id, collection, split, category, reasons]`. The reasons of a kept procedure are those
    /// of its dropped steps.
    pub fn listed(&self) -> Value {
        let (split, reasons): (Value, Vec<Reason>) = match self.status {
            RowStatus::Kept(_, entry) => {
                (json!(entry.record.split), entry.dropped.iter().map(|step| step.rejection.reason).collect())
            }
            RowStatus::Rejected(rejection) => (json!("rejected"), vec![rejection.reason]),
        };
        json!([
            self.record.id,
            self.collection,
            split,
            self.record.categories.first().map_or("", String::as_str),
            reasons
        ])
    }

    /// `images` is given if the procedure is to show images, with its entry in the dataset's links.
    pub fn card(
        &self,
        dataset: &Dataset,
        originals: &Originals,
        images: Option<(&mut Gallery, &Link)>,
    ) -> Result<Card> {
        let (steps, detail) = match self.status {
            RowStatus::Kept(_, entry) => (kept_steps(dataset, entry, originals, images)?, None),
            RowStatus::Rejected(rejection) => {
                (self.record.steps.iter().map(as_written).collect(), Some(rejection.detail.clone()))
            }
        };
        let url = without_secrets(&self.record.url).into_owned();
        Ok(Card {
            name: self.name.clone(),
            group: self.record.group.clone(),
            url,
            detail,
            lacks_its_images: false,
            steps,
        })
    }
}

fn as_written(step: &hvo_core::procedure::Step) -> CardStep {
    CardStep { headline: step.headline.clone(), text: step.text.clone(), ..CardStep::default() }
}

fn kept_steps(
    dataset: &Dataset,
    entry: &IndexEntry,
    originals: &Originals,
    mut images: Option<(&mut Gallery, &Link)>,
) -> Result<Vec<CardStep>> {
    let wanted = if images.is_some() { dataset.manifest.recipe.stored() } else { Contents::NOTHING };
    let mut steps = Vec::new();
    for (position, step) in dataset.read(entry, wanted)?.into_iter().enumerate() {
        let media = images.as_mut().map(|(gallery, link)| gallery.media_of(&step, link, position)).transpose()?;
        steps.push(CardStep {
            headline: step.headline,
            text: step.text,
            media: media.unwrap_or_default(),
            dropped: None,
        });
    }
    // The store may have changed since the build.
    let original = entry.collection.as_ref().and_then(|collection| originals.get(collection, &entry.record.id));
    let original = original.filter(|original| original.steps.len() == steps.len() + entry.dropped.len());
    for dropped in &entry.dropped {
        let written = original.and_then(|original| original.steps.get(dropped.position)).map(as_written);
        let step = CardStep { dropped: Some(dropped.rejection.clone()), ..written.unwrap_or_default() };
        steps.insert(dropped.position.min(steps.len()), step);
    }
    Ok(steps)
}
