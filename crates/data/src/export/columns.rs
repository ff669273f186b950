//! Writes nested rows as Parquet columns. One [`DataType`] gives the schema, Hugging Face's features and the levels.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

/// A reader holds a row group in memory whole.
const ROW_GROUP_BYTES: usize = 32 << 20;

pub enum DataType {
    Text,
    Int,
    /// A file's bytes and name. The string names the Hugging Face feature that decodes it.
    File(&'static str),
    List(Box<DataType>),
    Struct(Vec<(&'static str, DataType)>),
}

pub enum Cell {
    Null,
    Bytes(Vec<u8>),
    Int(i64),
    /// The items of a list, the fields of a record, or a file's bytes and name.
    Many(Vec<Cell>),
}

impl DataType {
    /// Every field is optional, since `datasets` ignores features that differ from the schema even in that.
    fn schema(&self, name: &str) -> String {
        match self {
            Self::Text => format!("optional binary {name} (STRING);"),
            Self::Int => format!("optional int64 {name};"),
            Self::File(_) => {
                format!("optional group {name} {{ optional binary bytes; {} }}", Self::Text.schema("path"))
            }
            Self::List(item) => {
                format!("optional group {name} (LIST) {{ repeated group list {{ {} }} }}", item.schema("element"))
            }
            Self::Struct(fields) => {
                format!(
                    "optional group {name} {{ {} }}",
                    fields.iter().map(|(name, field)| field.schema(name)).collect::<String>()
                )
            }
        }
    }

    /// Returns JSON as text, because the fields must keep their order.
    fn feature(&self) -> String {
        match self {
            Self::Text => json!({"_type": "Value", "dtype": "string"}).to_string(),
            Self::Int => json!({"_type": "Value", "dtype": "int64"}).to_string(),
            Self::File(decoder) => json!({"_type": decoder}).to_string(),
            Self::List(item) => format!(r#"{{"_type": "List", "feature": {}}}"#, item.feature()),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(name, field)| format!(r#""{name}": {}"#, field.feature())).collect();
                format!("{{{}}}", fields.join(", "))
            }
        }
    }

    fn columns(&self) -> usize {
        match self {
            Self::Text | Self::Int => 1,
            Self::File(_) => 2,
            Self::List(item) => item.columns(),
            Self::Struct(fields) => fields.iter().map(|(_, field)| field.columns()).sum(),
        }
    }

    /// Appends `cell` to its leaf columns. `levels` are those that the cell has if it is not null.
    fn shred(&self, cell: Cell, mut columns: &mut [Column], levels: Levels) {
        let inner = Levels { definition: levels.definition + 1, ..levels };
        match (self, cell) {
            (_, Cell::Null) => {
                let null = Levels { definition: levels.definition - 1, ..levels };
                columns.iter_mut().for_each(|column| column.mark(null));
            }
            (Self::List(_), Cell::Many(items)) if items.is_empty() => {
                columns.iter_mut().for_each(|column| column.mark(levels));
            }
            (Self::List(shape), Cell::Many(items)) => {
                let definition = levels.definition + 2;
                let lists = levels.lists + 1;
                for (at, item) in items.into_iter().enumerate() {
                    let repetition = if at == 0 { levels.repetition } else { lists };
                    shape.shred(item, columns, Levels { definition, lists, repetition });
                }
            }
            (Self::Struct(fields), Cell::Many(cells)) => {
                for ((_, shape), cell) in fields.iter().zip(cells) {
                    shape.shred(cell, columns.split_off_mut(..shape.columns()).unwrap_or_default(), inner);
                }
            }
            (_, Cell::Many(parts)) => {
                parts.into_iter().zip(columns.chunks_mut(1)).for_each(|(part, own)| self.shred(part, own, inner));
            }
            (_, Cell::Bytes(bytes)) => {
                columns[0].mark(levels);
                columns[0].size += bytes.len();
                columns[0].bytes.push(bytes.into());
            }
            (_, Cell::Int(number)) => {
                columns[0].mark(levels);
                columns[0].ints.push(number);
            }
        }
    }
}

/// A cell's definition and repetition levels, as Parquet defines them.
#[derive(Clone, Copy, Default)]
struct Levels {
    /// The number of optional and repeated fields between the row and the cell.
    definition: i16,
    /// `lists` counts the enclosing lists. `repetition` says which of them gains an item, or is 0 for a new row.
    lists: i16,
    repetition: i16,
}

#[derive(Clone, Default)]
struct Column {
    bytes: Vec<ByteArray>,
    ints: Vec<i64>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    size: usize,
}

impl Column {
    fn mark(&mut self, levels: Levels) {
        self.definitions.push(levels.definition);
        self.repetitions.push(levels.repetition);
    }
}

/// `shape` must be a struct.
pub fn write_table(out: impl Write + Send, shape: &DataType, rows: impl Iterator<Item = Result<Cell>>) -> Result<()> {
    let schema = parse_message_type(&shape.schema("row").replacen("optional group", "message", 1))?;
    let features = KeyValue::new("huggingface".into(), format!(r#"{{"info": {{"features": {}}}}}"#, shape.feature()));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![features]));
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;

    let mut rows = rows.peekable();
    while rows.peek().is_some() {
        let mut columns = vec![Column::default(); shape.columns()];
        while columns.iter().map(|column| column.size).sum::<usize>() < ROW_GROUP_BYTES
            && let Some(row) = rows.next()
        {
            shape.shred(row?, &mut columns, Levels::default());
        }
        let mut group = file.next_row_group()?;
        for Column { bytes, ints, definitions, repetitions, .. } in columns {
            let mut column = group.next_column()?.context("the schema has too few columns")?;
            match column.untyped() {
                ColumnWriter::Int64ColumnWriter(typed) => {
                    typed.write_batch(&ints, Some(&definitions), Some(&repetitions))?
                }
                ColumnWriter::ByteArrayColumnWriter(typed) => {
                    typed.write_batch(&bytes, Some(&definitions), Some(&repetitions))?
                }
                _ => unreachable!("a shape has no other types"),
            };
            column.close()?;
        }
        group.close()?;
    }
    Ok(file.close().map(drop)?)
}
