//! A folder as one procedure: numbered clips or pictures, with captions in text files or in their names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::Source;
use super::format::{Medium, extension_of, name_of};
use super::step_list::items_of;
use super::text::read_text;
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
    let words = group(&[2, 5]).unwrap_or_default();
    let words = if words.contains(' ') { words.replace('_', " ") } else { words.replace(['_', '-'], " ") };
    Some((group(&[1, 3, 4])?.parse().ok()?, tidy(&words)))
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
    let procedure = procedure_of(source)?;
    source.give("the folder".into(), Ok(procedure))
}

fn procedure_of(source: &Source) -> Result<Procedure> {
    let (mut by_number, mut caption_list) = (BTreeMap::<u64, Files>::new(), None);
    for path in visible_files(source.path)? {
        let (name, medium) = (PathBuf::from(path.file_name().unwrap_or_default()), Medium::of(&path));
        let is_text = extension_of(&path) == "txt";
        if is_text && CAPTION_LISTS.contains(&&*name_of(&path).to_lowercase()) {
            caption_list = Some(name);
        } else if let Some((number, words)) = numbered(&path).filter(|_| is_text || medium.is_some()) {
            let files = by_number.entry(number).or_default();
            if files.words.is_empty() && !is_text {
                files.words = words;
            }
            let slot = match medium {
                Some(Medium::Video) => &mut files.clip,
                Some(Medium::Picture) => &mut files.picture,
                None => &mut files.caption,
            };
            if let Some(other) = slot.replace(name.clone()) {
                bail!("{} and {} have the same number", other.display(), name.display());
            }
        } else if medium.is_some()
            && !["cover", "thumbnail", "poster", "folder"].contains(&&*name_of(&path).to_lowercase())
        {
            bail!("{} has no number, so its place among the steps is unknown", name.display());
        }
    }
    ensure!(!by_number.is_empty(), "it has no numbered clip or picture");

    // Captions go through `locate` too, so that a link cannot bring in text from elsewhere.
    let text_of = |name: &Path| read_text(&source.media.locate(name)?.to_file_path().unwrap_or_default());
    let list = caption_list.as_deref().map(text_of).transpose()?.unwrap_or_default();
    let listed: Vec<&str> = items_of(&list).collect();
    let (lines, steps) = (listed.len(), by_number.len());
    ensure!(caption_list.is_none() || lines == steps, "its list of captions has {lines} lines for {steps} steps");

    let step = |(at, files): (usize, Files)| {
        let caption = files.caption.as_deref().map(text_of).transpose()?.unwrap_or_default();
        let mut lines = caption.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        Ok(Step {
            headline: listed.get(at).copied().or_else(|| lines.next()).map_or(files.words, str::to_owned),
            text: lines.collect::<Vec<_>>().join(" "),
            video: files.clip.map(|name| source.media.locate(&name)).transpose()?,
            image: files.picture.map(|name| source.media.locate(&name)).transpose()?,
            ..Step::default()
        })
    };
    let steps = by_number.into_values().enumerate().map(step).collect::<Result<_>>()?;
    Ok(Procedure { id: source.name(), title: name_of(source.path), steps, ..Procedure::default() })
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
