//! How well the end of one clip continues into the start of another, and the order that follows from that alone.
//!
//! Distances are logarithms less their mean over the procedure, because only their ratios carry over between scenes.

mod thumbnail;

pub use self::thumbnail::{ClipEnds, Thumbnail, sum_over};
use crate::ordering::{Abstention, Neighbour, OrderScore, PairOdds, Prediction};

/// Tolerances in 8-bit levels: just above the noise of compression, a visible change, and a plain one.
pub const FINE: f32 = 2.0;
pub const VISIBLE: f32 = 4.0;
pub const COARSE: f32 = 16.0;

/// A value for each ordered pair of clips, `[clips, clips]`, with 0 on the diagonal.
pub type Table = Vec<Vec<f32>>;

pub fn centred(clips: usize, value: impl Fn(usize, usize) -> f32) -> Table {
    let mut table = vec![vec![0.0; clips]; clips];
    PairOdds::ordered_pairs(clips).for_each(|(a, b)| table[a][b] = value(a, b));
    let mean = table.iter().flatten().sum::<f32>() / PairOdds::ordered_pairs(clips).count() as f32;
    PairOdds::ordered_pairs(clips).for_each(|(a, b)| table[a][b] -= mean);
    table
}

pub fn log(distance: f32) -> f32 {
    (distance + 1e-3).ln()
}

/// Scores each clip as the one that directly follows each other, in nats. The weights maximize the likelihood of the
/// true orders of DROID's training and validation episodes and of eight other videos, and are rounded.
#[inline]
pub fn continuity(clips: &[&ClipEnds]) -> Result<Table, Abstention> {
    /// Stills that differ only by compression stay within this many levels.
    const NOISE: f32 = 6.0;
    let frames = || clips.iter().flat_map(|clip| [&clip.start, &clip.end]);
    let is_still = |cells: &[f32]| cells.iter().zip(&clips[0].start.cells).all(|(a, b)| (a - b).abs() <= NOISE);
    if frames().all(|frame| is_still(&frame.cells)) {
        return Err(Abstention::AllAlike);
    }
    // Frames of different videos are further apart than this in both ways, about 19 times in 20.
    let resembles = |(a, b): (usize, usize)| {
        let [end, start] = [&clips[a].end, &clips[b].start];
        end.colour_distance(start) < 0.04 || end.changed_share(start, COARSE) < 0.6
    };
    if !PairOdds::ordered_pairs(clips.len()).any(resembles) {
        return Err(Abstention::Unrelated);
    }
    Ok(centred(clips.len(), |a, b| {
        let [end, start] = [&clips[a].end, &clips[b].start];
        -14.0 * log(end.changed_share(start, FINE)) - 2.0 * log(end.colour_distance(start))
    }))
}

/// Finds the order with the best [`continuity`], and the others of a beam of that width.
#[inline]
pub fn order(clips: &[&ClipEnds], beam: usize) -> Prediction {
    match continuity(clips) {
        Ok(follows) => {
            let next = |a: Neighbour, b: Neighbour| a.zip(b).map_or(0.0, |(a, b)| follows[a][b].into());
            OrderScore::new(&PairOdds::even(clips.len()), next).search(beam)
        }
        Err(reason) => Prediction::abstaining(clips.len(), reason),
    }
}
