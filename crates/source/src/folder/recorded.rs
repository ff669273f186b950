//! When a folder's clips and pictures were recorded, as a check on their names or in their place.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvo_media::{picture_recorded, video_facts};
use itertools::Itertools;

use super::place::Place;
use super::timestamp::{self, Timestamp};
use super::{Files, file_name};

/// Year, month, day, hour, minute and second.
const TO_THE_SECOND: usize = 6;

fn moment(text: &str) -> Option<Place> {
    let mut place = timestamp::places(&[Timestamp::find(text)?]).ok()?.pop()?;
    place.truncate(TO_THE_SECOND);
    // A clock that was never set starts in 1970 or so.
    Some(place).filter(|place| place[0] > 1980)
}

fn of_pictures(steps: &[Files]) -> Vec<Option<Place>> {
    steps.iter().map(|files| moment(&picture_recorded(files.picture.as_ref()?)?)).collect()
}

fn of_clips(steps: &[Files]) -> Vec<Option<Place>> {
    let clips: Vec<&Path> = steps.iter().filter_map(|files| files.clip.as_deref()).collect();
    // A clip that cannot be read is for the build to report.
    let facts = video_facts(&clips).unwrap_or_default();
    steps.iter().map(|files| moment(&facts.get(files.clip.as_ref()?)?.as_ref().ok()?.recorded)).collect()
}

/// Says which file was recorded before one that its name follows. A clip's time is UTC and a picture's is local, so each
/// kind is compared with its own. Clips that were numbered by hand were also edited, and their times say nothing.
pub fn disagreement(steps: &[Files], is_by_hand: bool) -> Option<String> {
    let find = |times: Vec<Option<Place>>, file_of: fn(&Files) -> Option<&PathBuf>| {
        let timed = steps.iter().zip(times).filter_map(|(files, time)| Some((file_name(file_of(files)?), time?)));
        let ((earlier, _), (later, _)) = timed.tuple_windows().find(|(one, next)| next.1 < one.1)?;
        Some(format!("{later} comes after {earlier} by its name, but was recorded before it"))
    };
    let among_clips = || find(of_clips(steps), |files| files.clip.as_ref());
    find(of_pictures(steps), |files| files.picture.as_ref()).or_else(|| (!is_by_hand).then(among_clips)?)
}

pub fn sorted(steps: Vec<Files>) -> Result<Vec<Files>> {
    let has_pictures = steps.iter().all(|files| files.picture.is_some());
    ensure!(
        has_pictures || steps.iter().all(|files| files.clip.is_some()),
        "its clips and its pictures go by different clocks, so their times give no order; number the files"
    );
    let times = if has_pictures { of_pictures(&steps) } else { of_clips(&steps) };
    let timed = steps.into_iter().zip(times).map(|(files, time)| {
        let file = files.picture.as_ref().or(files.clip.as_ref()).map(|file| file_name(file)).unwrap_or_default();
        Ok((time.with_context(|| format!("{file} does not say when it was recorded; number the files"))?, files))
    });
    let timed: Vec<(Place, Files)> = timed.collect::<Result<_>>()?;
    Ok(timed.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).map(|(_, files)| files).collect())
}
