//! Reads Parquet with one record in each row. A row becomes JSON, and its embedded images and clips become files.

mod measure;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use hvo_core::workspace::digest::Digest;
use hvo_core::workspace::without_panics;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::Value;
use tempfile::TempDir;

use super::budget::Budget;
use super::names::extension_of;
use super::{Source, json};

const DAMAGED: &str = "it is not Parquet, or is damaged";

/// A temporary folder for the media that are embedded in a file. It is deleted with the last clone.
#[derive(Clone, Debug, Default)]
pub struct UnpackedMedia(Arc<OnceLock<TempDir>>);

impl UnpackedMedia {
    pub fn holds(&self, file: &Path) -> bool {
        self.0.get().is_some_and(|folder| file.starts_with(folder.path()))
    }

    fn put(&self, bytes: &[u8], extension: &str) -> Result<PathBuf> {
        if self.0.get().is_none() {
            self.0.set(tempfile::tempdir_in(std::env::temp_dir().canonicalize()?)?).ok();
        }
        let folder = self.0.get().context("there is no folder for its media")?;
        let file = folder.path().join(Digest::of(bytes).short()).with_extension(extension);
        std::fs::write(&file, bytes).with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}

pub fn read(source: &mut Source) -> Result<()> {
    let reader = SerializedFileReader::new(File::open(source.path)?).context(DAMAGED)?;
    let mut budget = Budget::of_file(source.path)?;
    without_panics(|| measure::ensure_within_limits(&reader, &mut budget)).context(DAMAGED)??;

    let mut rows = without_panics(|| reader.get_row_iter(None)).context(DAMAGED)?.context(DAMAGED)?.with_batch_size(16);
    let mut elements = json::Reader::default();
    for number in 1.. {
        let Some(row) = without_panics(|| rows.next()).context(DAMAGED)? else { break };
        let record = object_of(source, &row.context(DAMAGED)?)?;
        elements.emit(source, format!("row {number}"), "", Ok(&record.to_string()))?;
    }
    source.read_as = "Parquet";
    Ok(())
}

fn object_of(source: &mut Source, row: &Row) -> Result<Value> {
    let field = |name: &str| row.get_column_iter().find(|(own, _)| *own == name).map(|(_, field)| field);
    // The `datasets` library stores a file as a struct of bytes and path.
    match (field("bytes"), field("path")) {
        (Some(Field::Bytes(bytes)), Some(path)) => {
            let extension = if let Field::Str(path) = path { extension_of(Path::new(path)) } else { String::new() };
            let file = source.options.unpacked.put(bytes.data(), &extension)?;
            source.media.admit(&file);
            return Ok(file.to_string_lossy().into());
        }
        (Some(_), Some(path)) => return value_of(source, path),
        _ => {}
    }
    if field("frames").is_some() && field("video").is_none() {
        source.remark(
            "its frames make no clip, so each step has its image; an export of `hvo build --mp4` has clips".into(),
        );
    }
    let wanted = row.get_column_iter().filter(|(name, _)| !["frames", "dropped_steps"].contains(&name.as_str()));
    wanted.map(|(name, field)| Ok((name.clone(), value_of(source, field)?))).collect()
}

fn value_of(source: &mut Source, field: &Field) -> Result<Value> {
    Ok(match field {
        Field::Null | Field::Bytes(_) => Value::Null,
        Field::Str(text) => text.as_str().into(),
        Field::Int(number) => (*number).into(),
        Field::Long(number) => (*number).into(),
        Field::Group(row) => object_of(source, row)?,
        Field::ListInternal(list) => {
            list.elements().iter().map(|item| value_of(source, item)).collect::<Result<_>>()?
        }
        other => other.to_string().into(),
    })
}
