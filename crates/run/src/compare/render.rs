//! Renders a table in each format. Labels come from users, so every format escapes them.

use anyhow::Result;
use hvo_core::console::{is_control_or_bidi, printable, table};
use hvo_core::ordering::{Contrast, Figure, Figures};
use itertools::Itertools;
use serde_json::json;

use super::Table;
use super::grid::{Cell, TableLayout};
use crate::settings::{Averaging, TableSettings};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    #[value(alias = "md")]
    Markdown,
    /// Needs the booktabs package
    #[value(alias = "tex")]
    Latex,
    /// Shares in place of percentages, and both kinds of Acc
    Csv,
}

impl Format {
    pub fn extension(self) -> &'static str {
        ["txt", "md", "tex", "csv"][self as usize]
    }
}

impl Table {
    pub fn render(&self, settings: &TableSettings, format: Format) -> Result<String> {
        let grid = self.grid(settings);
        Ok(match format {
            Format::Text => printable(&text(&self.title, &grid)),
            Format::Markdown => markdown(&self.title, &grid),
            Format::Latex => latex(&self.title, &grid),
            Format::Csv => self.csv(settings)?,
        })
    }

    fn csv(&self, settings: &TableSettings) -> Result<String> {
        let columns = self.columns(&TableSettings { acc: Averaging::Both, ..settings.clone() });
        let key = |name: serde_json::Value| name.as_str().unwrap_or_default().to_owned();
        let figures = |scores: &Figures| -> Vec<Option<f64>> {
            let found = columns.iter().map(|(subset, measure)| scores.get(subset)?.get(measure).copied());
            let parts = |figure: Option<Figure>| {
                let ends = figure.and_then(|figure| figure.interval);
                [
                    figure.map(|figure| figure.mean),
                    figure.and_then(|figure| figure.spread),
                    ends.map(|ends| ends[0]),
                    ends.map(|ends| ends[1]),
                ]
            };
            found.flat_map(parts).collect()
        };
        let mut out = csv::Writer::from_writer(Vec::new());
        let line = |texts: [String; 8], scores: &Figures, test: Option<Contrast>| {
            let test =
                test.map_or([None; 4], |test| [test.difference, test.interval[0], test.interval[1], test.p].map(Some));
            let numbers = figures(scores).into_iter().chain(test).map(|number| number.map(|number| number.to_string()));
            texts.map(inert).into_iter().chain(numbers.map(Option::unwrap_or_default)).collect::<Vec<_>>()
        };
        let texts = ["model", "source", "adapted", "seeds", "test_set", "n", "missing_media", "seen_in_training"];
        let names = columns.iter().flat_map(|(subset, measure)| {
            ["", "_spread", "_low", "_high"].map(|part| format!("{}_{}{part}", key(json!(subset)), key(json!(measure))))
        });
        let tests = ["", "_low", "_high", "_p"].map(|part| format!("{}_against_best{part}", key(json!(self.by))));
        let mut lines = vec![
            texts
                .map(String::from)
                .into_iter()
                .chain(names)
                .chain(tests)
                .chain(["groups", "departures"].map(String::from))
                .collect::<Vec<_>>(),
        ];

        let mut sets =
            self.datasets.iter().map(|set| format!("{} split of {} {}", self.split, set.name, set.fingerprint.short()));
        let mut missing = self.datasets.iter().map(|set| set.missing_media.to_string());
        let sets = sets.join("; ");
        let missing = missing.join("; ");
        for row in &self.rows {
            let [seeds, n, seen] = [row.seeds, self.n, row.seen_in_training].map(|count| count.to_string());
            let texts = [
                row.label.clone(),
                "measured".into(),
                row.adapted.to_string(),
                seeds,
                sets.clone(),
                n,
                missing.clone(),
                seen,
            ];
            let last = [self.groups.to_string(), inert(row.departures.join("; "))];
            lines.push([line(texts, &row.scores, row.against_best), last.into()].concat());
        }
        for (published, row) in self.published.iter().flat_map(|all| all.rows.iter().map(move |row| (all, row))) {
            let source = format!("published in {}", published.source);
            let set = format!("another: {}", published.test_set);
            let texts = [&*row.label, &source, "", "", &set, "", "", ""].map(String::from);
            lines.push([line(texts, &row.scores, None), vec![String::new(); 2]].concat());
        }
        lines.iter().try_for_each(|line| out.write_record(line))?;
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(text: String) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || is_control_or_bidi(c), " ")
}

impl Cell {
    fn with_spread(&self) -> String {
        self.spread.iter().fold(self.value.clone(), |value, spread| format!("{value} ±{spread}"))
    }
}

/// Intervals go on a line of their own, which keeps the widest table within a wide terminal.
fn text(title: &str, grid: &TableLayout) -> String {
    let line = |label: &str, cells: Vec<String>| std::iter::once(one_line(label)).chain(cells).collect::<Vec<_>>();
    let mut lines =
        Vec::from([0, 1].map(|part| line("", grid.header.iter().map(|heading| heading[part].clone()).collect())));
    for (label, cells) in &grid.rows {
        lines.push(line(label, cells.iter().map(Cell::with_spread).collect()));
        lines.push(line("", cells.iter().map(|cell| cell.interval.clone().unwrap_or_default()).collect()));
    }
    lines.retain(|line| line.iter().any(|cell| !cell.is_empty()));
    let own = lines.len();
    let published = grid.published.iter().flat_map(|(_, rows)| rows);
    lines.extend(published.map(|(label, cells)| line(label, cells.iter().map(Cell::with_spread).collect())));
    let mut lines: Vec<String> = table(1, lines).lines().map(String::from).collect();
    lines.splice(own..own, grid.published.iter().map(|(heading, _)| format!("\n{heading}")));
    let parts = [one_line(title), lines.join("\n"), grid.notes.iter().map(|note| one_line(note) + "\n").collect()];
    parts.into_iter().filter(|part| !part.is_empty()).join("\n\n")
}

fn markdown(title: &str, grid: &TableLayout) -> String {
    let escaped = |text: &str| -> String {
        let escape = |c: char| "\\`*_[]<>|&~$#!".contains(c).then_some('\\').into_iter().chain([c]);
        one_line(text).chars().flat_map(escape).collect()
    };
    let line = |label: String, cells: Vec<String>| format!("| {label} | {} |\n", cells.join(" | "));
    let cell = |cell: &Cell| cell.interval.iter().fold(cell.with_spread(), |value, ends| format!("{value} {ends}"));
    let row = |(label, cells): &(String, Vec<Cell>)| line(escaped(label), cells.iter().map(cell).collect());
    let mut out = if title.is_empty() { String::new() } else { format!("**{}**\n\n", escaped(title)) };
    out += &line("Model".into(), grid.header.iter().map(|heading| heading.join(" ").trim().into()).collect());
    out += &line("---".into(), vec!["---:".into(); grid.header.len()]);
    out.extend(grid.rows.iter().map(row));
    if let Some((heading, rows)) = &grid.published {
        out += &line(format!("*{}*", escaped(heading)), vec![String::new(); grid.header.len()]);
        out.extend(rows.iter().map(row));
    }
    format!("{out}\n{}\n", escaped(&grid.notes.join(" ")))
}

fn latex(title: &str, grid: &TableLayout) -> String {
    let escaped = |text: &str| -> String {
        let escape = |c: char| match c {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
            // After a row's end, these would be read as its options.
            '[' | ']' | '*' => format!("{{{c}}}"),
            '\\' => "\\textbackslash{}".into(),
            '~' => "\\textasciitilde{}".into(),
            '^' => "\\textasciicircum{}".into(),
            '<' | '>' | '|' => format!("${c}$"),
            '†' => "$\\dagger$".into(),
            '±' => "$\\pm$".into(),
            _ => c.into(),
        };
        one_line(text).chars().map(escape).collect()
    };
    let line = |label: &str, cells: Vec<String>| format!("{} & {} \\\\\n", escaped(label), cells.join(" & "));
    let cell = |cell: &Cell| {
        if cell.value == "-" {
            return "--".into();
        }
        let value = escaped(&cell.with_spread());
        cell.interval
            .iter()
            .fold(value, |value, ends| format!("\\shortstack[r]{{{value} \\\\ {{\\tiny {ends}}}}}"))
            .replace('-', "$-$")
    };
    let row = |(label, cells): &(String, Vec<Cell>)| line(label, cells.iter().map(cell).collect());
    let width = grid.header.len();
    let mut out =
        format!("\\begin{{table*}}\n\\centering\\small\n\\begin{{tabular}}{{l{}}}\n\\toprule\n", "r".repeat(width));
    for (part, label) in ["", "Model"].into_iter().enumerate() {
        let heading = |heading: &[String; 2]| heading[part].replace("tau", "$\\tau$");
        if grid.header.iter().any(|heading| !heading[part].is_empty()) {
            out += &line(label, grid.header.iter().map(heading).collect());
        }
    }
    out += "\\midrule\n";
    out.extend(grid.rows.iter().map(row));
    if let Some((heading, rows)) = &grid.published {
        out += &format!("\\midrule\n\\multicolumn{{{}}}{{l}}{{\\emph{{{}}}}} \\\\\n", width + 1, escaped(heading));
        out.extend(rows.iter().map(row));
    }
    let title = if title.is_empty() { String::new() } else { format!("{}. ", title.trim_end_matches('.')) };
    format!(
        "{out}\\bottomrule\n\\end{{tabular}}\n\\caption{{{}}}\n\\end{{table*}}\n",
        escaped(&(title + &grid.notes.join(" ")))
    )
}
