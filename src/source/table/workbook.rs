//! Rows of an xlsx workbook.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};

use super::{HEADER_ROWS, Row, Sheet};
use crate::source::text::expansion_limit;

/// A workbook is held in memory. Its text is counted by the cell, since many cells can share one string of the file.
const MAX_BYTES: u64 = 256 << 20;
/// What a cell takes beside its text.
const CELL_BYTES: u64 = 64;
/// Cells further right are notes, not steps.
const MAX_COLUMNS: usize = 256;

pub struct Worksheet {
    name: String,
    /// Each row's number, and its cells that are not empty with their columns.
    rows: Vec<(usize, Vec<(usize, String)>)>,
}

/// The visible sheets.
pub fn sheets(path: &Path) -> Result<Vec<Worksheet>> {
    const NOT_XLSX: &str = "it is not an xlsx workbook, or is damaged or protected by a password";
    let file = File::open(path)?;
    let limit = expansion_limit(&file)?.min(MAX_BYTES);
    let too_large =
        format!("it unzips to over the limit of {} MB for a workbook of its size; CSV has no limit", limit >> 20);
    // The sizes that an archive states need not be true.
    let mut archive = zip::ZipArchive::new(file).context(NOT_XLSX)?;
    let mut unzipped = 0;
    for number in 0..archive.len() {
        let member = archive.by_index(number).context(NOT_XLSX)?;
        unzipped += io::copy(&mut member.take(limit + 1), &mut io::sink()).context(NOT_XLSX)?;
        ensure!(unzipped <= limit, too_large);
    }
    let mut held = 0;
    let mut workbook: Xlsx<_> = calamine::open_workbook(path).context(NOT_XLSX)?;
    let listed = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let names: Vec<String> = listed.map(|sheet| sheet.name.clone()).collect();
    let read = |name: String| {
        // Cell by cell, since a range would allocate the whole rectangle up to one stray cell.
        let mut cells = workbook.worksheet_cells_reader(&name).context(NOT_XLSX)?;
        let mut rows = Vec::<(usize, Vec<_>)>::new();
        while let Some(cell) = cells.next_cell().context(NOT_XLSX)? {
            let (row, column) = cell.get_position();
            let text = text_of(cell.get_value().clone().into());
            held += if text.is_empty() { 0 } else { CELL_BYTES + text.len() as u64 };
            ensure!(held <= MAX_BYTES, "its cells are over the limit of {} MB; CSV has no limit", MAX_BYTES >> 20);
            match (rows.last_mut(), row as usize + 1, column as usize) {
                (.., MAX_COLUMNS..) => {}
                _ if text.is_empty() => {}
                (Some((last, cells)), number, column) if *last == number => cells.push((column, text)),
                (_, number, column) => rows.push((number, vec![(column, text)])),
            }
        }
        anyhow::Ok(Worksheet { name, rows })
    };
    names.into_iter().map(read).collect()
}

fn text_of(cell: Data) -> String {
    match cell {
        // A cell formatted as a time holds a fraction of a day.
        Data::DateTime(time) if time.as_f64() < 1.0 => ((time.as_f64() * 86_400e3).round() / 1e3).to_string(),
        Data::DateTime(date) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
        other => other.to_string().trim().to_owned(),
    }
}

impl Worksheet {
    fn rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().map(|(number, filled)| {
            let mut cells = vec![String::new(); filled.iter().map(|(column, _)| column + 1).max().unwrap_or(0)];
            filled.iter().for_each(|(column, text)| cells[*column].clone_from(text));
            Row { number: *number, cells }
        })
    }

    pub fn first_rows(&self) -> impl Iterator<Item = Row> {
        self.rows().take(HEADER_ROWS)
    }
}

impl Sheet for Worksheet {
    fn for_each_row(&self, each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.rows().try_for_each(each)
    }

    fn place(&self, row: usize) -> String {
        format!("sheet {}, row {row}", self.name)
    }

    fn can_spill(&self) -> bool {
        false
    }
}
