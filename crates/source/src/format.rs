//! The table of formats that hvo imports, and the detection of a file's format from its name and first lines.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValue;
use hvo_core::procedure::{Split, StepMarker};

use super::names::{
    MediaKind, extension_of, file_name, is_among, is_audio, is_unread_medium, named_for_a_split, split_in_name,
};
use super::text::{head_of, read_bytes};
use super::{ReadOptions, Source, folder, html, json, markdown, page, parquet, sentences, step_list, table, timed};

#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The values that `--format` accepts. The first is the main name, and the rest are aliases.
    names: &'static [&'static str],
    about: &'static str,
    /// Whether the file's name decides the format, so that the file need not be opened.
    is_named: fn(&Path) -> bool,
    /// This is tried if no format's name matches. The first format that returns true is used.
    looks_like: fn(&FileHead) -> bool,
    pub(super) read: fn(&mut Source) -> Result<()>,
}

struct FileHead<'a> {
    path: &'a Path,
    head: &'a str,
    columns: &'a table::Columns,
}

const FORMATS: &[Format] = &[
    Format {
        names: &["folder"],
        about: "A folder of numbered clips or images",
        is_named: Path::is_dir,
        looks_like: |_| false,
        read: folder::read,
    },
    Format {
        names: &["video"],
        about: "A video whose steps are its chapters, or else its subtitles",
        is_named: |path| MediaKind::of(path) == Some(MediaKind::Video),
        looks_like: |_| false,
        read: timed::read_video,
    },
    Format {
        names: &["chapters"],
        about: "A video whose chapters are its steps",
        is_named: |_| false,
        looks_like: |_| false,
        read: timed::read_chapters,
    },
    Format {
        names: &[json::WU],
        about: "Wu et al.'s JSON as their loaders read it: the first five steps that have an image",
        is_named: |path| {
            is_among(path, "json") && ["acl22", "human_annot"].iter().any(|mark| file_name(path).contains(mark))
        },
        looks_like: |_| false,
        read: json::read,
    },
    Format {
        names: &["json", "jsonl"],
        about: "JSON or JSON Lines: hvo's record, a published dataset, schema.org, iFixit, Label Studio, Whisper or yt-dlp",
        is_named: |path| is_among(path, "json jsonl ndjson"),
        looks_like: |file| json::is_json(file.head),
        read: json::read,
    },
    Format {
        names: &["parquet"],
        about: "Parquet with a record to a row, such as hvo exports, or a table of steps",
        is_named: |path| is_among(path, "parquet"),
        looks_like: |_| false,
        read: parquet::read,
    },
    Format {
        names: &["elan"],
        about: "ELAN's .eaf: the labels of one tier, as the steps of its video",
        is_named: |path| is_among(path, "eaf"),
        looks_like: |file| file.head.contains("<ANNOTATION_DOCUMENT"),
        read: timed::read_elan,
    },
    Format {
        names: &["page"],
        about: "A saved page: wikiHow, or any with schema.org HowTo or Recipe data",
        is_named: |path| is_among(path, "html htm xhtml"),
        looks_like: |file| {
            file.start().starts_with('<')
                && ["<html", "<!doctype html", "<script", "<div"]
                    .iter()
                    .any(|tag| file.head.to_lowercase().contains(tag))
        },
        read: read_page,
    },
    Format {
        names: &["subtitles"],
        about: "WebVTT, SRT or ASS cues, as the steps of the video beside them",
        is_named: |path| is_among(path, "vtt srt ass ssa"),
        looks_like: |file| file.start().starts_with("WEBVTT") || timed::cues::has_cues(file.head),
        read: timed::read_subtitles,
    },
    Format {
        names: &["markdown"],
        about: "Markdown: a procedure for each numbered list, or run of numbered headings",
        is_named: |path| is_among(path, "md markdown mdx"),
        looks_like: |file| is_among(file.path, "txt ") && file.start().starts_with("# ") && file.head.contains("\n1. "),
        read: markdown::read,
    },
    Format {
        names: &["labels"],
        about: "Timed labels in rows, as ELAN, Audacity and Whisper export them",
        is_named: |_| false,
        looks_like: |file| timed::labels::are_labels(file.head) && !table::has_header(file.head, file.columns),
        read: timed::read_labels,
    },
    Format {
        names: &["table", "csv", "tsv", "xlsx"],
        about: "CSV, TSV or xlsx: a row for each step or for each procedure, or Koupaee and Wang's table",
        is_named: |path| is_among(path, "xlsx xlsm"),
        // A benchmark's train.tsv holds sentences, so it is left for the next format.
        looks_like: |file| {
            table::has_header(file.head, file.columns)
                || is_among(file.path, "csv")
                || (is_among(file.path, "tsv") && split_in_name(file.path).is_none())
        },
        read: table::read,
    },
    Format {
        names: &["sentences"],
        about: "A document to a line, its sentences parted by <eos> or tabs",
        is_named: |_| false,
        looks_like: |file| {
            let cells = file.start().lines().next().unwrap_or_default().trim().split('\t');
            // A word processor puts a tab after an item's number.
            let is_numbered =
                cells.clone().next().and_then(StepMarker::at_start).is_some_and(|mark| mark.rest.is_empty());
            let tabs = if is_numbered { 0 } else { cells.count() - 1 };
            let fewest_tabs = if split_in_name(file.path).is_some() { 1 } else { 2 };
            file.head.contains(sentences::SEPARATOR) || tabs >= fewest_tabs
        },
        read: sentences::read,
    },
    Format {
        names: &["lines"],
        about: "One procedure, a step to a line",
        is_named: |_| false,
        looks_like: |file| is_among(file.path, "txt text description "),
        read: step_list::read,
    },
];

/// Extensions that hvo cannot read, each with advice for the user.
const UNREAD: [(&str, &str); 5] = [
    ("xls xlsb ods numbers", "save the workbook as xlsx or CSV"),
    ("doc docx odt rtf pdf pages pptx epub rst adoc tex org ipynb", "save its steps as text or Markdown"),
    ("sbv sub ttml dfxp smi lrc srv3 json3", "convert the subtitles to WebVTT or SRT"),
    ("yaml yml toml pkl npy npz h5 arrow sqlite db", "write its procedures as JSON Lines or CSV"),
    ("zip tar tgz 7z rar bz2 xz zst", "unpack it, and import the folder"),
];

/// The first bytes of files that hvo cannot read, whatever their extension.
const SIGNATURES: [(&str, &str); 7] = [
    ("%PDF-", "a PDF"),
    ("{\\rtf", "RTF"),
    ("PK\u{3}\u{4}", "a zip archive or an office document"),
    ("CHAPTER0", "a list of chapters for MKVToolNix"),
    (";FFMETADATA", "FFmpeg's metadata"),
    ("File type = \"ooTextFile", "a TextGrid of Praat"),
    ("version https://git-lfs", "a Git LFS pointer, and not the file"),
];

impl Format {
    pub fn of(path: &Path, columns: &table::Columns) -> Result<Self> {
        if let Some(format) = FORMATS.iter().find(|format| (format.is_named)(path)) {
            return Ok(*format);
        }
        if let Some((_, remedy)) = UNREAD.iter().find(|(extensions, _)| is_among(path, extensions)) {
            bail!("hvo does not read .{} files: {remedy}", extension_of(path));
        }
        if MediaKind::of(path) == Some(MediaKind::Image) || is_unread_medium(path) {
            bail!("an image is a step, not a procedure: import its folder");
        }
        let file = FileHead { path, head: &head_of(path)?, columns };
        if let Some((_, name)) = SIGNATURES.iter().find(|(start, _)| file.start().starts_with(start)) {
            bail!("it is {name}, which hvo does not read");
        }
        let format = FORMATS.iter().find(|format| (format.looks_like)(&file));
        let is_xml =
            file.start().starts_with("<?xml") && format.is_none_or(|format| !["page", "elan"].contains(&format.name()));
        ensure!(!is_xml, "it is XML, which hvo does not read, but for ELAN's");
        format.copied().context("hvo cannot tell its format; name one with --format")
    }

    /// Returns the video format for an audio file, since alignment reads both in the same way.
    pub(super) fn for_audio(path: &Path) -> Option<Self> {
        FORMATS.iter().copied().find(|format| format.name() == "video").filter(|_| is_audio(path))
    }

    /// Returns the split in the name of a file of many procedures, or else in the nearest folder of the import.
    pub(super) fn split_by_name(self, path: &Path, options: &ReadOptions) -> Option<Split> {
        let holds_many = ["json", "parquet", "table", "sentences"].contains(&self.name());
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

impl FileHead<'_> {
    fn start(&self) -> &str {
        self.head.trim_start()
    }
}

fn read_page(source: &mut Source) -> Result<()> {
    source.read_as = "a saved page";
    let article = page::read(&html::parse(&html::text_in(&read_bytes(source.path)?)?)?, source.options.url.as_ref())?;
    (1..).zip(article.procedures).try_for_each(|(number, found)| source.emit(format!("section {number}"), Ok(found)))
}
