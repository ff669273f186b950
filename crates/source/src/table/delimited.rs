//! Reads rows of CSV and TSV. The delimiter is the one that makes a header appear.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::{HEADER_ROWS, HeaderTest, Row, Sheet};
use crate::text::{MAX_TEXT_BYTES, open_text};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// This is also Excel's limit on columns.
const MAX_CELLS: usize = 16_384;
/// A sentinel row that is appended to the file. If it never appears, an unclosed quotation mark has swallowed it.
const LAST_ROW: &str = "\u{0}end";

#[derive(Clone, Copy)]
pub struct CsvDialect {
    delimiter: u8,
    /// The terminator is fixed, because the csv crate miscounts lines when it accepts any line ending.
    terminator: u8,
}

fn dialects(head: &str) -> impl Iterator<Item = CsvDialect> {
    let terminator = if head.matches('\r').count() > 2 * head.matches('\n').count() { b'\r' } else { b'\n' };
    DELIMITERS.into_iter().map(move |delimiter| CsvDialect { delimiter, terminator })
}

fn first_rows(head: &str, dialect: CsvDialect) -> Vec<Row> {
    let mut rows = Vec::new();
    // The head may end in the middle of a quoted cell.
    read_rows(head.as_bytes(), dialect, &mut |row| {
        rows.push(row);
        ensure!(rows.len() < HEADER_ROWS);
        Ok(())
    })
    .ok();
    rows
}

pub fn find_header<L>(head: &str, test: HeaderTest<L>) -> Option<(CsvDialect, Row, L)> {
    dialects(head).find_map(|dialect| {
        super::find_header(first_rows(head, dialect), test).map(|(row, layout)| (dialect, row, layout))
    })
}

/// The first rows under the delimiter that gives the most cells, for a message about a header that was not found.
pub fn likeliest_rows(head: &str) -> Vec<Row> {
    let cells = |rows: &Vec<Row>| rows.iter().map(|row| row.cells.len()).sum::<usize>();
    dialects(head).map(|dialect| first_rows(head, dialect)).max_by_key(cells).unwrap_or_default()
}

pub struct File<'a> {
    pub path: &'a Path,
    pub dialect: CsvDialect,
}

impl Sheet for File<'_> {
    fn for_each_row(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        read_rows(open_text(self.path)?, self.dialect, each)
    }

    fn location(&self, row: usize) -> String {
        format!("line {row}")
    }
}

fn read_rows(
    text: impl Read,
    CsvDialect { delimiter, terminator }: CsvDialect,
    each: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let ending = [&[terminator], LAST_ROW.as_bytes(), &[terminator]].concat();
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).terminator(csv::Terminator::Any(terminator)).has_headers(false).flexible(true);
    let mut reader = builder.from_reader(text.chain(&ending[..]).take(0));
    let mut record = csv::ByteRecord::new();
    let mut number = 0;
    loop {
        reader.get_mut().set_limit(MAX_TEXT_BYTES as u64);
        let has_row = reader.read_byte_record(&mut record)?;
        let inner_lines = memchr::memchr_iter(b'\n', record.as_slice()).count();
        number = if terminator == b'\n' {
            (reader.position().line() as usize).saturating_sub(1 + inner_lines)
        } else {
            number + 1
        };
        if record.as_slice() == LAST_ROW.as_bytes() {
            return Ok(());
        }
        let is_whole = has_row && reader.get_ref().limit() > 0 && !record.as_slice().ends_with(&ending);
        ensure!(
            is_whole,
            "the row at line {} has a quotation mark that is never closed, or is over the limit of 8 MB",
            number + 1
        );

        ensure!(record.len() <= MAX_CELLS, "line {number} is over the limit of {MAX_CELLS} cells");
        let cell = |bytes| str::from_utf8(bytes).map(|text| text.trim().replace("\r\n", "\n"));
        let cells: Result<Vec<String>, _> = record.iter().map(cell).collect();
        let cells = cells.map_err(|_| {
            anyhow!("line {number} is not UTF-8 text. In a spreadsheet, save it as \"CSV UTF-8\" or as xlsx")
        })?;
        if cells.iter().any(|cell| !cell.is_empty()) {
            each(Row { number, cells })?;
        }
    }
}
