//! Finds the cuts between a video's shots.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::grid::{SIDE, mean_colours, mean_difference};
use super::video::Video;
use super::{MediaError, SamplingRule, ShortSide, Span};

/// A shot cut changes the image by this many 8-bit levels, and this many times more than either neighbouring frame.
const CUT_CHANGE: f32 = 12.0;
const CUT_CONTRAST: f32 = 3.0;
/// The short side at which frames are compared.
const COMPARED_SIZE: u32 = 64;

/// The seconds at which new shots start, within these spans.
pub fn shot_cuts(video: &mut Video, spans: &[Span]) -> Result<Vec<f64>, MediaError> {
    let timeline = video.timeline().clone();
    let choices = spans.iter().flat_map(|&span| timeline.choose(span, 1, SamplingRule::Middles));
    let shown = choices.map(|choice| choice.shown).collect_vec();
    let wanted: BTreeSet<usize> = shown.iter().cloned().flatten().collect();
    // This maps each frame to its distance from the previous one.
    let mut changes = HashMap::new();
    let mut earlier: Option<Vec<u8>> = None;
    video.decode(&wanted, |index, frame| {
        let image = frame.render(ShortSide::Exactly(COMPARED_SIZE))?;
        let cells = mean_colours(&image, 0..image.width() as usize, 0..image.height() as usize, SIDE);
        changes.extend(earlier.as_ref().map(|earlier| (index, mean_difference(earlier, &cells))));
        earlier = Some(cells);
        Ok(())
    })?;
    let cuts = shown.into_iter().flat_map(|frames| {
        let changes = frames.clone().skip(1).map(|frame| changes[&frame]).collect_vec();
        cuts_among(&changes).map(|at| timeline.seconds_at(frames.start() + 1 + at)).collect_vec()
    });
    Ok(cuts.collect())
}

/// Finds isolated peaks, because a moving camera changes many frames in a row and a cut changes only one.
fn cuts_among(changes: &[f32]) -> impl Iterator<Item = usize> {
    (0..changes.len()).filter(|&at| {
        let beside = [at.wrapping_sub(1), at + 1].into_iter().filter_map(|other| changes.get(other));
        changes[at] >= beside.fold(CUT_CHANGE, |least, other| least.max(CUT_CONTRAST * other))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_is_one_large_change_and_a_pan_is_none() {
        let cuts = |changes: &[f32]| cuts_among(changes).collect_vec();
        assert_eq!(cuts(&[1.0, 2.0, 40.0, 3.0, 0.0, 9.0, 0.0]), [2]);
        assert_eq!(cuts(&[20.0, 30.0, 40.0, 30.0]), [0; 0]);
    }
}
