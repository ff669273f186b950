//! The report: one page, with its data in scripts beside it, since a page on disk may load scripts and fetch nothing.
//!
//! Text from sources stays text: maud escapes what it writes, and browser.js sets `textContent` alone.

mod browser;
mod chart;
mod datasets;
mod duplicates;
#[cfg(feature = "train")]
mod runs;
mod shortcuts;
mod thumbnails;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use maud::{DOCTYPE, Markup, html};

use crate::console::printable;
use crate::dataset::{Dataset, MANIFEST};
use crate::procedure::Split;
use crate::settings::Terms;
use crate::workspace::files::{create_folder, paths_in};
use crate::workspace::output::{Inputs, Output};
use crate::workspace::{Workspace, names_in};
use hvo_model::settings::DatasetKind;

const PAGE: &str = "index.html";
/// All but the page is in this folder.
const FILES: &str = "report-files";
const ASSETS: [(&str, &str); 2] =
    [("style.css", include_str!("style.css")), ("browser.js", include_str!("browser.js"))];

/// The most frames and pictures that the browser of procedures shows by default.
pub const THUMBNAILS: usize = 8_000;

pub struct Options {
    pub split: Split,
    pub thumbnails: usize,
    pub terms: Terms,
}

/// Returns the page. An earlier report in `folder` stays whole until this one is.
pub fn write(workspace: &Workspace, folder: &Path, options: &Options) -> Result<PathBuf> {
    let open = |name: String| {
        let mut dataset = Dataset::open(&workspace.datasets.join(&name))?;
        // A copied or renamed dataset goes by its folder's name.
        dataset.manifest.name = name;
        Ok(dataset)
    };
    let mut datasets: Vec<Dataset> =
        names_in(&workspace.datasets, MANIFEST).into_iter().map(open).collect::<Result<_>>()?;
    ensure!(!datasets.is_empty(), "there is no dataset in {}: run `hvo build` first", workspace.datasets.display());
    datasets.sort_by_key(|dataset| (dataset.entries.is_empty(), dataset.manifest.stats.kind == DatasetKind::Pairs));
    let page = folder.join(PAGE);
    let mut output = Output::new(folder, "report")?;
    output.adopt_if_marked(&page, "<title>hvo report</title>", paths_in(&folder.join(FILES)).chain([page.clone()]));
    let partial = output.staging().join(FILES);
    create_folder(&partial)?;
    let sections = [
        ("Datasets", datasets::section(&datasets)?),
        ("Procedures", browser::section(workspace, &datasets, &partial, options.thumbnails)?),
        ("Duplicates", duplicates::section()),
        ("Shortcuts", shortcuts::section(&datasets, options.split)?),
        #[cfg(feature = "train")]
        ("Runs", runs::section(workspace, &partial, options)?),
    ];
    let publish = || {
        ASSETS.iter().try_for_each(|(name, text)| fs::write(partial.join(name), text))?;
        fs::write(output.staging().join(PAGE), printable(&frame(&sections).into_string()))?;
        output.publish(&Inputs::default())
    };
    publish().with_context(|| format!("cannot write the report to {}", folder.display()))?;
    Ok(page)
}

fn frame(sections: &[(&str, Markup)]) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "hvo report" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (FILES) "/style.css" };
            }
            body {
                nav { b { "hvo report" } @for (title, _) in sections { a href={ "#" (title.to_lowercase()) } { (title) } } }
                main { @for (title, content) in sections { section id=(title.to_lowercase()) { h1 { (title) } (content) } } }
                script src={ (FILES) "/browser.js" } {}
                script src={ (FILES) "/catalogue.js" } {}
            }
        }
    }
}

/// The first row is the header, and the first column labels the others.
fn table(rows: &[impl AsRef<[String]>]) -> Markup {
    // An interval is set smaller than its value.
    let cell = |text: &str| {
        let (value, interval) = text.split_at(text.find(" [").unwrap_or(text.len()));
        html! { td { (value) small { (interval) } } }
    };
    html! {
        .scrolls { table {
            thead { @for row in &rows[..1] { tr { @for text in row.as_ref() { th { (text) } } } } }
            tbody { @for row in rows[1..].iter().map(AsRef::as_ref) { tr { th { (row[0]) } @for text in &row[1..] { (cell(text)) } } } }
        } }
    }
}

fn panel(title: &str, content: Markup) -> Markup {
    html! { figure { figcaption { (title) } (content) } }
}
