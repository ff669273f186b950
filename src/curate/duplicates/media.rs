//! Near-identical pictures and clips. A perceptual hash finds candidates, and their thumbnails decide.

use std::sync::LazyLock;

use hvo_model::random::Rng;

use super::sets::Sets;
use crate::media::{Appearance, THUMBNAIL_BYTES};

const BANDS: usize = 12;
const BITS: usize = 14;

/// Random directions of plus and minus one: for each band its bits, and one more to sort its buckets by.
static DIRECTIONS: LazyLock<Vec<[i16; THUMBNAIL_BYTES]>> = LazyLock::new(|| {
    let mut rng = Rng::keyed(0, "perceptual hash");
    (0..BANDS * (BITS + 1)).map(|_| std::array::from_fn(|_| 2 * rng.below(2) as i16 - 1)).collect()
});

/// Charikar's hash of the middle view: a bit says on which side of a direction it lies, once each channel's mean is
/// gone. Unlike a DCT's, no bit is unsteady for a picture that is symmetric or smooth.
fn hash(appearance: &Appearance) -> [(u64, i64); BANDS] {
    let levels = appearance.views[appearance.views.len() / 2].levels();
    let means = [0, 1, 2].map(|channel| {
        levels.iter().skip(channel).step_by(3).map(|&level| usize::from(level)).sum::<usize>() * 3 / THUMBNAIL_BYTES
    });
    let centred: Vec<i16> =
        levels.iter().zip(means.iter().cycle()).map(|(&level, &mean)| i16::from(level) - mean as i16).collect();
    let along = |direction: &[i16; THUMBNAIL_BYTES]| {
        direction.iter().zip(&centred).map(|(&sign, &level)| i32::from(sign) * i32::from(level)).sum::<i32>()
    };
    std::array::from_fn(|band| {
        let directions = &DIRECTIONS[band * (BITS + 1)..][..=BITS];
        (
            directions[..BITS].iter().fold(0, |bits, direction| bits << 1 | u64::from(along(direction) > 0)),
            along(&directions[BITS]).into(),
        )
    })
}

/// The sets of media that look the same, as their places in `appearances`.
pub fn clusters(appearances: &[&Appearance]) -> Vec<Vec<usize>> {
    let hashes: Vec<_> = appearances.iter().map(|appearance| hash(appearance)).collect();
    let mut sets = Sets::new(appearances.len());
    sets.join_alike(BANDS, |item, band| hashes[item][band], |a, b| appearances[a].resembles(appearances[b]));
    sets.members()
}
