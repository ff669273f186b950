//! The report: one page, with its scripts, data and images in a folder beside it.
//!
//! Text from sources stays text: maud escapes what it writes, and the scripts of site/ make only text nodes of it.

mod catalogue;
mod chart;
mod datasets;
mod gallery;
mod marks;
mod route;
#[cfg(feature = "train")]
mod runs;
mod shortcuts;
mod views;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_core::console::printable;
use hvo_core::procedure::Split;
use hvo_core::settings::{DatasetKind, DeviceChoice};
use hvo_core::workspace::files::create_folder;
use hvo_core::workspace::output::{InputFiles, Output};
use hvo_core::workspace::{Workspace, names_in};
use hvo_data::dataset::{Dataset, MANIFEST};
use hvo_data::export::SourceFiles;
use hvo_data::store::block_on;
use hvo_run::settings::{InferenceOptions, Settings};
use maud::{DOCTYPE, Markup, html};

use self::catalogue::{Catalogue, RunDoubts};
use self::gallery::Gallery;
use self::marks::Marks;
use self::route::Route;

const PAGE: &str = "index.html";
/// This folder holds everything but the page.
const FILES: &str = "report-files";
const STYLE: &str = include_str!("site/style.css");
/// The scripts are listed in load order, because a page opened from disk cannot import modules.
const SCRIPTS: [(&str, &str); 8] = [
    ("dom.js", include_str!("site/dom.js")),
    ("route.js", include_str!("site/route.js")),
    ("data.js", include_str!("site/data.js")),
    ("search.js", include_str!("site/search.js")),
    ("marks.js", include_str!("site/marks.js")),
    ("cards.js", include_str!("site/cards.js")),
    ("views.js", include_str!("site/views.js")),
    ("main.js", include_str!("site/main.js")),
];

/// This script passes the marks that are already saved in files to marks.js.
const SAVED_MARKS: &str = "filed-marks.js";

/// The most frames and images that it shows by default.
pub const THUMBNAILS: usize = 8_000;
/// One full-size image is allowed for this many thumbnails.
const THUMBNAILS_PER_LARGE_IMAGE: usize = 8;

/// A section of the page. One view is shown at a time.
struct View {
    /// The first segment of its route.
    kind: &'static str,
    /// This is set if there are several views of the kind. Such a view has no tab.
    name: Option<String>,
    title: String,
    content: Markup,
}

impl View {
    fn new(kind: &'static str, title: &str, content: Markup) -> Self {
        Self { kind, name: None, title: title.into(), content }
    }
}

pub struct Options {
    pub split: Split,
    pub thumbnails: usize,
    pub inference: InferenceOptions,
    marks: Marks,
}

impl Options {
    pub fn new(settings: &Settings, device: DeviceChoice) -> Result<Self> {
        Ok(Self {
            split: settings.score_on,
            thumbnails: THUMBNAILS,
            inference: settings.inference_options(device),
            marks: Marks::of(settings)?,
        })
    }
}

/// Returns the page's path. An earlier report in `folder` stays intact until the new one is complete.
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
    let output = Output::new(folder, "report")?;
    let partial = output.staging().join(FILES);
    create_folder(&partial)?;
    let sources = block_on(SourceFiles::of(workspace))?;
    let gallery = &mut Gallery::new(&partial, sources, options.thumbnails / THUMBNAILS_PER_LARGE_IMAGE);
    let (views_of_runs, judgements): (Vec<View>, Vec<RunDoubts>) = cfg_select! {
        feature = "train" => runs::views(workspace, gallery, options)?,
        _ => (Vec::new(), Vec::new()),
    };
    let mut catalogue =
        Catalogue { workspace, folder: &partial, gallery, judgements: &judgements, frames_left: options.thumbnails };
    catalogue.write(&datasets)?;

    let mut views = vec![View::new("datasets", "Datasets", datasets::section(&datasets, &judgements)?)];
    views.extend((!judgements.is_empty()).then(|| View::new("doubts", "Doubts", views::doubts())));
    views.extend([
        View::new("procedures", "Procedures", views::procedures()),
        View { name: Some(String::new()), ..View::new("procedure", "Procedure", views::procedure()) },
        View::new("duplicates", "Duplicates", views::duplicates()),
        View::new("shortcuts", "Shortcuts", shortcuts::section(workspace, &datasets, options)?),
    ]);
    views.extend(views_of_runs);
    views.push(View::new("marks", "Marks", options.marks.section(&datasets)?));
    let publish = || {
        SCRIPTS
            .iter()
            .chain([&("style.css", STYLE)])
            .try_for_each(|(name, text)| fs::write(partial.join(name), text))?;
        fs::write(partial.join(SAVED_MARKS), options.marks.script())?;
        fs::write(output.staging().join(PAGE), printable(&frame(&views, &datasets).into_string()))?;
        output.publish(&InputFiles::default())
    };
    publish().with_context(|| format!("cannot write the report to {}", folder.display()))?;
    Ok(page)
}

fn frame(views: &[View], datasets: &[Dataset]) -> Markup {
    let names = serde_json::json!(datasets.iter().map(|dataset| &dataset.manifest.name).collect::<Vec<_>>());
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
            body data-datasets=(names) {
                nav {
                    b { "hvo" }
                    @for view in views.iter().filter(|view| view.name.is_none()) { a href=(Route::of(view.kind)) { (view.title) } }
                }
                main {
                    noscript { p.warning { "The report needs JavaScript." } }
                    p.warning #failure role="alert" {}
                    @for View { kind, name, title, content } in views {
                        section hidden data-view=(kind) data-name=[name.as_ref().filter(|name| !name.is_empty())] {
                            h1 tabindex="-1" dir="auto" { (title) }
                            (content)
                        }
                    }
                }
                @for name in SCRIPTS.map(|(name, _)| name).into_iter().chain([SAVED_MARKS]) { script src={ (FILES) "/" (name) } {} }
            }
        }
    }
}

/// The first row is the header, and the first column labels the others.
fn table(rows: &[impl AsRef<[String]>]) -> Markup {
    table_labelled(rows, |_, label| html! { (label) })
}

/// `label` is given the number of each row below the header, and its first cell.
fn table_labelled(rows: &[impl AsRef<[String]>], label: impl Fn(usize, &str) -> Markup) -> Markup {
    // A confidence interval is shown in smaller type than its value.
    // A phone has no room for the counts before the scores.
    let class_of = |column: usize| ["n", "groups"].contains(&rows[0].as_ref()[column].as_str()).then_some("count");
    let cell = |column: usize, text: &str| {
        let (value, interval) = text.split_at(text.find(" [").unwrap_or(text.len()));
        html! { td class=[class_of(column)] { (value) small { (interval) } } }
    };
    html! {
        .scrolls tabindex="0" { table {
            thead { @for row in &rows[..1] { tr { @for (column, text) in row.as_ref().iter().enumerate() { th class=[class_of(column)] { (text) } } } } }
            tbody { @for (at, row) in rows[1..].iter().map(AsRef::as_ref).enumerate() {
                tr { th { (label(at, &row[0])) } @for (column, text) in row.iter().enumerate().skip(1) { (cell(column, text)) } }
            } }
        } }
    }
}

/// What the columns of a table of scores mean.
fn glossary() -> Markup {
    let terms = [
        ("Acc", "The share of steps that are put in their right place, in percent."),
        ("PMR", "The share of procedures whose whole order is right."),
        ("tau", "Kendall's tau, over all pairs of steps: 1 for the right order, 0 by chance, and −1 for its reverse."),
        ("LCS", "The longest run of steps that are in the right order, with gaps allowed, as a share of all."),
        ("n, groups", "The procedures that are scored, and their articles. Short ones have 3 steps or fewer."),
        ("R@1, among", "How often a step's media find its own text first, and among how many texts."),
        ("[ ]", "A 95% interval, from resampling groups. Where two overlap much, the difference may be chance."),
    ];
    html! { dl.glossary { @for (term, meaning) in terms { dt { (term) } dd { (meaning) } } } }
}

fn panel(title: impl maud::Render, content: Markup) -> Markup {
    html! { figure { figcaption { (title) } (content) } }
}
