//! How far the end of each clip of a procedure is from the start of each other.

use hvo_core::continuity::{COARSE, ClipEnds, FINE, Table, Thumbnail, VISIBLE, centred, continuity, log, sum_over};

use super::Step;
use crate::ordering::PairOdds;

/// The number of values that [`distances`] gives for a pair. The first is its [`continuity`].
pub const DISTANCES: usize = 15;

/// `[steps, steps, DISTANCES]`, flattened. A pair in which a step has no media gets zeros. `width` is that of an
/// embedding.
pub(super) fn distances(steps: &[Step], width: usize) -> Vec<f32> {
    let with_media = steps.iter().enumerate().filter_map(|(at, step)| Some((at, (step.ends.as_ref()?, step))));
    let (positions, (clips, with_media)): (Vec<usize>, (Vec<_>, Vec<_>)) = with_media.unzip();
    let continuity = Some(&clips).filter(|clips| clips.len() > 1).and_then(|clips| continuity(clips).ok());
    let continuity = continuity.unwrap_or_else(|| centred(clips.len(), |_, _| 0.0));
    let tables = [continuity].into_iter().chain(in_pixels(&clips)).chain(in_features(&with_media, width));
    let mut values = vec![0.0; steps.len() * steps.len() * DISTANCES];
    for (column, table) in tables.enumerate() {
        for (a, b) in PairOdds::ordered_pairs(clips.len()) {
            values[(positions[a] * steps.len() + positions[b]) * DISTANCES + column] = table[a][b];
        }
    }
    values
}

/// Each table is scaled to a standard deviation of about 1 on DROID.
fn in_pixels(clips: &[&ClipEnds]) -> [Table; 10] {
    let table = |scale: f32, value: &dyn Fn(usize, usize) -> f32| centred(clips.len(), |a, b| scale * value(a, b));
    let changed = |tolerance: f32, from: fn(&ClipEnds) -> &Thumbnail, to: fn(&ClipEnds) -> &Thumbnail| {
        table(8.0, &|a, b| log(from(clips[a]).changed_share(to(clips[b]), tolerance)))
    };
    let moving_at_end: Vec<_> = clips.iter().map(|clip| clip.end.changes(&clip.before_end, 8.0)).collect();
    let moving_at_start: Vec<_> = clips.iter().map(|clip| clip.start.changes(&clip.after_start, 8.0)).collect();
    let background =
        median(&clips.iter().flat_map(|clip| [&clip.start.cells[..], &clip.end.cells]).collect::<Vec<_>>());
    let foreground = |cells: &[f32]| -> Vec<f32> {
        cells.iter().zip(&background).map(|(cell, usual)| (cell - usual) / (cell - usual).hypot(VISIBLE)).collect()
    };
    let foreground: Vec<_> =
        clips.iter().map(|clip| [&clip.start, &clip.end].map(|at| foreground(&at.cells))).collect();
    [
        changed(FINE / 2.0, |clip| &clip.end, |clip| &clip.start),
        changed(VISIBLE, |clip| &clip.end, |clip| &clip.start),
        changed(COARSE, |clip| &clip.end, |clip| &clip.start),
        changed(VISIBLE, |clip| &clip.before_end, |clip| &clip.start),
        changed(VISIBLE, |clip| &clip.end, |clip| &clip.after_start),
        changed(VISIBLE, |clip| &clip.start, |clip| &clip.start),
        changed(VISIBLE, |clip| &clip.end, |clip| &clip.end),
        table(2.0, &|a, b| log(clips[a].end.colour_distance(&clips[b].start))),
        // Motion goes on across a gap in the same part of the frame.
        table(8.0, &|a, b| cosine(&moving_at_end[a], &moving_at_start[b])),
        table(6.0, &|a, b| cosine(&foreground[a][1], &foreground[b][0])),
    ]
}

fn in_features(steps: &[&Step], width: usize) -> [Table; 4] {
    let ends = centred_embeddings(steps.iter().copied(), width);
    let apart = |from: usize, to: usize| {
        centred(steps.len(), |a, b| 5.0 * log(sum_over(&ends[a][from], &ends[b][to], |x, y| (x - y).abs())))
    };
    [apart(1, 0), apart(0, 0), apart(1, 1), centred(steps.len(), |a, b| 3.0 * cosine(&ends[a][1], &ends[b][0]))]
}

/// The embeddings of each step's first and last frames, less their mean over the procedure. What remains is what
/// changes, and not which scene it is. They are scaled to a fixed mean length, and are 0 without media.
///
/// If some steps have no media, only the mean of all values is subtracted. An image must then be placed among steps of
/// text, which takes what it shows, and a lone image would be all zeros.
pub fn centred_embeddings<'a>(steps: impl Iterator<Item = &'a Step> + Clone, width: usize) -> Vec<[Vec<f32>; 2]> {
    let ends_of = |step: &'a Step| Some([step.features.chunks(width).next()?, step.features.chunks(width).last()?]);
    let all: Vec<&[f32]> = steps.clone().filter_map(ends_of).flatten().collect();
    let mut mean: Vec<f32> =
        (0..width).map(|at| all.iter().map(|one| one[at]).sum::<f32>() / all.len() as f32).collect();
    let has_gaps = steps.clone().any(|step| step.features.is_empty());
    if has_gaps {
        let of_all_values = mean.iter().sum::<f32>() / width as f32;
        mean.fill(of_all_values);
    }
    let squares: f32 = all.iter().map(|one| sum_over(one, &mean, |value, mean| (value - mean).powi(2))).sum();
    // What changes within a procedure is only a part of an uncentred embedding, and should keep about its size.
    let length = if has_gaps { 4.0 } else { 1.0 };
    let scale = (squares / all.len() as f32 + 1e-6).sqrt() / length;
    let centred = |one: &[f32]| one.iter().zip(&mean).map(|(value, mean)| (value - mean) / scale).collect();
    steps.map(|step| ends_of(step).map_or([vec![0.0; width], vec![0.0; width]], |ends| ends.map(centred))).collect()
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a, b| sum_over(a, b, |x, y| x * y);
    dot(a, b) / (dot(a, a) * dot(b, b) + 1e-6).sqrt()
}

/// The median of each column. There is an even number of rows.
fn median(rows: &[&[f32]]) -> Vec<f32> {
    let mut column = Vec::new();
    let of_column = |at: usize| {
        column.clear();
        column.extend(rows.iter().map(|row| row[at]));
        column.sort_unstable_by(f32::total_cmp);
        column[rows.len() / 2 - 1].midpoint(column[rows.len() / 2])
    };
    (0..rows.first().map_or(0, |row| row.len())).map(of_column).collect()
}
