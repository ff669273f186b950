//! A folder as one procedure: numbered clips or images, with captions in text files or in their names.

mod order;
mod recorded;
mod timestamp;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use hvo_core::procedure::{Procedure, Step};
use hvo_core::workspace::digest::Digest;
use hvo_media::is_animated_webp;
use itertools::Itertools;

use self::order::{Keyed, Name, NameOrder, SortKey};
use super::names::{MediaKind, extension_of, file_name, is_unread_medium, listed, name_of, visible_files};
use super::step_list::lines_of;
use super::text::read_text;
use super::units::is_data;
use super::{MediaFolders, OrderBy, ReadOptions, Source, budget};

/// Names of a file that has all the captions, one to a line.
const CAPTION_LISTS: [&str; 2] = ["captions", "steps"];

#[derive(Default)]
struct Files {
    clip: Option<PathBuf>,
    image: Option<PathBuf>,
    caption: Option<PathBuf>,
    words: String,
}

pub fn has_a_number(path: &Path) -> bool {
    Name::of(path).has_a_number()
}

/// Whether it holds several videos, which may as well be whole recordings as the steps of one procedure.
pub fn is_folder_of_videos(path: &Path) -> bool {
    let files = visible_files(path).unwrap_or_default();
    files.iter().filter(|file| MediaKind::of(file) == Some(MediaKind::Video)).count() > 1
}

fn is_text(path: &Path) -> bool {
    extension_of(path) == "txt"
}

fn is_cover(path: &Path) -> bool {
    ["cover", "thumbnail", "poster", "folder"].contains(&&*name_of(path).to_lowercase())
}

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "a folder of numbered clips or images";
    let files = visible_files(&std::path::absolute(source.path)?)?;
    let (media, mut others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| MediaKind::of(file).is_some() && !is_cover(file));
    let is_list = |file: &mut PathBuf| is_text(file) && CAPTION_LISTS.contains(&&*name_of(file).to_lowercase());
    let list = others.iter_mut().position(is_list).map(|at| others.remove(at));
    let animated = media.iter().filter(|file| is_animated_webp(file)).collect_vec();
    if !animated.is_empty() {
        source.remark(format!("took {} for still images; as GIF or MP4 they would be clips", listed(&animated)));
    }

    let videos = by_video(media, &mut others);
    let has_several = videos.len() > 1;
    for (video, media) in videos {
        let steps = steps_in_order(source, media, &mut others)?;
        let steps = steps_of(steps, list.as_ref(), &source.media)?;
        let id = video.filter(|_| has_several).map_or(source.name(), |video| format!("{}/{video}", source.name()));
        source.emit(
            "the folder".into(),
            Ok(Procedure { id, title: name_of(source.path), steps, ..Procedure::default() }),
        )?;
    }
    others.retain(|file| !is_data(file, true));
    if !others.is_empty() {
        source.remark(format!("did not use {}", listed(&others)));
    }
    Ok(())
}

/// Groups media by video id, since a downloader puts the chapters of several videos, and the videos, in one folder.
fn by_video(media: Vec<PathBuf>, others: &mut Vec<PathBuf>) -> BTreeMap<Option<String>, Vec<PathBuf>> {
    let uses = media
        .iter()
        .filter(|file| MediaKind::of(file) == Some(MediaKind::Video))
        .counts_by(|file| Name::of(file).video);
    if !uses.iter().any(|(video, &files)| video.is_some() && files > 1) {
        return BTreeMap::from([(None, media)]);
    }
    let mut videos = BTreeMap::from_iter(media.into_iter().into_group_map_by(|file| Name::of(file).video));
    for (_, files) in videos.iter_mut().filter(|(video, _)| video.is_some()) {
        let stems = files.iter().map(|file| Name::of(file).stem).collect_vec();
        let is_whole = |file: &mut PathBuf| stems.iter().all(|stem| stem.starts_with(&Name::of(file).stem));
        others.extend(files.extract_if(.., is_whole));
    }
    videos.retain(|_, files| !files.is_empty());
    videos
}

/// Moves the captions out of `others`, and adds the unused media to it.
fn steps_in_order(source: &mut Source, media: Vec<PathBuf>, others: &mut Vec<PathBuf>) -> Result<Vec<Files>> {
    const FLAGS: &str = "Say which counts with --order-by name or --order-by time";
    let ReadOptions { order_by, is_shuffled, .. } = *source.options;
    let names = Name::of_all(&media);
    let ignores_names = is_shuffled || matches!(order_by, Some(OrderBy::Time));
    let sequence = match order::sequence(&names) {
        Err(_) if is_shuffled || order_by.is_some() => by_name_alone(&names),
        Ok(sequence) if ignores_names && sequence.has_ties(&names) => by_name_alone(&names),
        Err(cause) => bail!("{cause}. Number the files, or take their order with --order-by name or --order-by time"),
        Ok(sequence) => sequence,
    };
    let is_manual = sequence.is_manual;
    let steps = group(media.into_iter().zip(names), sequence, others)?;
    ensure!(!steps.is_empty(), "it has no numbered clip or image");
    match order_by {
        Some(OrderBy::Time) => return recorded::sorted(steps),
        None if !is_shuffled => match recorded::disagreement(&steps, is_manual) {
            Some(disagreement) if is_manual => source.remark(format!("{disagreement}; --order-by time goes by that")),
            Some(disagreement) => bail!("{disagreement}. {FLAGS}"),
            None => {}
        },
        _ => {}
    }
    Ok(steps)
}

/// Orders the names alphabetically.
fn by_name_alone(names: &[Name]) -> NameOrder {
    let keyed = |name: &Name| Keyed { sort_key: name.stem.chars().map(u64::from).collect(), caption: name.words() };
    NameOrder { keyed: names.iter().map(keyed).collect(), is_manual: false }
}

/// Groups the files by step, in the order of their sort keys.
fn group(
    media: impl Iterator<Item = (PathBuf, Name)>,
    NameOrder { keyed, is_manual }: NameOrder,
    others: &mut Vec<PathBuf>,
) -> Result<Vec<Files>> {
    let mut steps = BTreeMap::<(SortKey, u64), Files>::new();
    let mut key_by_name = BTreeMap::new();
    let mut passed_over = Vec::new();
    for ((file, name), Keyed { sort_key, caption }) in media.zip(keyed).sorted_by_key(|((_, name), _)| name.copy) {
        // Cameras name a second shot in one second as a copy, so a copy is a new step unless identical or captioned.
        let original = steps.get(&(sort_key.clone(), 0)).filter(|_| name.copy > 0);
        let is_duplicate = original.is_some_and(|files| !caption.is_empty() || files.has_the_bytes_of(&file));
        let key = (sort_key, if is_duplicate { 0 } else { name.copy });
        key_by_name.insert((name.stem.clone(), name.copy), key.clone());
        let files = steps.entry(key).or_default();
        if files.words.is_empty() {
            files.words = caption;
        }
        let slot = if MediaKind::of(&file) == Some(MediaKind::Video) { &mut files.clip } else { &mut files.image };
        match slot {
            None => *slot = Some(file),
            Some(first) if Name::of(first).stem == name.stem => passed_over.push(file),
            Some(first) => bail!("{} and {} have the same number", file_name(first), file_name(&file)),
        }
    }
    let next_number = steps.keys().filter_map(|(sort_key, _)| sort_key.first()).max().map_or(0, |last| last + 1);
    for file in std::mem::take(others) {
        let name = Name::of(&file);
        let numbered =
            name.number().filter(|sort_key| is_manual && sort_key[0] <= next_number).map(|sort_key| (sort_key, 0));
        let key = key_by_name.get(&(name.stem, name.copy)).cloned().or(numbered);
        let is_a_step = key.as_ref().is_some_and(|key| steps.contains_key(key));
        match key {
            Some(key) if is_text(&file) => passed_over.extend(steps.entry(key).or_default().caption.replace(file)),
            _ if is_a_step || is_cover(&file) || is_data(&file, true) => passed_over.push(file),
            key if key.is_some() || is_unread_medium(&file) => {
                return Err(anyhow!("hvo cannot read {}: convert it to JPEG, PNG or MP4", file_name(&file)));
            }
            _ => passed_over.push(file),
        }
    }
    *others = passed_over;
    Ok(steps.into_values().collect())
}

impl Files {
    fn has_the_bytes_of(&self, file: &Path) -> bool {
        self.clip.iter().chain(&self.image).any(|own| Digest::of_file(own).ok() == Digest::of_file(file).ok())
    }
}

/// Makes one procedure from clips or images that are listed one by one. Returns `None` for any other `paths`.
pub fn steps_of_files(paths: &[PathBuf]) -> Result<Option<Procedure>> {
    if paths.len() < 2 || paths.iter().any(|path| MediaKind::of(path).is_none()) {
        return Ok(None);
    }
    let files_of = |path: &PathBuf| {
        ensure!(path.is_file(), "there is no file {}", path.display());
        let file = std::path::absolute(path)?;
        let caption = Some(file.with_extension("txt")).filter(|caption| caption.is_file());
        let files = Files { caption, words: Name::of(path).words(), ..Files::default() };
        let is_clip = MediaKind::of(path) == Some(MediaKind::Video);
        Ok(if is_clip { Files { clip: Some(file), ..files } } else { Files { image: Some(file), ..files } })
    };
    let anywhere = MediaFolders::new(Path::new("."), &ReadOptions { is_unconfined: true, ..ReadOptions::default() })?;
    let steps = steps_of(paths.iter().map(files_of).collect::<Result<_>>()?, None, &anywhere)?;
    let procedure = Procedure { id: "steps".into(), steps, ..Procedure::default() };
    procedure.validate()?;
    Ok(Some(procedure.without_secrets()))
}

fn steps_of(grouped: Vec<Files>, caption_list: Option<&PathBuf>, media: &MediaFolders) -> Result<Vec<Step>> {
    // Captions go through `locate` too, so that a symbolic link cannot bring in text from outside the folder.
    let text_of = |path: &PathBuf| read_text(&media.locate(path)?.to_file_path().unwrap_or_default());
    let list = caption_list.map(text_of).transpose()?.unwrap_or_default();
    let listed: Vec<&str> = lines_of(&list).collect();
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
            image: files.image.map(|path| media.locate(&path)).transpose()?,
            ..Step::default()
        })
    };
    budget::steps(grouped.into_iter().enumerate(), step)
}
