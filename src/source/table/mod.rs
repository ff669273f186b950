//! Tables: CSV, TSV and xlsx, with a row for each step or in Koupaee and Wang's shape.

mod delimited;
mod header;
mod koupaee;
mod steps;
mod workbook;

use anyhow::{Result, bail};

use self::header::Layout;
pub use self::header::{Column, Columns};
use super::Source;
use super::format::{extension_of, head_of};

/// Titles and notes may stand above the header, within this many rows that are not empty.
const HEADER_ROWS: usize = 20;

/// A row that is not empty. Cells are trimmed, and those at its end may be absent.
pub struct Row {
    /// Its line in a text file, or its number in a sheet.
    pub number: usize,
    pub cells: Vec<String>,
}

impl Row {
    fn cell(&self, at: Option<usize>) -> &str {
        at.and_then(|at| self.cells.get(at)).map_or("", String::as_str)
    }
}

/// Rows that can be gone through more than once, which lets readers look ahead without holding a file in memory.
trait Sheet {
    fn for_each_row(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Such as "line 12".
    fn place(&self, row: usize) -> String;

    /// Whether a delimiter in someone's text can push the rest of a row into further cells.
    fn can_spill(&self) -> bool {
        true
    }
}

/// The rows of a sheet below its header.
struct Body<'a> {
    sheet: &'a dyn Sheet,
    header: Row,
}

impl Body<'_> {
    /// Leaves out repeats of the header, which joined files have.
    fn for_each_row(&self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        self.sheet.for_each_row(&mut |row| {
            if row.number > self.header.number && row.cells != self.header.cells { each(row) } else { Ok(()) }
        })
    }
}

pub fn has_header(head: &str, columns: &Columns) -> bool {
    delimited::find_header(head, columns).is_some()
}

pub fn read(source: &mut Source) -> Result<()> {
    let columns = &source.options.columns;
    if extension_of(source.path).starts_with("xls") {
        let (mut first_rows, mut has_table) = (None, false);
        for sheet in workbook::sheets(source.path)? {
            first_rows.get_or_insert_with(|| sheet.first_rows().collect::<Vec<_>>());
            if let Some((header, layout)) = header::find(sheet.first_rows(), columns) {
                read_body(source, &Body { sheet: &sheet, header }, &layout)?;
                has_table = true;
            }
        }
        return if has_table {
            Ok(())
        } else {
            bail!(header::explain_absence(first_rows.unwrap_or_default(), columns))
        };
    }
    let head = head_of(source.path)?;
    let Some((dialect, header, layout)) = delimited::find_header(&head, columns) else {
        bail!(header::explain_absence(delimited::likeliest_rows(&head), columns));
    };
    read_body(source, &Body { sheet: &delimited::File { path: source.path, dialect }, header }, &layout)
}

fn read_body(source: &mut Source, body: &Body, layout: &Layout) -> Result<()> {
    match layout {
        Layout::Steps(places) => steps::read(source, body, places),
        Layout::Koupaee(places) => koupaee::read(source, body, places),
    }
}
