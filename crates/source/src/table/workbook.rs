//! Rows of an xlsx workbook.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use calamine::{Data, Dimensions, Reader, SheetType, SheetVisible, Xlsx};

use super::{HEADER_ROWS, Row, Sheet};
use crate::text::expansion_limit;

/// A workbook is held in memory. Text is counted for each cell, since many cells can share one string in the file.
const MAX_BYTES: u64 = 256 << 20;
/// The estimated memory of a cell, without its text.
const CELL_BYTES: u64 = 64;
/// Cells further right are notes, not steps.
const MAX_COLUMNS: u32 = 256;
/// The ids of Excel's built-in formats that show only hours and minutes.
const HOURS_AND_MINUTES: [u32; 2] = [18, 20];

pub struct Worksheet {
    name: String,
    /// The cells that are not empty, by row and column from 0.
    rows: BTreeMap<u32, BTreeMap<u32, String>>,
}

pub fn sheets(path: &Path) -> Result<Vec<Worksheet>> {
    const NOT_XLSX: &str = "it is not an xlsx workbook, or is damaged or protected by a password";
    let file = File::open(path)?;
    let limit = expansion_limit(&file)?.min(MAX_BYTES);
    let too_large =
        format!("it unzips to over the limit of {} MB for a workbook of its size; CSV has no limit", limit >> 20);
    // The members are unzipped to measure them, because an archive can misstate their sizes.
    let mut archive = zip::ZipArchive::new(file).context(NOT_XLSX)?;
    let mut unzipped = 0;
    for number in 0..archive.len() {
        let member = archive.by_index(number).context(NOT_XLSX)?;
        unzipped += io::copy(&mut member.take(limit + 1), &mut io::sink()).context(NOT_XLSX)?;
        ensure!(unzipped <= limit, too_large);
    }
    let mut held = 0;
    let mut hold = |text: &str| {
        held += CELL_BYTES + text.len() as u64;
        ensure!(held <= MAX_BYTES, "its cells are over the limit of {} MB; CSV has no limit", MAX_BYTES >> 20);
        Ok(())
    };
    let mut workbook: Xlsx<_> = calamine::open_workbook(path).context(NOT_XLSX)?;
    let listed = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let names: Vec<String> = listed.map(|sheet| sheet.name.clone()).collect();
    let read = |name: String| {
        let merged = workbook.merge_cells_by_sheet_name(&name).context(NOT_XLSX)?;
        // Cells are read one by one, since a range would allocate the whole rectangle up to one stray cell.
        let mut cells = workbook.worksheet_cells_reader(&name).context(NOT_XLSX)?;
        let mut rows = BTreeMap::<u32, BTreeMap<u32, String>>::new();
        while let Some((cell, style)) = cells.next_cell_with_style_id().context(NOT_XLSX)? {
            let (row, column) = cell.get_position();
            let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let text = text_of(cell.get_value().clone().into(), format);
            if !text.is_empty() && column < MAX_COLUMNS {
                hold(&text)?;
                rows.entry(row).or_default().insert(column, text);
            }
        }
        // A vertically merged cell is copied into all its rows.
        for Dimensions { start: (top, column), end: (bottom, _) } in
            merged.into_iter().filter(|area| area.start.0 < area.end.0)
        {
            let Some(text) = rows.get(&top).and_then(|cells| cells.get(&column)).cloned() else { continue };
            for (_, cells) in rows.range_mut(top + 1..=bottom) {
                hold(&text)?;
                cells.insert(column, text.clone());
            }
        }
        anyhow::Ok(Worksheet { name, rows })
    };
    names.into_iter().map(read).collect()
}

/// Formats a time as the cell displays it. Excel stores a typed 0:04 as four minutes, but the user meant what it shows.
fn text_of(cell: Data, format: Option<&calamine::NumberFormat>) -> String {
    let has_no_seconds = format.is_some_and(|format| {
        let code = format.format_code.to_lowercase();
        format.format_id.is_some_and(|id| HOURS_AND_MINUTES.contains(&id))
            || (code.contains("h:mm") || code.contains("h]:mm")) && !code.contains(":s")
    });
    match cell {
        // A cell formatted as a time holds a fraction of a day.
        Data::DateTime(time) if time.as_f64() < 1.0 || time.is_duration() => {
            let seconds = (time.as_f64() * 86_400e3).round() / 1e3;
            let minutes = (seconds / 60.0).floor();
            let clock = format!("{}:{:02}", (minutes / 60.0).floor(), minutes % 60.0);
            match seconds % 60.0 {
                0.0 if has_no_seconds => clock,
                0.0 => clock + ":00",
                rest => format!("{clock}:{rest:06.3}"),
            }
        }
        Data::DateTime(date) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
        other => other.to_string().trim().to_owned(),
    }
}

impl Worksheet {
    fn rows(&self) -> impl Iterator<Item = Row> {
        self.rows.iter().map(|(&row, filled)| {
            let columns = filled.keys().next_back().map_or(0, |last| last + 1);
            let cells = (0..columns).map(|column| filled.get(&column).cloned().unwrap_or_default()).collect();
            Row { number: row as usize + 1, cells }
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

    fn location(&self, row: usize) -> String {
        format!("sheet {}, row {row}", self.name)
    }

    fn can_spill(&self) -> bool {
        false
    }
}
