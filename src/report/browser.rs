//! The data behind the browser of procedures: a small catalogue, and the steps in chunks that load when they are shown.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::Result;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Value, json};

use super::{duplicates, thumbnails};
use crate::console::{Progress, count};
use crate::dataset::{Dataset, RejectedEntry, StepContent};
use crate::procedure::{Contents, Procedure, shortened};
use crate::store::Store;
use crate::workspace::Workspace;
use crate::workspace::digest::Digest;

/// Procedures to a file.
const CHUNK: usize = 250;
/// Characters of all steps' descriptions together, and the range within which that limits each.
const TEXT_BUDGET: usize = 20_000_000;
const STEP_CHARS: (usize, usize) = (100, 4_000);

/// A procedure, once for all the datasets that list it. The number of a step's frames is 0 without a thumbnail.
#[derive(Serialize)]
struct Card {
    name: String,
    id: String,
    group: String,
    category: String,
    url: String,
    pictured: bool,
    #[serde(skip)]
    steps: Vec<(String, String, usize)>,
}

struct Cards<'a> {
    folder: &'a Path,
    all: Vec<Card>,
    by_content: HashMap<Digest, usize>,
    step_chars: usize,
    frames_left: usize,
}

impl Cards<'_> {
    /// Returns the card's number.
    fn add<'s>(&mut self, record: &Procedure, texts: impl Iterator<Item = [&'s String; 2]>) -> usize {
        let texts: Vec<_> = texts.collect();
        *self.by_content.entry(Digest::of_json(&(&record.id, &texts))).or_insert_with(|| {
            let step = |[headline, text]: &[&String; 2]| {
                (shortened(headline, STEP_CHARS.1), shortened(text, self.step_chars), 0)
            };
            self.all.push(Card {
                name: record.name(),
                id: record.id.clone(),
                group: record.group.clone(),
                category: record.categories.first().cloned().unwrap_or_default(),
                url: record.url.clone(),
                pictured: false,
                steps: texts.iter().map(step).collect(),
            });
            self.all.len() - 1
        })
    }

    /// Returns a row for each procedure. Thumbnails take at most `frames`: first for the groups that are `favoured`,
    /// then in the order of a hash, which is a fair sample of every split.
    fn add_dataset(&mut self, dataset: &Dataset, favoured: &HashSet<&String>, mut frames: usize) -> Result<Vec<Value>> {
        let recipe = &dataset.manifest.recipe;
        let mut entries = Vec::from_iter(&dataset.entries);
        entries.sort_by_cached_key(|entry| (!favoured.contains(&entry.record.group), Digest::of(&entry.record.id)));
        let progress = Progress::new(&format!("listing {}", dataset.manifest.name), entries.len());
        let mut rows = Vec::new();
        for entry in entries {
            let texts = dataset.read(entry, Contents::NOTHING)?;
            let card = self.add(&entry.record, texts.iter().map(|step| [&step.headline, &step.text]));
            let needed = texts.len() * if recipe.stored().frames { recipe.media.frames } else { 1 };
            if recipe.stored().picture && needed <= frames && !self.all[card].pictured {
                self.picture(card, &dataset.read(entry, recipe.stored())?)?;
                frames -= needed;
                self.frames_left -= needed;
            }
            rows.push(json!([card, entry.record.split]));
            progress.advance(1);
        }
        Ok(rows)
    }

    fn picture(&mut self, card: usize, steps: &[StepContent]) -> Result<()> {
        for (at, step) in steps.iter().enumerate().filter(|(_, step)| !step.images.picture.is_empty()) {
            let (jpeg, frames) = thumbnails::strip(&step.images)?;
            fs::write(self.folder.join(format!("{card}-{at}.jpg")), jpeg)?;
            self.all[card].steps[at].2 = frames;
        }
        self.all[card].pictured = true;
        Ok(())
    }
}

/// By collection and id. A dataset keeps no text of what it rejects, so without the store there are only ids.
fn rejected_procedures(
    workspace: &Workspace,
    rejected: &[Vec<RejectedEntry>],
) -> Result<HashMap<(String, String), Procedure>> {
    let bare = |entry: &RejectedEntry| {
        ((entry.collection.clone(), entry.id.clone()), Procedure { id: entry.id.clone(), ..Procedure::default() })
    };
    let mut found: HashMap<_, _> = rejected.iter().flatten().map(bare).collect();
    if Store::path(workspace).exists() && !found.is_empty() {
        tokio::runtime::Runtime::new()?.block_on(async {
            let fill = |stored: crate::store::Stored| {
                found
                    .entry((stored.collection, stored.procedure.id.clone()))
                    .and_modify(|bare| *bare = stored.procedure);
            };
            Store::read(workspace).await?.for_each_procedure(fill).await
        })?;
    }
    Ok(found)
}

pub fn section(workspace: &Workspace, datasets: &[Dataset], folder: &Path, thumbnails: usize) -> Result<Markup> {
    let steps = |dataset: &Dataset| dataset.entries.iter().map(|entry| entry.samples.len()).sum::<usize>();
    let step_chars =
        (TEXT_BUDGET / datasets.iter().map(steps).max().unwrap_or(0).max(1)).clamp(STEP_CHARS.0, STEP_CHARS.1);
    let mut cards = Cards { folder, all: Vec::new(), by_content: HashMap::new(), step_chars, frames_left: thumbnails };

    let mut listed = Vec::new();
    for (at, dataset) in datasets.iter().enumerate() {
        let families = duplicates::families(workspace, dataset);
        let favoured = families.iter().take(10).flat_map(|family| family.groups.iter().take(4)).collect();
        let sharers = datasets[at..].iter().filter(|later| later.manifest.recipe.stored().picture).count();
        listed.push((cards.add_dataset(dataset, &favoured, cards.frames_left / sharers.max(1))?, families));
    }
    let rejected: Vec<_> = datasets.iter().map(|dataset| dataset.rejected()).collect::<Result<_>>()?;
    let procedures = rejected_procedures(workspace, &rejected)?;
    for (entries, (rows, _)) in rejected.into_iter().zip(&mut listed) {
        for RejectedEntry { collection, id, rejection } in entries {
            let procedure = &procedures[&(collection, id)];
            let card = cards.add(procedure, procedure.steps.iter().map(|step| [&step.headline, &step.text]));
            rows.push(json!([card, "rejected", rejection.reason, rejection.detail]));
        }
    }

    for (number, chunk) in cards.all.chunks(CHUNK).enumerate() {
        let steps = json!(chunk.iter().map(|card| &card.steps).collect::<Vec<_>>());
        fs::write(folder.join(format!("steps-{number}.js")), format!("hvo.takeSteps({number}, {steps});\n"))?;
    }
    let listing = |(dataset, (rows, families)): (&Dataset, _)| json!({"name": dataset.manifest.name, "rows": rows, "families": families});
    let catalogue = json!({"chunk": CHUNK, "cards": cards.all, "datasets": datasets.iter().zip(listed).map(listing).collect::<Value>()});
    fs::write(folder.join("catalogue.js"), format!("hvo.start({catalogue});\n"))?;

    let pictured = cards.all.iter().filter(|card| card.pictured).count();
    Ok(html! {
        p {
            @if pictured > 0 { "Thumbnails were made for " (count(pictured, "procedure")) ", which come first. A clip plays while you point at it. " }
            @if step_chars < STEP_CHARS.1 { "Descriptions are cut after " (step_chars) " characters." }
        }
        form #filters {
            input name="search" type="search" placeholder="Search titles and steps" aria-label="Search";
            @for name in ["dataset", "split", "category", "reason"] { select name=(name) aria-label=(name) {} }
        }
        noscript { p { "The browser of procedures needs JavaScript." } }
        #cards {}
    })
}
