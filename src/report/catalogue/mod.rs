//! The data for the views of procedures. The page loads a dataset's list on first use, and the rest in chunks.

mod rows;
mod search;
mod ties;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::digest::Digest;
use hvo_data::dataset::{Dataset, Link, LinkedMedium, Role};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

pub use self::rows::name_of;
use self::rows::{Originals, Row, RowStatus};
use self::search::Index;
use super::gallery::Gallery;

/// The number of procedures in each file.
const CHUNK: usize = 100;
/// This many doubts and duplicates from the top of each list get images before the rest of the dataset.
const PRIORITIZED: usize = 24;

/// A procedure that a model believes to be in the wrong order.
#[derive(Serialize)]
pub struct DoubtRow {
    /// The position in the dataset's index.
    #[serde(skip)]
    pub entry: usize,
    pub run: String,
    /// Two positions among the kept steps. The model puts the first before the second with `probability`.
    pub pair: [usize; 2],
    pub probability: f64,
    pub predicted: Vec<usize>,
}

/// The doubts of one run, or of the folds of one, with the strongest first.
pub struct RunDoubts {
    pub dataset: String,
    pub judge: String,
    /// The number of procedures that were judged.
    pub judged: usize,
    pub doubts: Vec<DoubtRow>,
}

/// Writes a dataset's data files. A page opened from disk can load scripts but cannot fetch, so each file is JSONP.
struct Scripts<'a> {
    folder: &'a Path,
    dataset: usize,
}

impl Scripts<'_> {
    fn write(&self, name: &str, data: &impl Serialize) -> Result<()> {
        let name = format!("{}-{name}", self.dataset);
        let text = format!("data.take({}, {});\n", json!(name), serde_json::to_string(data)?);
        Ok(fs::write(self.folder.join(format!("{name}.js")), text)?)
    }
}

pub struct Catalogue<'a, 'g> {
    pub workspace: &'a Workspace,
    pub folder: &'a Path,
    pub gallery: &'a mut Gallery<'g>,
    pub judgements: &'a [RunDoubts],
    /// How many more frames and images may be shown.
    pub frames_left: usize,
}

impl Catalogue<'_, '_> {
    pub fn write(&mut self, datasets: &[Dataset]) -> Result<()> {
        for (number, dataset) in datasets.iter().enumerate() {
            let sharers = datasets[number..].iter().filter(|later| later.manifest.recipe.stored().has_media()).count();
            self.write_dataset(
                dataset,
                &Scripts { folder: self.folder, dataset: number },
                self.frames_left / sharers.max(1),
            )?;
        }
        Ok(())
    }

    fn write_dataset(&mut self, dataset: &Dataset, scripts: &Scripts, frames: usize) -> Result<()> {
        let name = &dataset.manifest.name;
        let judgements: Vec<&RunDoubts> = self.judgements.iter().filter(|one| one.dataset == *name).collect();
        let rejected = dataset.rejected()?;
        let originals = Originals::of(self.workspace, dataset, &rejected)?;
        let kept = dataset.entries.iter().enumerate().map(|(position, entry)| Row::kept(dataset, position, entry));
        let rejected = rejected
            .iter()
            .filter_map(|entry| Some(Row::rejected(entry, originals.get(&entry.collection, &entry.id)?)));
        let mut rows: Vec<Row> = kept.chain(rejected.map(Ok)).collect::<Result<_>>()?;
        let links = if dataset.manifest.recipe.stored().has_media() { dataset.links()? } else { Vec::new() };
        let ties = ties::of(self.workspace, dataset);

        // Until the rows are sorted, the row number of a kept procedure is its position in the index.
        let doubted = judgements.iter().flat_map(|one| one.doubts.iter().take(PRIORITIZED).map(|doubt| doubt.entry));
        let tied = ties::among(&ties, &rows).into_iter().take(PRIORITIZED);
        let tied = tied.flat_map(|tie| tie.matches.into_iter().flatten().map(|(row, _)| row).chain(tie.rows));
        let has_images = self.choose_images(dataset, &links, doubted.interleave(tied), frames);
        let ranks: HashMap<usize, usize> =
            judgements.iter().take(1).flat_map(|one| one.doubts.iter().map(|doubt| doubt.entry).zip(0..)).collect();
        rows.sort_by_cached_key(|row| match row.status {
            RowStatus::Kept(position, _) => {
                (false, *ranks.get(&position).unwrap_or(&usize::MAX), !has_images[position], row.name.to_lowercase())
            }
            RowStatus::Rejected(_) => (true, 0, false, row.name.to_lowercase()),
        });

        let words = self.write_cards(dataset, &rows, &originals, &links, &has_images, scripts)?;
        let mut row_of = vec![0; dataset.entries.len()];
        for (number, row) in rows.iter().enumerate() {
            if let RowStatus::Kept(position, _) = row.status {
                row_of[position] = number;
            }
        }
        let with_rows = |one: &&RunDoubts| {
            let doubts: Vec<_> = one.doubts.iter().map(|doubt| (row_of[doubt.entry], doubt)).collect();
            json!({"judge": one.judge, "judged": one.judged, "doubts": doubts})
        };
        let listed: Vec<_> = rows.iter().map(Row::listed).collect();
        let judgements: Vec<_> = judgements.iter().map(with_rows).collect();
        scripts.write("ties", &ties::among(&ties, &rows))?;
        scripts.write("list", &json!({"chunk": CHUNK, "rows": listed, "words": words, "judgements": judgements}))
    }

    /// Says for each entry of the index whether it gets images, within a budget of `frames`. The `prioritized` come
    /// first, and then the rest by hash, which samples every split evenly.
    fn choose_images(
        &mut self,
        dataset: &Dataset,
        links: &[Link],
        prioritized: impl Iterator<Item = usize>,
        mut frames: usize,
    ) -> Vec<bool> {
        let entries = &dataset.entries;
        let cost =
            |medium: &LinkedMedium| if medium.role == Role::Clip { dataset.manifest.recipe.media.frames } else { 1 };
        let mut has_images = vec![false; entries.len()];
        let sample = (0..entries.len()).sorted_by_cached_key(|&position| Digest::of(&entries[position].record.id));
        for position in prioritized.chain(sample).filter(|&position| position < links.len().min(entries.len())) {
            let by_step = links[position].media.iter().map(|medium| (medium.step, cost(medium))).into_grouping_map();
            let needed: usize = by_step.max().values().sum();
            if (1..=frames).contains(&needed) && !std::mem::replace(&mut has_images[position], true) {
                frames -= needed;
                self.frames_left -= needed;
            }
        }
        has_images
    }

    /// Also writes the search index, and returns what [`Index::write`] returns.
    fn write_cards(
        &mut self,
        dataset: &Dataset,
        rows: &[Row],
        originals: &Originals,
        links: &[Link],
        has_images: &[bool],
        scripts: &Scripts,
    ) -> Result<Vec<String>> {
        let progress = Progress::new(&format!("listing {}", dataset.manifest.name), rows.len());
        let mut index = Index::default();
        for (chunk, rows) in rows.chunks(CHUNK).enumerate() {
            let mut cards = Vec::new();
            for (row, number) in rows.iter().zip((chunk * CHUNK) as u32..) {
                let (link, is_shown) = match row.status {
                    RowStatus::Kept(position, _) => (links.get(position), has_images[position]),
                    RowStatus::Rejected(_) => (None, false),
                };
                let images = link.filter(|_| is_shown).map(|link| (&mut *self.gallery, link));
                let card = cards.push_mut(row.card(dataset, originals, images)?);
                card.lacks_its_images = !is_shown && link.is_some_and(|link| !link.media.is_empty());
                let texts = card.steps.iter().flat_map(|step| [&step.headline, &step.text]);
                texts.chain([&card.name, &row.record.id]).for_each(|text| index.add(number, text));
            }
            scripts.write(&format!("cards-{chunk}"), &cards)?;
            progress.advance(rows.len());
        }
        index.write(scripts)
    }
}
