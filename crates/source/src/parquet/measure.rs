//! Charges a Parquet file's rows to their budgets before any of them is built.
//!
//! The parquet crate decodes a whole row at a time, and a few bytes can encode a row of millions of values. So the
//! values in each row are first counted from the repetition levels, and only then is their text decoded and measured.

use anyhow::{Context, Result};
use parquet::basic::{ConvertedType, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, RowGroupReader};
use parquet::schema::types::ColumnDescriptor;

use super::DAMAGED;
use crate::budget::Budget;

/// Values that share prefixes can each be as long as their page. That is rare, so only this part of it is charged.
const PREFIX_DISCOUNT: usize = 16;

pub fn ensure_within_limits(reader: &dyn FileReader, file: &mut Budget) -> Result<()> {
    for number in 0..reader.num_row_groups() {
        let group = reader.get_row_group(number).context(DAMAGED)?;
        let mut longest_rows = Budget::of_record();
        for (at, column) in group.metadata().schema_descr().columns().iter().enumerate() {
            let longest = longest_row(column, group.get_column_page_reader(at).context(DAMAGED)?, file)?;
            // Each value gets a copy of its field's name.
            longest_rows.spend(longest, column.path().string().len())?;
        }
        measure_text(&*group, file)?;
    }
    Ok(())
}

/// Returns the most values that one row has in this column.
fn longest_row(column: &ColumnDescriptor, pages: Box<dyn PageReader>, file: &mut Budget) -> Result<usize> {
    let mut rows = RowLengths::default();
    let mut longest_prefixed_page = 0;
    for page in pages {
        let page = page.context(DAMAGED)?;
        let values = page.num_values() as usize;
        file.spend(values, 0)?;
        if page.encoding() == Encoding::DELTA_BYTE_ARRAY {
            longest_prefixed_page = longest_prefixed_page.max(page.buffer().len());
        }
        let levels = match &page {
            Page::DictionaryPage { .. } => continue,
            _ if column.max_rep_level() == 0 => {
                rows.add(0, values);
                continue;
            }
            Page::DataPageV2 { buf, .. } => &buf[..],
            // The levels follow their length.
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(4..).context(DAMAGED)?,
            // The levels have an obsolete encoding, so the whole page counts as a part of one row.
            Page::DataPage { .. } => {
                rows.add(1, values);
                continue;
            }
        };
        let bits = (i16::BITS - column.max_rep_level().leading_zeros()) as usize;
        rows.add_encoded(levels, bits, values).context(DAMAGED)?;
    }
    Budget::of_record().spend(rows.longest, longest_prefixed_page / PREFIX_DISCOUNT)?;
    Ok(rows.longest)
}

/// Reads the columns of bytes side by side. A dictionary's values are shared, so nothing is copied here.
fn measure_text(group: &dyn RowGroupReader, file: &mut Budget) -> Result<()> {
    let mut columns = Vec::new();
    for (at, column) in group.metadata().schema_descr().columns().iter().enumerate() {
        if let ColumnReader::ByteArrayColumnReader(reader) = group.get_column_reader(at).context(DAMAGED)? {
            columns.push((reader, column.converted_type() != ConvertedType::NONE));
        }
    }
    while !columns.is_empty() {
        let mut row = Budget::of_record();
        for (reader, is_text) in &mut columns {
            let mut values = Vec::new();
            let read = reader.read_records(1, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values);
            let (_, _, levels) = read.context(DAMAGED)?;
            if levels == 0 {
                return Ok(());
            }
            for value in values {
                // Embedded media become files, so they are no part of the record.
                row.spend(usize::from(*is_text), value.len())?;
                file.spend(1, value.len())?;
            }
        }
    }
    Ok(())
}

#[derive(Default)]
struct RowLengths {
    current: usize,
    longest: usize,
}

impl RowLengths {
    /// Adds values that have one repetition level. The level 0 starts a row.
    fn add(&mut self, level: usize, values: usize) {
        self.current = if level == 0 && values > 0 { 1 } else { self.current + values };
        self.longest = self.longest.max(self.current);
    }

    /// Adds levels of `bits` each, in Parquet's hybrid of runs and packed bits. Returns `None` if they are cut short.
    fn add_encoded(&mut self, mut bytes: &[u8], bits: usize, mut values: usize) -> Option<()> {
        while values > 0 {
            let header_bytes = 1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
            let header =
                bytes.split_off(..header_bytes)?.iter().rfold(0, |high, &low| high << 7 | usize::from(low & 0x7f));
            let is_packed = header & 1 == 1;
            let length = header >> 1;
            let count = values.min(if is_packed { 8 * length } else { length });
            let data = bytes.split_off(..if is_packed { (count * bits).div_ceil(8) } else { bits.div_ceil(8) })?;
            let level = |at: usize| {
                (at * bits..(at + 1) * bits)
                    .map(|bit| usize::from(data[bit / 8] >> (bit % 8) & 1))
                    .rfold(0, |high, low| high << 1 | low)
            };
            if is_packed {
                (0..count).for_each(|at| self.add(level(at), 1));
            } else {
                self.add(level(0), count);
            }
            values -= count;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::Arc;

    use hvo_core::random::Rng;
    use parquet::data_type::Int32Type;
    use parquet::file::properties::{WriterProperties, WriterVersion};
    use parquet::file::reader::SerializedFileReader;
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    use super::*;

    #[test]
    fn the_longest_row_is_the_one_that_was_written() {
        let mut rng = Rng::new(1);
        let schema = Arc::new(parse_message_type("message m { repeated group a { repeated int32 b; } }").unwrap());
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].repeat(30) {
            let most = [2, 5, 300][rng.below(3)];
            let lengths: Vec<usize> = (0..1 + rng.below(60)).map(|_| 1 + rng.below(most)).collect();
            let variety = 1 + rng.below(2);
            let positions = lengths.iter().flat_map(|&length| 0..length);
            let levels: Vec<i16> =
                positions.map(|at| if at == 0 { 0 } else { 1 + rng.below(variety) as i16 }).collect();

            let file = tempfile::NamedTempFile::new().unwrap();
            let properties = WriterProperties::builder().set_writer_version(version);
            let properties = properties.set_write_batch_size(16).set_data_page_row_count_limit(20).build();
            let mut writer = SerializedFileWriter::new(file.as_file(), schema.clone(), properties.into()).unwrap();
            let mut group = writer.next_row_group().unwrap();
            let mut column = group.next_column().unwrap().unwrap();
            let count = levels.len();
            column.typed::<Int32Type>().write_batch(&vec![7; count], Some(&vec![2; count]), Some(&levels)).unwrap();
            column.close().unwrap();
            group.close().unwrap();
            writer.close().unwrap();

            let reader = SerializedFileReader::new(File::open(file.path()).unwrap()).unwrap();
            let group = reader.get_row_group(0).unwrap();
            let column = group.metadata().schema_descr().column(0);
            let found = longest_row(&column, group.get_column_page_reader(0).unwrap(), &mut Budget::of_record());
            assert_eq!(found.ok(), lengths.into_iter().max());
        }
    }
}
