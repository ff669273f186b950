//! Finds near-duplicate images and clips. A perceptual hash gives candidates, and their colour grids are compared.

use std::sync::LazyLock;

use hvo_core::random::Rng;
use hvo_media::Appearance;
use hvo_media::grid::{Cells, Distance, SIDE, Transform};
use rayon::prelude::*;

use super::union_find::{UnionFind, for_each_candidate};

const BANDS: usize = 12;
/// The most bits in a band. A small corpus uses fewer, so that buckets hold about `BUCKET` media and crops collide.
const BITS: usize = 14;
const BUCKET: usize = 16;
/// The hash sees blocks of 2 by 2 cells, which a slight crop changes little.
const BLOCKS: usize = SIDE / 2;
const FEATURES: usize = BLOCKS * BLOCKS * 3;

/// Searching for a crop is slow, so it is tried only on a few nearest neighbours within this distance.
const CROPS_TRIED: usize = 2;
const MAX_CROPPED_DISTANCE: f32 = 40.0;

/// Random ±1 projections. Each band has one for each bit, and one more by which its buckets are sorted.
static DIRECTIONS: LazyLock<Vec<[i32; FEATURES]>> = LazyLock::new(|| {
    let mut rng = Rng::keyed(0, "perceptual hash");
    (0..BANDS * (BITS + 1)).map(|_| std::array::from_fn(|_| 2 * rng.below(2) as i32 - 1)).collect()
});

/// Computes features that mirroring does not change: the sum and the absolute difference of each block and its mirror
/// image. Each channel's mean is subtracted.
fn features(cells: &Cells) -> [i32; FEATURES] {
    let block = |row: usize, column: usize, channel: usize| -> i32 {
        let cell = |[down, across]: [usize; 2]| cells[((2 * row + down) * SIDE + 2 * column + across) * 3 + channel];
        [[0, 0], [0, 1], [1, 0], [1, 1]].map(cell).into_iter().map(i32::from).sum()
    };
    let mut features = [0; FEATURES];
    for (plane, values) in features.chunks_exact_mut(BLOCKS * BLOCKS / 2).enumerate() {
        for (at, value) in values.iter_mut().enumerate() {
            let [left, right] =
                [at / BLOCKS, BLOCKS - 1 - at / BLOCKS].map(|column| block(at % BLOCKS, column, plane % 3));
            *value = if plane < 3 { left + right } else { (left - right).abs() };
        }
        let mean = values.iter().sum::<i32>() / values.len() as i32;
        values.iter_mut().for_each(|value| *value -= mean);
    }
    features
}

/// Computes Charikar's SimHash, in which each bit is the sign of a random projection. Unlike those of a DCT hash, its
/// bits stay stable for symmetric or smooth images.
fn hash(cells: &Cells, bits: usize) -> [(u64, i64); BANDS] {
    let features = features(cells);
    let along =
        |direction: &[i32; FEATURES]| direction.iter().zip(features).map(|(sign, value)| sign * value).sum::<i32>();
    std::array::from_fn(|band| {
        let directions = &DIRECTIONS[band * (BITS + 1)..][..=BITS];
        let bucket =
            directions[..bits].iter().fold(0, |bucket, direction| bucket << 1 | u64::from(along(direction) > 0));
        (bucket, along(&directions[BITS]).into())
    })
}

#[derive(Clone, Copy, PartialEq)]
struct Neighbour {
    distance: f32,
    other: usize,
    is_mirrored: bool,
}

/// Returns clusters of media that look the same, as indices into `appearances`.
pub fn clusters(appearances: &[&Appearance]) -> Vec<Vec<usize>> {
    let middles: Vec<[Cells; 2]> =
        appearances.iter().map(|one| Transform::UNCROPPED.map(|transform| one.middle().cells(transform))).collect();
    let bits = BITS.min((appearances.len() / BUCKET + 1).ilog2() as usize + 1);
    let hashes: Vec<_> = middles.iter().map(|[plain, _]| hash(plain, bits)).collect();
    let mut sets = UnionFind::new(appearances.len());
    let mut nearest = vec![Vec::<Neighbour>::new(); appearances.len()];
    let compare = |one: usize, other: usize| {
        for (cells, transform) in middles[one].iter().zip(Transform::UNCROPPED) {
            if sets.root(one) == sets.root(other) {
                return;
            }
            let distance = Distance::between(cells, &middles[other][0]);
            if distance.is_small() && appearances[one].matches_after(appearances[other], transform) {
                sets.join(one, other);
            } else if distance.mean <= MAX_CROPPED_DISTANCE {
                let near = |other| Neighbour { distance: distance.mean, other, is_mirrored: transform.is_mirrored };
                keep_nearest(&mut nearest[one], near(other));
                keep_nearest(&mut nearest[other], near(one));
            }
        }
    };
    for_each_candidate(appearances.len(), BANDS, |item, band| hashes[item][band], compare);

    let pairs = nearest.iter().enumerate().flat_map(|(one, nearest)| nearest.iter().map(move |near| (one, near)));
    let apart: Vec<_> = pairs.filter(|(one, near)| sets.root(*one) != sets.root(near.other)).collect();
    let as_crop = |(one, &Neighbour { other, is_mirrored, .. })| {
        let is_cropped_to = |[original, copy]: [usize; 2]| {
            let transform = appearances[original].middle().crop_towards(&middles[copy][0], is_mirrored);
            appearances[original].matches_after(appearances[copy], transform)
        };
        [[one, other], [other, one]].into_iter().any(is_cropped_to).then_some((one, other))
    };
    for (one, other) in apart.into_par_iter().filter_map(as_crop).collect::<Vec<_>>() {
        sets.join(one, other);
    }
    sets.members()
}

fn keep_nearest(nearest: &mut Vec<Neighbour>, new: Neighbour) {
    if !nearest.contains(&new) {
        nearest.insert(nearest.partition_point(|near| near.distance <= new.distance), new);
        nearest.truncate(CROPS_TRIED);
    }
}
