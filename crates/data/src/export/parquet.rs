//! A dataset as Parquet: a file for each shard, and a row for each procedure.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::procedure::Procedure;
use hvo_core::workspace::digest::Digest;

use super::columns::{Cell, DataType, write_table};
use super::write_file;
use crate::dataset::{BuildSettings, CARD, CROISSANT, Dataset, IndexEntry, StepContent, card, croissant};

const TEXT_COLUMNS: [&str; 8] = ["id", "group", "split", "title", "section", "url", "language", "licence"];

pub fn write(dataset: &Dataset, folder: &Path) -> Result<PathBuf> {
    let manifest = &dataset.manifest;
    fs::write(folder.join(CROISSANT), croissant::of_parquet(manifest, &TEXT_COLUMNS)?)?;
    let has_before = dataset.entries.iter().any(|entry| entry.record.before.is_some());
    let shape = shape(&manifest.recipe, has_before);
    let progress = Progress::new("exporting", dataset.entries.len());
    let mut hashes = Vec::new();
    for (number, shard) in manifest.shards.iter().enumerate() {
        let name = Path::new(Path::new(&shard.file.path).file_name().unwrap_or_default()).with_extension("parquet");
        let rows =
            dataset.entries.iter().filter(|entry| entry.shard == number).map(|entry| row(dataset, entry, has_before));
        let file = write_file(folder.join("data").join(name), |out| {
            write_table(out, &shape, rows.inspect(|_| progress.advance(1)))
        })?;
        hashes.push(Digest::of_file(&file)?);
    }
    fs::write(folder.join(CARD), card::of_parquet(manifest, &hashes)?)?;
    Ok(folder.to_owned())
}

/// Keeps those of a step's headline, text, image, frames and MP4 that the dataset stores.
fn stored<T>(recipe: &BuildSettings, parts: [T; 5]) -> Vec<T> {
    let has = [true, true, recipe.stored().image, recipe.stored().frames, recipe.has_mp4()];
    parts.into_iter().zip(has).filter_map(|(part, has)| has.then_some(part)).collect()
}

fn shape(recipe: &BuildSettings, has_before: bool) -> DataType {
    let list = |item: DataType| DataType::List(item.into());
    let step = [
        ("headline", DataType::Text),
        ("text", DataType::Text),
        ("image", DataType::File("Image")),
        ("frames", list(DataType::File("Image"))),
        ("video", DataType::File("Video")),
    ];
    let lists = [
        ("categories", list(DataType::Text)),
        ("steps", list(DataType::Struct(stored(recipe, step)))),
        ("alternatives", list(list(DataType::Int))),
        ("dropped_steps", list(DataType::Int)),
    ];
    let before = has_before.then(|| ("before", list(list(DataType::Int))));
    DataType::Struct(TEXT_COLUMNS.map(|name| (name, DataType::Text)).into_iter().chain(lists).chain(before).collect())
}

fn row(dataset: &Dataset, entry: &IndexEntry, has_before: bool) -> Result<Cell> {
    let recipe = &dataset.manifest.recipe;
    let text = |text: &String| Cell::Bytes(text.clone().into());
    let file = |bytes: Vec<u8>, name: &str| {
        if bytes.is_empty() { Cell::Null } else { Cell::Many(vec![Cell::Bytes(bytes), Cell::Bytes(name.into())]) }
    };
    let step = |StepContent { headline, text: body, images, .. }| {
        let frames = Cell::Many(images.frames.into_iter().map(|jpeg| file(jpeg, "frame.jpg")).collect());
        let parts =
            [text(&headline), text(&body), file(images.image, "image.jpg"), frames, file(images.mp4, "clip.mp4")];
        Cell::Many(stored(recipe, parts))
    };
    let order = |order: &[usize]| Cell::Many(order.iter().map(|&step| Cell::Int(step as i64)).collect());

    let Procedure { id, group, split, title, section, url, language, licence, categories, alternatives, .. } =
        &entry.record;
    let split = split.map(|split| split.to_string()).unwrap_or_default();
    let lists = [
        categories.iter().map(text).collect(),
        dataset.read(entry, recipe.stored())?.into_iter().map(step).collect(),
        alternatives.iter().map(|positions| order(positions)).collect(),
        entry.dropped.iter().map(|step| Cell::Int(step.position as i64)).collect(),
    ];
    let texts = [id, group, &split, title, section, url, language, licence].map(text);
    let pairs = |pairs: &Vec<[usize; 2]>| Cell::Many(pairs.iter().map(|pair| order(pair)).collect());
    let before = has_before.then(|| entry.record.before.as_ref().map_or(Cell::Null, pairs));
    Ok(Cell::Many(texts.into_iter().chain(lists.map(Cell::Many)).chain(before).collect()))
}
