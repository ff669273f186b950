//! Reads Parquet with one record in each row. A row becomes JSON, and its embedded images and clips become files.
//!
//! A file of plain columns with a table's header is read as that table.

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
use super::{Source, json, table};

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

    let fields = reader.metadata().file_metadata().schema().get_fields();
    let names: Vec<String> = fields.iter().map(|field| field.name().to_owned()).collect();
    let is_plain = fields.iter().all(|field| field.is_primitive());
    if is_plain && table::read_columns(source, names, &Columns(&reader))? {
        return Ok(());
    }
    let mut elements = json::Reader::default();
    for_each_row(&reader, |number, row| {
        let record = object_of(source, &row)?;
        elements.emit(source, format!("row {number}"), "", Ok(&record.to_string()))
    })?;
    source.read_as = "Parquet";
    Ok(())
}

/// Rows are numbered from 1.
fn for_each_row(reader: &dyn FileReader, mut each: impl FnMut(usize, Row) -> Result<()>) -> Result<()> {
    let mut rows = without_panics(|| reader.get_row_iter(None)).context(DAMAGED)?.context(DAMAGED)?.with_batch_size(16);
    for number in 1.. {
        let Some(row) = without_panics(|| rows.next()).context(DAMAGED)? else { break };
        each(number, row.context(DAMAGED)?)?;
    }
    Ok(())
}

struct Columns<'a>(&'a dyn FileReader);

impl table::Sheet for Columns<'_> {
    fn for_each_row(&self, each: &mut dyn FnMut(table::Row) -> Result<()>) -> Result<()> {
        let cell = |(_, field): (&String, &Field)| match field {
            Field::Null | Field::Bytes(_) => String::new(),
            Field::Str(text) => text.trim().to_owned(),
            // pandas turns a column of whole numbers into floats if one is missing.
            Field::Double(number) => number.to_string(),
            other => other.to_string(),
        };
        for_each_row(self.0, |number, row| {
            let cells: Vec<String> = row.get_column_iter().map(cell).collect();
            if cells.iter().all(String::is_empty) { Ok(()) } else { each(table::Row { number, cells }) }
        })
    }

    fn location(&self, row: usize) -> String {
        format!("row {row}")
    }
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

#[cfg(test)]
mod tests {
    use parquet::basic::Compression;
    use parquet::data_type::ByteArrayType;
    use parquet::file::properties::WriterProperties;
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    use super::*;

    #[test]
    fn a_table_of_steps_is_read_in_every_common_compression() {
        let schema = "message m { required binary procedure (UTF8); required binary headline (UTF8); }";
        let schema = std::sync::Arc::new(parse_message_type(schema).unwrap());
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("steps.parquet");
        for codec in ["snappy", "zstd(3)", "gzip(6)", "lz4_raw", "lz4", "brotli(1)"] {
            let properties = WriterProperties::builder().set_compression(codec.parse::<Compression>().unwrap()).build();
            let mut writer =
                SerializedFileWriter::new(File::create(&path).unwrap(), schema.clone(), properties.into()).unwrap();
            let mut group = writer.next_row_group().unwrap();
            for cells in [["Tea", "Tea"], ["Boil.", "Pour."]] {
                let mut column = group.next_column().unwrap().unwrap();
                column.typed::<ByteArrayType>().write_batch(&cells.map(Into::into), None, None).unwrap();
                column.close().unwrap();
            }
            group.close().unwrap();
            writer.close().unwrap();
            let [tea] = &crate::read_whole(&path, &Default::default()).unwrap()[..] else { panic!("{codec}") };
            assert_eq!([&tea.id, &tea.steps[0].headline, &tea.steps[1].headline], ["Tea", "Boil.", "Pour."]);
        }
    }
}
