//! Uses the times at which a folder's clips and images were recorded, to check their names' order or to replace it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_media::{image_capture_time, video_metadata};
use itertools::Itertools;

use super::order::SortKey;
use super::timestamp::{self, Timestamp};
use super::{Files, file_name};

/// The number of fields in year, month, day, hour, minute and second.
const TO_THE_SECOND: usize = 6;

fn moment(text: &str) -> Option<SortKey> {
    let mut sort_key = timestamp::keys(&[Timestamp::find(text)?]).ok()?.pop()?;
    sort_key.truncate(TO_THE_SECOND);
    // A clock that was never set starts in 1970 or so.
    Some(sort_key).filter(|sort_key| sort_key[0] > 1980)
}

fn image_times(steps: &[Files]) -> Vec<Option<SortKey>> {
    steps.iter().map(|files| moment(&image_capture_time(files.image.as_ref()?)?)).collect()
}

fn clip_times(steps: &[Files]) -> Vec<Option<SortKey>> {
    let clips: Vec<&Path> = steps.iter().filter_map(|files| files.clip.as_deref()).collect();
    // A clip that cannot be read is for the build to report.
    let metadata = video_metadata(&clips).unwrap_or_default();
    steps.iter().map(|files| moment(&metadata.get(files.clip.as_ref()?)?.as_ref().ok()?.recorded)).collect()
}

/// Describes a file whose name and recording time disagree. A clip's time is UTC and an image's is local, so each kind
/// is compared separately. Manually numbered clips were probably edited, so their times are ignored.
pub fn disagreement(steps: &[Files], is_manual: bool) -> Option<String> {
    let find = |times: Vec<Option<SortKey>>, file_of: fn(&Files) -> Option<&PathBuf>| {
        let timed = steps.iter().zip(times).filter_map(|(files, time)| Some((file_name(file_of(files)?), time?)));
        let ((earlier, _), (later, _)) = timed.tuple_windows().find(|(one, next)| next.1 < one.1)?;
        Some(format!("{later} comes after {earlier} by its name, but was recorded before it"))
    };
    let among_clips = || find(clip_times(steps), |files| files.clip.as_ref());
    find(image_times(steps), |files| files.image.as_ref()).or_else(|| (!is_manual).then(among_clips)?)
}

pub fn sorted(steps: Vec<Files>) -> Result<Vec<Files>> {
    let has_images = steps.iter().all(|files| files.image.is_some());
    ensure!(
        has_images || steps.iter().all(|files| files.clip.is_some()),
        "its clips and its images go by different clocks, so their times give no order; number the files"
    );
    let times = if has_images { image_times(&steps) } else { clip_times(&steps) };
    let timed = steps.into_iter().zip(times).map(|(files, time)| {
        let file = files.image.as_ref().or(files.clip.as_ref()).map(|file| file_name(file)).unwrap_or_default();
        Ok((time.with_context(|| format!("{file} does not say when it was recorded; number the files"))?, files))
    });
    let timed: Vec<(SortKey, Files)> = timed.collect::<Result<_>>()?;
    Ok(timed.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(_, files)| files).collect())
}
