//! A folder as one procedure: numbered clips or pictures, with captions in text files or in their names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;

use super::names::{MediaKind, extension_of, is_unread_picture, name_of};
use super::step_list::items_of;
use super::text::read_text;
use super::{MediaFolders, ReadOptions, Source};
use crate::procedure::{Procedure, Step, tidy};

/// Names of a file that has all the captions, one to a line.
const CAPTION_LISTS: [&str; 2] = ["captions", "steps"];

/// A file's number, and the words after it.
pub fn numbered(path: &Path) -> Option<(u64, String)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        // "03 Whisk 2 eggs" and "Step 3 - Whisk" have their number first; "day2_IMG_0412" has it last.
        Regex::new(r"^(?i:step)?[\s_-]*([0-9]{1,9})(?:[.)]?[\s_-]+(.*\pL.*))?$|([0-9]{1,18})\)?$|^\D*([0-9]{1,9})[\s_.-]+(\D+)$").expect("the pattern is valid")
    });
    let name = name_of(path);
    let found = NAME.captures(&name)?;
    let group = |choices: &[usize]| choices.iter().find_map(|&at| found.get(at)).map(|part| part.as_str());
    Some((group(&[1, 3, 4])?.parse().ok()?, spaced(group(&[2, 5]).unwrap_or_default())))
}

fn spaced(words: &str) -> String {
    tidy(&if words.contains(' ') { words.replace('_', " ") } else { words.replace(['_', '-'], " ") })
}

/// The visible files of `folder`, sorted.
pub fn visible_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let paths =
        entries.with_context(|| format!("cannot read {}", folder.display()))?.into_iter().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = paths.filter(|path| path.is_file() && !is_hidden(path)).collect();
    files.sort();
    Ok(files)
}

/// Also what macOS and Office leave beside files.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| [".", "~$", "__MACOSX"].iter().any(|mark| name.to_string_lossy().starts_with(mark)))
}

#[derive(Default)]
struct Files {
    clip: Option<PathBuf>,
    picture: Option<PathBuf>,
    caption: Option<PathBuf>,
    words: String,
}

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "a folder of numbered clips or pictures";
    let files = visible_files(source.path)?;
    if let Some(picture) = files.iter().find(|path| is_unread_picture(path, &files) && !is_cover(path)) {
        bail!("hvo cannot read {}: convert it to JPEG, PNG or WebP", picture.file_name().unwrap_or_default().display());
    }
    let is_list = |path: &&PathBuf| is_text(path) && CAPTION_LISTS.contains(&&*name_of(path).to_lowercase());
    let list = files.iter().rfind(is_list);
    let others = || files.iter().filter(|path| !is_list(path) && (is_text(path) || MediaKind::of(path).is_some()));
    let grouped = match group(others(), numbered) {
        Err(_) if source.options.allows_unnumbered => group(others().filter(|path| !is_cover(path)), named),
        by_number => by_number,
    };
    let steps = steps_of(grouped?, list, &source.media)?;
    let procedure = Procedure { id: source.name(), title: name_of(source.path), steps, ..Procedure::default() };
    source.give("the folder".into(), Ok(procedure))
}

/// Clips or pictures that are named one by one, as the steps of one procedure. `None` if `paths` are anything else.
pub fn steps_of_files(paths: &[PathBuf]) -> Result<Option<Procedure>> {
    if paths.len() < 2 || paths.iter().any(|path| MediaKind::of(path).is_none()) {
        return Ok(None);
    }
    let mut grouped = Vec::new();
    for path in paths {
        ensure!(path.is_file(), "there is no file {}", path.display());
        let caption = Some(path.with_extension("txt")).filter(|caption| caption.is_file());
        grouped.extend(group([path].into_iter().chain(&caption), named)?);
    }
    let anywhere = MediaFolders::new(Path::new("."), &ReadOptions { is_unconfined: true, ..ReadOptions::default() })?;
    let procedure =
        Procedure { id: "steps".into(), steps: steps_of(grouped, None, &anywhere)?, ..Procedure::default() };
    procedure.validate()?;
    Ok(Some(procedure))
}

fn is_text(path: &Path) -> bool {
    extension_of(path) == "txt"
}

fn is_cover(path: &Path) -> bool {
    ["cover", "thumbnail", "poster", "folder"].contains(&&*name_of(path).to_lowercase())
}

/// A file's name, and its words if it reads as a caption: two words or more, and not such as "IMG_0412" or "clip_a".
fn named(path: &Path) -> Option<(String, String)> {
    let name = name_of(path);
    let words = numbered(path).map_or_else(|| spaced(&name), |(_, words)| words);
    let is_caption = words.split(' ').filter(|word| word.chars().filter(|c| c.is_alphabetic()).count() > 1).count() > 1;
    Some((name, if is_caption { words } else { String::new() }))
}

/// The files of each step, in the order of the key that `key_and_words` finds in their names.
fn group<'a, Key: Ord>(
    paths: impl Iterator<Item = &'a PathBuf>,
    key_and_words: fn(&Path) -> Option<(Key, String)>,
) -> Result<Vec<Files>> {
    let mut by_key = BTreeMap::<Key, Files>::new();
    let mut has_unnumbered_text = false;
    for path in paths {
        let name = path.file_name().unwrap_or_default().display();
        let medium = MediaKind::of(path);
        let Some((key, words)) = key_and_words(path) else {
            ensure!(
                medium.is_none() || is_cover(path),
                "{name} has no number, so its place among the steps is unknown"
            );
            continue;
        };
        has_unnumbered_text |= medium.is_none() && numbered(path).is_none();
        let files = by_key.entry(key).or_default();
        if files.words.is_empty() && medium.is_some() {
            files.words = words;
        }
        let slot = match medium {
            Some(MediaKind::Video) => &mut files.clip,
            Some(MediaKind::Picture) => &mut files.picture,
            None => &mut files.caption,
        };
        if let Some(other) = slot.replace(std::path::absolute(path)?) {
            bail!("{} and {name} have the same number", other.file_name().unwrap_or_default().display());
        }
    }
    // Beside media without numbers, a text by itself is such as notes.txt.
    let has_media = |files: &Files| files.clip.is_some() || files.picture.is_some();
    let keeps_all = !has_unnumbered_text || !by_key.values().any(has_media);
    let steps: Vec<Files> = by_key.into_values().filter(|files| keeps_all || has_media(files)).collect();
    ensure!(!steps.is_empty(), "it has no numbered clip or picture");
    Ok(steps)
}

fn steps_of(grouped: Vec<Files>, caption_list: Option<&PathBuf>, media: &MediaFolders) -> Result<Vec<Step>> {
    // Captions go through `locate` too, so that a link cannot bring in text from elsewhere.
    let text_of =
        |path: &PathBuf| read_text(&media.locate(&std::path::absolute(path)?)?.to_file_path().unwrap_or_default());
    let list = caption_list.map(text_of).transpose()?.unwrap_or_default();
    let listed: Vec<&str> = items_of(&list).collect();
    let lines = listed.len();
    let steps = grouped.len();
    ensure!(caption_list.is_none() || lines == steps, "its list of captions has {lines} lines for {steps} steps");

    let step = |(at, files): (usize, Files)| {
        let caption = files.caption.as_ref().map(text_of).transpose()?.unwrap_or_default();
        let mut lines = caption.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        Ok(Step {
            headline: listed.get(at).copied().or_else(|| lines.next()).map_or(files.words, str::to_owned),
            text: lines.join(" "),
            video: files.clip.map(|path| media.locate(&path)).transpose()?,
            image: files.picture.map(|path| media.locate(&path)).transpose()?,
            ..Step::default()
        })
    };
    grouped.into_iter().enumerate().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_words_are_read_from_names() {
        for (name, number, words) in [
            ("10.mp4", 10, ""),
            ("03 Whisk 2 eggs.jpg", 3, "Whisk 2 eggs"),
            ("3. Pre-heat to 200.jpg", 3, "Pre-heat to 200"),
            ("02-crack-the-egg.MP4", 2, "crack the egg"),
            ("Step 4 - Fry.png", 4, "Fry"),
            ("day2_IMG_0412.jpg", 412, ""),
            ("20260301_101500.jpg", 101_500, ""),
            ("clip (7).mov", 7, ""),
            ("omelette_05_fold_it.mp4", 5, "fold it"),
        ] {
            assert_eq!(numbered(Path::new(name)), Some((number, words.into())), "{name}");
        }
        assert_eq!(numbered(Path::new("cover.jpg")), None);
    }
}
