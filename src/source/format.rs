//! The formats that hvo imports, a row for each, and how a file's is told from its name and its first lines.

use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::builder::PossibleValue;

use super::names::{MediaKind, extension_of, named_for_a_split, split_in_name};
use super::text::{head_of, read_text};
use super::{ReadOptions, Source, html, json, media_folder, page, sentences, step_list, table, timed};
use crate::procedure::Split;

#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// For `--format`. The first is its own.
    names: &'static [&'static str],
    about: &'static str,
    /// Whether the name settles it, so that the file need not be opened.
    is_named: fn(&Path) -> bool,
    /// Asked if no format's name fits. The first row that says yes is taken.
    looks_like: fn(&Glimpse) -> bool,
    pub(super) read: fn(&mut Source) -> Result<()>,
}

/// What is known of a text file before it is read.
struct Glimpse<'a> {
    path: &'a Path,
    head: &'a str,
    /// Those that the user has named.
    columns: &'a table::Columns,
}

const FORMATS: &[Format] = &[
    Format {
        names: &["folder"],
        about: "A folder of numbered clips or pictures",
        is_named: Path::is_dir,
        looks_like: |_| false,
        read: media_folder::read,
    },
    Format {
        names: &["chapters"],
        about: "A video whose chapters are its steps",
        is_named: |path| MediaKind::of(path) == Some(MediaKind::Video),
        looks_like: |_| false,
        read: timed::read_chapters,
    },
    Format {
        names: &["json", "jsonl"],
        about: "JSON or JSON Lines: hvo's record, WikiHVO, Zhang et al., RecipeQA, Wu et al., YouCook2 or COIN",
        is_named: |path| ends_in(path, &["json", "jsonl", "ndjson"]),
        looks_like: |file| file.start().strip_prefix('[').unwrap_or(file.start()).trim_start().starts_with('{'),
        read: json::read,
    },
    Format {
        names: &["page"],
        about: "A saved page: wikiHow, or any with schema.org HowTo or Recipe data",
        is_named: |path| ends_in(path, &["html", "htm", "xhtml"]),
        looks_like: |file| file.start().starts_with('<'),
        read: read_page,
    },
    Format {
        names: &["subtitles"],
        about: "WebVTT or SRT cues, as the steps of the video beside them",
        is_named: |path| ends_in(path, &["vtt", "srt"]),
        looks_like: |file| file.start().starts_with("WEBVTT"),
        read: timed::read_subtitles,
    },
    Format {
        names: &["table", "csv", "tsv", "xlsx"],
        about: "CSV, TSV or xlsx: a row for each step, or Koupaee and Wang's table",
        is_named: |path| ends_in(path, &["xlsx", "xlsm"]),
        // A benchmark's train.tsv has sentences.
        looks_like: |file| {
            table::has_header(file.head, file.columns)
                || ends_in(file.path, &["csv"])
                || (ends_in(file.path, &["tsv"]) && split_in_name(file.path).is_none())
        },
        read: table::read,
    },
    Format {
        names: &["sentences"],
        about: "A document to a line, its sentences parted by <eos> or tabs",
        is_named: |_| false,
        looks_like: |file| {
            let tabs = file.start().lines().next().unwrap_or_default().trim().matches('\t').count();
            let fewest_tabs = if split_in_name(file.path).is_some() { 1 } else { 2 };
            file.head.contains(sentences::SEPARATOR) || tabs >= fewest_tabs
        },
        read: sentences::read,
    },
    Format {
        names: &["lines"],
        about: "One procedure, a step to a line",
        is_named: |_| false,
        looks_like: |file| ends_in(file.path, &["txt", ""]),
        read: step_list::read,
    },
];

impl Format {
    pub fn of(path: &Path, columns: &table::Columns) -> Result<Self> {
        if let Some(format) = FORMATS.iter().find(|format| (format.is_named)(path)) {
            return Ok(*format);
        }
        if ends_in(path, &["xls", "ods", "numbers"]) {
            bail!("hvo does not read .{} workbooks: save it as xlsx or CSV", extension_of(path));
        }
        if MediaKind::of(path) == Some(MediaKind::Picture) {
            bail!("a picture is a step, not a procedure: import its folder");
        }
        let glimpse = Glimpse { path, head: &head_of(path)?, columns };
        let format = FORMATS.iter().find(|format| (format.looks_like)(&glimpse));
        format.copied().context("hvo cannot tell its format; name one with --format")
    }

    /// The split that a file of many procedures is named for, or else the nearest folder of an import that is.
    pub(super) fn split_by_name(self, path: &Path, options: &ReadOptions) -> Option<Split> {
        let holds_many = ["json", "table", "sentences"].contains(&self.name());
        let above_the_import = options.root.as_deref().map(|root| root.with_file_name(""));
        let within_the_import = above_the_import.and_then(|above| path.strip_prefix(above).ok());
        let mut folders = within_the_import.into_iter().flat_map(Path::iter).rev();
        named_for_a_split(path).filter(|_| holds_many).or_else(|| folders.find_map(|name| Split::named(name.to_str()?)))
    }

    pub fn name(self) -> &'static str {
        self.names[0]
    }
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()).aliases(&self.names[1..]).help(self.about))
    }
}

impl Glimpse<'_> {
    fn start(&self) -> &str {
        self.head.trim_start()
    }
}

fn ends_in(path: &Path, extensions: &[&str]) -> bool {
    extensions.contains(&&*extension_of(path))
}

fn read_page(source: &mut Source) -> Result<()> {
    source.read_as = "a saved page";
    let article = page::read(&html::parse(&read_text(source.path)?)?, source.options.url.as_ref())?;
    (1..).zip(article.procedures).try_for_each(|(number, found)| source.give(format!("section {number}"), Ok(found)))
}
