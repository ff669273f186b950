//! Reads Parquet with one record in each row. A row becomes JSON, and its embedded images and clips become files.

mod measure;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::workspace::without_panics;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::Value;

use super::budget::Budget;
use super::names::extension_of;
use super::{Source, json};

const DAMAGED: &str = "it is not Parquet, or is damaged";

pub fn read(source: &mut Source) -> Result<()> {
    let reader = SerializedFileReader::new(File::open(source.path)?).context(DAMAGED)?;
    // Pages are decompressed whole, so their stated size is charged first.
    let columns = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    let mut pages = Budget::of_file(source.path)?;
    for column in columns {
        pages.spend(1, column.uncompressed_size().clamp(0, 1 << 48) as usize)?;
    }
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
            return Ok(source.unpack(bytes.data(), &extension)?.to_string_lossy().into());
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
