//! Tables: CSV, TSV and xlsx, with a row for each step, for each procedure, or in Koupaee and Wang's shape.

mod after;
mod delimited;
mod header;
mod koupaee;
mod numbers;
mod splits;
mod steps;
mod times;
mod wide;
mod workbook;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use self::header::Layout;
pub use self::header::{Column, Columns};
pub use self::splits::SplitTable;
use super::Source;
use super::names::extension_of;
use super::text::head_of;

/// Titles and notes may come before the header, so this many non-empty rows are searched.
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

/// Rows that can be iterated more than once, which lets readers look ahead without holding a file in memory.
pub trait Sheet {
    fn for_each_row(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    /// Describes a row's location, such as "line 12".
    fn location(&self, row: usize) -> String;

    /// Whether an unquoted delimiter in the text can push the rest of a row into extra cells.
    fn can_spill(&self) -> bool {
        true
    }
}

struct Body<'a> {
    sheet: &'a dyn Sheet,
    header: Row,
}

impl Body<'_> {
    fn ensure_whole(&self, row: &Row) -> Result<()> {
        let has_spilled = row.cells.iter().skip(self.header.cells.len()).any(|cell| !cell.is_empty());
        ensure!(
            !(has_spilled && self.sheet.can_spill()),
            "the row has more cells than the header; put text that holds the delimiter in quotes"
        );
        Ok(())
    }

    /// Skips repeats of the header, which concatenated files have.
    fn for_each_row(&self, mut each: impl FnMut(Row) -> Result<()>) -> Result<()> {
        self.sheet.for_each_row(&mut |row| {
            if row.number > self.header.number && row.cells != self.header.cells { each(row) } else { Ok(()) }
        })
    }
}

/// Returns the layout that a row describes as a header, or `None` if it is not one.
type HeaderTest<'a, L> = &'a dyn Fn(&Row) -> Option<L>;

fn find_header<L>(rows: impl IntoIterator<Item = Row>, test: HeaderTest<L>) -> Option<(Row, L)> {
    rows.into_iter().take(HEADER_ROWS).find_map(|row| test(&row).map(|layout| (row, layout)))
}

pub fn has_header(head: &str, columns: &Columns) -> bool {
    delimited::find_header(head, &|row| header::layout_of(row, columns)).is_some()
}

/// Calls `each` with a text file's table, or with each sheet that has a header. If there is none, `explain` makes the
/// error message from the first rows.
fn for_each_table<L>(
    path: &Path,
    test: HeaderTest<L>,
    explain: impl FnOnce(Vec<Row>) -> String,
    mut each: impl FnMut(&Body, &L) -> Result<()>,
) -> Result<()> {
    if !extension_of(path).starts_with("xls") {
        let head = head_of(path)?;
        let Some((dialect, header, layout)) = delimited::find_header(&head, test) else {
            bail!(explain(delimited::likeliest_rows(&head)))
        };
        return each(&Body { sheet: &delimited::File { path, dialect }, header }, &layout);
    }
    let sheets = workbook::sheets(path)?;
    let tables: Vec<_> =
        sheets.iter().filter_map(|sheet| Some((sheet, find_header(sheet.first_rows(), test)?))).collect();
    if tables.is_empty() {
        bail!(explain(sheets.iter().take(1).flat_map(workbook::Worksheet::first_rows).collect()));
    }
    tables.into_iter().try_for_each(|(sheet, (header, layout))| each(&Body { sheet, header }, &layout))
}

/// Calls `each` with every row's location and its cells by header. `is_header` recognizes the header row.
pub fn for_each_named_row(
    path: &Path,
    is_header: impl Fn(&[String]) -> bool,
    absence: &str,
    mut each: impl FnMut(String, Vec<(String, String)>) -> Result<()>,
) -> Result<()> {
    for_each_table(
        path,
        &|row| is_header(&row.cells).then_some(()),
        |_| absence.to_owned(),
        |body, ()| {
            body.for_each_row(|row| {
                each(body.sheet.location(row.number), body.header.cells.iter().cloned().zip(row.cells).collect())
            })
        },
    )
}

pub fn read(source: &mut Source) -> Result<()> {
    let path = source.path;
    let columns = &source.options.columns;
    let explain = |rows| header::explain_absence(rows, columns);
    for_each_table(path, &|row| header::layout_of(row, columns), explain, |body, layout| {
        read_body(source, body, layout)
    })
}

/// Reads rows whose columns have names of their own. Returns false if those are not a table's header.
pub fn read_columns(source: &mut Source, names: Vec<String>, sheet: &dyn Sheet) -> Result<bool> {
    let header = Row { number: 0, cells: names };
    let Some(layout) = header::layout_of(&header, &source.options.columns) else { return Ok(false) };
    read_body(source, &Body { sheet, header }, &layout).map(|()| true)
}

fn read_body(source: &mut Source, body: &Body, layout: &Layout) -> Result<()> {
    match layout {
        Layout::Steps(indices) => steps::read(source, body, indices),
        Layout::Wide(wide) => wide.read(source, body),
        Layout::Koupaee(indices) => koupaee::read(source, body, indices),
    }
}
