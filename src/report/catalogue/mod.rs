//! The data behind the views of procedures. The page loads a dataset's list when it first needs it, and the rest in pieces.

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
use hvo_data::dataset::Dataset;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

pub use self::rows::name_of;
use self::rows::{Fate, Originals, Row};
use self::search::Index;
use super::gallery::Gallery;

/// Procedures to a file.
const CHUNK: usize = 100;
/// So many of each list's first doubts and ties get pictures before the rest of the dataset does.
const FAVOURED: usize = 24;

/// A procedure whose order a model disbelieves.
#[derive(Serialize)]
pub struct Doubted {
    /// In the dataset's index.
    #[serde(skip)]
    pub entry: usize,
    pub run: String,
    /// Two places among the kept steps, of which it puts the first before the second, with this probability.
    pub pair: [usize; 2],
    pub probability: f64,
    pub predicted: Vec<usize>,
}

/// The doubts of one run, or of the folds of one, with the strongest first.
pub struct Judgement {
    pub dataset: String,
    pub judge: String,
    /// The procedures that were judged.
    pub judged: usize,
    pub doubts: Vec<Doubted>,
}

/// A dataset's files of data. A page on disk may load scripts and fetch nothing, so each is a call that hands over JSON.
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
    pub judgements: &'a [Judgement],
    /// How many more frames and pictures may be shown.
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
        let judgements: Vec<&Judgement> = self.judgements.iter().filter(|one| one.dataset == *name).collect();
        let rejected = dataset.rejected()?;
        let originals = Originals::of(self.workspace, dataset, &rejected)?;
        let kept = dataset.entries.iter().enumerate().map(|(place, entry)| Row::kept(dataset, place, entry));
        let rejected = rejected
            .iter()
            .filter_map(|entry| Some(Row::rejected(entry, originals.get(&entry.collection, &entry.id)?)));
        let mut rows: Vec<Row> = kept.chain(rejected.map(Ok)).collect::<Result<_>>()?;
        let ties = ties::of(self.workspace, dataset);

        // Until the rows are sorted, that of a kept procedure is its place in the index.
        let doubted = judgements.iter().flat_map(|one| one.doubts.iter().take(FAVOURED).map(|doubt| doubt.entry));
        let tied = ties::among(&ties, &rows).into_iter().take(FAVOURED);
        let tied = tied.flat_map(|tie| tie.matches.into_iter().flatten().map(|(row, _)| row).chain(tie.rows));
        let is_pictured = self.choose_pictured(dataset, doubted.interleave(tied), frames);
        let ranks: HashMap<usize, usize> =
            judgements.iter().take(1).flat_map(|one| one.doubts.iter().map(|doubt| doubt.entry).zip(0..)).collect();
        rows.sort_by_cached_key(|row| match row.fate {
            Fate::Kept(place, _) => {
                (false, *ranks.get(&place).unwrap_or(&usize::MAX), !is_pictured[place], row.name.to_lowercase())
            }
            Fate::Rejected(_) => (true, 0, false, row.name.to_lowercase()),
        });

        let words = self.write_cards(dataset, &rows, &originals, &is_pictured, scripts)?;
        let mut row_of = vec![0; dataset.entries.len()];
        for (number, row) in rows.iter().enumerate() {
            if let Fate::Kept(place, _) = row.fate {
                row_of[place] = number;
            }
        }
        let with_rows = |one: &&Judgement| {
            let doubts: Vec<_> = one.doubts.iter().map(|doubt| (row_of[doubt.entry], doubt)).collect();
            json!({"judge": one.judge, "judged": one.judged, "doubts": doubts})
        };
        let listed: Vec<_> = rows.iter().map(Row::listed).collect();
        let judgements: Vec<_> = judgements.iter().map(with_rows).collect();
        scripts.write("ties", &ties::among(&ties, &rows))?;
        let has_media = dataset.manifest.recipe.stored().has_media();
        scripts.write(
            "list",
            &json!({"chunk": CHUNK, "rows": listed, "words": words, "judgements": judgements, "hasMedia": has_media}),
        )
    }

    /// For each place in the index, whether it gets pictures, within so many `frames`. The `favoured` come first, and then
    /// the rest in the order of a hash, which is a fair sample of every split.
    fn choose_pictured(
        &mut self,
        dataset: &Dataset,
        favoured: impl Iterator<Item = usize>,
        mut frames: usize,
    ) -> Vec<bool> {
        let entries = &dataset.entries;
        let recipe = &dataset.manifest.recipe;
        let mut is_pictured = vec![false; entries.len()];
        if !recipe.stored().has_media() {
            return is_pictured;
        }
        let sample = (0..entries.len()).sorted_by_cached_key(|&place| Digest::of(&entries[place].record.id));
        for place in favoured.filter(|&place| place < entries.len()).chain(sample) {
            let needed = entries[place].samples.len() * if recipe.stored().frames { recipe.media.frames } else { 1 };
            if needed <= frames && !std::mem::replace(&mut is_pictured[place], true) {
                frames -= needed;
                self.frames_left -= needed;
            }
        }
        is_pictured
    }

    /// Also writes their index, and returns what [`Index::write`] does.
    fn write_cards(
        &mut self,
        dataset: &Dataset,
        rows: &[Row],
        originals: &Originals,
        is_pictured: &[bool],
        scripts: &Scripts,
    ) -> Result<Vec<String>> {
        let links = if is_pictured.contains(&true) { dataset.links()? } else { Vec::new() };
        let progress = Progress::new(&format!("listing {}", dataset.manifest.name), rows.len());
        let mut index = Index::default();
        for (chunk, rows) in rows.chunks(CHUNK).enumerate() {
            let mut cards = Vec::new();
            for (row, number) in rows.iter().zip((chunk * CHUNK) as u32..) {
                let link = match row.fate {
                    Fate::Kept(place, _) if is_pictured[place] => links.get(place),
                    _ => None,
                };
                let card = cards.push_mut(row.card(dataset, originals, link.map(|link| (&mut *self.gallery, link)))?);
                let texts = card.steps.iter().flat_map(|step| [&step.headline, &step.text]);
                texts.chain([&card.name, &row.record.id]).for_each(|text| index.add(number, text));
            }
            scripts.write(&format!("cards-{chunk}"), &cards)?;
            progress.advance(rows.len());
        }
        index.write(scripts)
    }
}
