//! Finds videos that are overlapping excerpts of one recording.
//!
//! Their clips are cut at different moments, so no two clips match. A pair of similar frames proposes an offset in time
//! instead. It is accepted if the two videos then change together, which two recordings of one room do not.

use hvo_core::random::Rng;
use hvo_media::grid::{Signature, mean_difference};
use itertools::Itertools;

use super::union_find::{UnionFind, for_each_candidate};

const BANDS: usize = 4;
const BITS: usize = 20;
/// These two are mean differences in 8-bit levels. Frames further apart than the first propose nothing.
const SIMILAR: f32 = 8.0;
const LEAST_CHANGE: f32 = 0.5;
/// Matched frames may differ by this share of what changes within the overlap.
const MAX_ERROR: f32 = 0.4;
/// The overlap needs this many frames, and this share of the shorter video's, so that a channel's intro is too little.
const MIN_FRAMES: usize = 8;
const MIN_SHARE: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub seconds: f64,
    /// The seconds between the sampled frames of its clip.
    pub spacing: f64,
    pub signature: &'a Signature,
}

/// Each video is its sampled frames, sorted by time. Returns the sets that overlap, as indices into `videos`.
pub fn overlapping(videos: &[Vec<Frame>]) -> Vec<Vec<usize>> {
    let frames = videos.iter().enumerate().flat_map(|(video, own)| own.iter().map(move |frame| (video, frame)));
    let frames = frames.collect_vec();
    let mut sets = UnionFind::new(videos.len());
    // A frame proposes only its nearest match outside its set, so the search repeats while sets still merge.
    loop {
        let nearest = nearest_in_other_sets(&frames, &mut sets);
        let mut has_merged = false;
        for (&(one, frame), matched) in frames.iter().zip(nearest) {
            let Some((other, matched)) = matched.map(|at| frames[at]) else { continue };
            let offset = matched.seconds - frame.seconds;
            if sets.root(one) != sets.root(other) && change_together(&videos[one], &videos[other], offset) {
                has_merged |= sets.join(one, other);
            }
        }
        if !has_merged {
            return sets.members();
        }
    }
}

/// Each bit of a frame's hash says which of two random cells is brighter, as in the BRIEF descriptor.
fn nearest_in_other_sets(frames: &[(usize, &Frame)], sets: &mut UnionFind) -> Vec<Option<usize>> {
    let mut rng = Rng::keyed(0, "pairs of cells");
    let pairs = (0..BANDS * BITS).map(|_| [0; 2].map(|_| rng.below(size_of::<Signature>()))).collect_vec();
    let key = |at: usize, band: usize| {
        let cells = frames[at].1.signature;
        let bits = pairs[band * BITS..][..BITS].iter().map(|&[a, b]| u64::from(cells[a] > cells[b]));
        let brightness = cells.iter().skip(band).step_by(BANDS).map(|&level| i64::from(level)).sum();
        (bits.fold(0, |bucket, bit| bucket << 1 | bit), brightness)
    };
    let set_of = frames.iter().map(|&(video, _)| sets.root(video)).collect_vec();
    let mut nearest = vec![(SIMILAR, None); frames.len()];
    for_each_candidate(frames.len(), BANDS, key, |one, other| {
        if set_of[one] != set_of[other] {
            let distance = mean_difference(frames[one].1.signature, frames[other].1.signature);
            for (own, found) in [(one, other), (other, one)] {
                if distance < nearest[own].0 {
                    nearest[own] = (distance, Some(found));
                }
            }
        }
    });
    nearest.into_iter().map(|(_, found)| found).collect()
}

/// Whether `other` shows what `one` does, `offset` seconds later. Medians keep the frames at a shot cut from deciding.
fn change_together(one: &[Frame], other: &[Frame], offset: f64) -> bool {
    let matched = |frame: &Frame| {
        let seconds = frame.seconds + offset;
        let nearest = other.get(other.partition_point(|own| own.seconds + own.spacing / 2.0 < seconds))?;
        (nearest.seconds - nearest.spacing / 2.0 <= seconds).then_some([*frame.signature, *nearest.signature])
    };
    let pairs = one.iter().filter_map(matched).filter(|pair| !pair.iter().all(is_flat)).collect_vec();
    if pairs.len() < MIN_FRAMES || (pairs.len() as f64) < MIN_SHARE * one.len().min(other.len()) as f64 {
        return false;
    }
    let error = median(pairs.iter().map(|[own, other]| mean_difference(own, other)));
    let later = pairs.iter().skip((pairs.len() / 5).max(3));
    let change = median(pairs.iter().zip(later).map(|([own, _], [later, _])| mean_difference(own, later)));
    change >= LEAST_CHANGE && error <= MAX_ERROR * change
}

/// Any two videos may have a black screen or a title card in common.
fn is_flat(signature: &Signature) -> bool {
    let typical = median(signature.iter().copied().map(f32::from)) as u8;
    mean_difference(signature, &[typical; size_of::<Signature>()]) < SIMILAR
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut values = values.collect_vec();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten frames a second of one room, in which a few cells drift at random.
    fn recording(rng: &mut Rng) -> Vec<Signature> {
        let mut cells: Signature = std::array::from_fn(|cell| 60 + (cell * 37 % 128) as u8);
        let next = |_| {
            cells[..24].iter_mut().for_each(|cell| *cell = cell.saturating_add_signed(rng.below(5) as i8 - 2));
            cells
        };
        (0..900).map(next).collect()
    }

    fn excerpt(recording: &[Signature], first: usize, stride: usize) -> Vec<Frame<'_>> {
        let spacing = stride as f64 / 10.0;
        let frame =
            |at: usize| Frame { seconds: at as f64 * spacing, spacing, signature: &recording[first + at * stride] };
        (0..100).filter(|at| at % 20 < 16).map(frame).collect()
    }

    #[test]
    fn videos_that_share_only_black_screens_stay_apart() {
        let between_black = |stride: usize| {
            let shot: Signature = std::array::from_fn(|cell| (cell * stride % 200) as u8);
            [vec![[0; _]; 3], vec![shot; 4], vec![[0; _]; 4]].concat()
        };
        let videos = [37, 91].map(between_black);
        let frame = |(signature, at)| Frame { seconds: f64::from(at), spacing: 1.0, signature };
        let videos = videos.each_ref().map(|video| video.iter().zip(0u8..).map(frame).collect_vec());
        assert_eq!(overlapping(&videos), [[0], [1]]);
    }

    #[test]
    fn a_chain_of_overlaps_is_one_set_and_other_recordings_of_the_room_stay_apart() {
        for seed in 0..10 {
            let mut rng = Rng::new(seed);
            let [one, other, third] = [(); 3].map(|()| recording(&mut rng));
            let videos = [
                (&one, 0, 3),
                (&one, 0, 3),
                (&one, 151, 2),
                (&one, 230, 3),
                (&one, 600, 3),
                (&other, 0, 3),
                (&third, 0, 3),
            ];
            let videos = videos.map(|(recording, first, stride)| excerpt(recording, first, stride));
            assert_eq!(overlapping(&videos), [vec![0, 1, 2, 3], vec![4], vec![5], vec![6]], "{seed}");
        }
    }
}
