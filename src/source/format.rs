//! The formats, and how a file's is told from its name and its first lines.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::text::{is_gzipped, open_text, read_text};
use super::{Source, html, json, media_folder, page, sentences, step_list, table, timed};
use crate::procedure::Split;

/// Enough for a table's title rows and header.
const HEAD_BYTES: u64 = 64 << 10;

const VIDEO_EXTENSIONS: [&str; 13] =
    ["mp4", "m4v", "mov", "mkv", "webm", "avi", "ts", "mts", "mpg", "mpeg", "flv", "ogv", "wmv"];
const PICTURE_EXTENSIONS: [&str; 4] = ["jpg", "jpeg", "png", "webp"];
const UNREAD_PICTURE_EXTENSIONS: [&str; 7] = ["heic", "heif", "avif", "bmp", "tif", "tiff", "dng"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON or JSON Lines: hvo's record, WikiHVO, Zhang et al., RecipeQA, Wu et al., YouCook2 or COIN
    #[value(alias = "jsonl")]
    Json,
    /// CSV, TSV or xlsx: a row for each step, or Koupaee and Wang's table
    #[value(aliases = ["csv", "tsv", "xlsx"])]
    Table,
    /// A document to a line, its sentences parted by <eos> or tabs
    Sentences,
    /// One procedure, a step to a line
    Lines,
    /// A saved page: wikiHow, or any with schema.org HowTo or Recipe data
    Page,
    /// WebVTT or SRT cues, as the steps of the video beside them
    Subtitles,
    /// A video whose chapters are its steps
    Chapters,
    /// A folder of numbered clips or pictures
    Folder,
}

impl Format {
    pub fn of(path: &Path, columns: &table::Columns) -> Result<Self> {
        let extension = extension_of(path);
        match (&*extension, Medium::of(path)) {
            _ if path.is_dir() => return Ok(Self::Folder),
            ("xlsx" | "xlsm", _) => return Ok(Self::Table),
            ("xls" | "ods" | "numbers", _) => bail!("hvo does not read .{extension} workbooks: save it as xlsx or CSV"),
            (_, Some(Medium::Picture)) => bail!("a picture is a step, not a procedure: import its folder"),
            (_, Some(_)) => return Ok(Self::Chapters),
            ("json" | "jsonl" | "ndjson", _) => return Ok(Self::Json),
            ("html" | "htm" | "xhtml", _) => return Ok(Self::Page),
            ("vtt" | "srt", _) => return Ok(Self::Subtitles),
            _ => {}
        }
        let head = head_of(path)?;
        let (start, first_line) = (head.trim_start(), head.trim_start().lines().next().unwrap_or_default());
        let has_tabbed_sentences =
            first_line.trim().matches('\t').count() >= if split_in_name(path).is_some() { 1 } else { 2 };
        Ok(match &*extension {
            _ if start.strip_prefix('[').unwrap_or(start).trim_start().starts_with('{') => Self::Json,
            _ if start.starts_with('<') => Self::Page,
            _ if start.starts_with("WEBVTT") => Self::Subtitles,
            _ if table::has_header(&head, columns) => Self::Table,
            "csv" => Self::Table,
            "tsv" if split_in_name(path).is_none() => Self::Table,
            _ if head.contains(sentences::SEPARATOR) || has_tabbed_sentences => Self::Sentences,
            "txt" | "" => Self::Lines,
            _ => bail!("hvo cannot tell its format; name one with --format"),
        })
    }

    pub(super) fn read(self, source: &mut Source) -> Result<()> {
        match self {
            Self::Json => json::read(source),
            Self::Table => table::read(source),
            Self::Sentences => sentences::read(source),
            Self::Lines => step_list::read(source),
            Self::Page => read_page(source),
            Self::Subtitles => timed::read_subtitles(source),
            Self::Chapters => timed::read_chapters(source),
            Self::Folder => media_folder::read(source),
        }
    }
}

fn read_page(source: &mut Source) -> Result<()> {
    source.read_as = "a saved page";
    let article = page::read(&html::parse(&read_text(source.path)?)?, source.options.url.as_ref())?;
    (1..).zip(article.procedures).try_for_each(|(number, found)| source.give(format!("section {number}"), Ok(found)))
}

/// The start of a text file, for telling its shape. Bytes that are not UTF-8 are for its reader to report.
pub fn head_of(path: &Path) -> Result<String> {
    let mut head = Vec::new();
    open_text(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Video,
    Picture,
}

impl Medium {
    /// By extension. A GIF counts as a clip, from which a picture can always be taken.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = &*extension_of(path);
        let is_video = VIDEO_EXTENSIONS.contains(&extension) || extension == "gif";
        is_video.then_some(Self::Video).or(PICTURE_EXTENSIONS.contains(&extension).then_some(Self::Picture))
    }
}

/// A picture in a format that hvo does not read, without a converted one of the same name among `files`.
pub fn is_unread_picture(path: &Path, files: &[PathBuf]) -> bool {
    let is_its_conversion = |other: &PathBuf| Medium::of(other).is_some() && other.file_stem() == path.file_stem();
    UNREAD_PICTURE_EXTENSIONS.contains(&&*extension_of(path)) && !files.iter().any(is_its_conversion)
}

fn unzipped_name(path: &Path) -> &Path {
    Path::new(if is_gzipped(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// In lower case, and without a final `.gz`.
pub fn extension_of(path: &Path) -> String {
    unzipped_name(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A folder's name, or a file's without its extensions.
pub fn name_of(path: &Path) -> String {
    let folder = path.is_dir().then(|| path.canonicalize().ok()).flatten();
    let name = folder.as_deref().map_or_else(|| unzipped_name(path).file_stem(), Path::file_name);
    name.unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The split that a name such as `val.lower` or `train-human_annot.json` gives.
pub fn split_in_name(path: &Path) -> Option<Split> {
    path.file_name()?.to_string_lossy().split(|c: char| !c.is_alphabetic()).filter_map(Split::named).next_back()
}
