//! Refines the boundaries of spans, which the grid of cells gives only to about a second.

use std::ops::Range;

use hvo_core::procedure::Cue;
use hvo_media::Span;
use itertools::Itertools;

use super::placing::{Placement, pauses};

/// A boundary moves by at most this many seconds.
const REACH: f64 = 1.0;

/// Returns the stretches around the boundaries, in which to look for shot cuts.
pub fn surroundings<'a>(spans: impl Iterator<Item = &'a Placement>, duration: f64) -> Vec<Span> {
    let edges = spans.flat_map(|placed| [placed.seconds.start, placed.seconds.end]);
    let around = |edge: f64| Span::from_seconds(Some((edge - REACH).max(0.0)), Some((edge + REACH).min(duration)));
    edges.map(around).dedup().collect()
}

/// Moves each edge to the nearest shot cut, or else to the nearest pause. The spans stay in order and apart.
pub fn snap<'a>(spans: impl Iterator<Item = &'a mut Placement>, speech: &[Cue], cuts: &[f64]) {
    let (ends, starts): (Vec<f64>, Vec<f64>) = pauses(speech).map(|pause| (pause.start, pause.end)).unzip();
    let nearest = |edge: f64, marks: &[f64]| {
        let near = marks.iter().copied().filter(|mark| (mark - edge).abs() <= REACH);
        near.min_by(|a, b| (a - edge).abs().total_cmp(&(b - edge).abs()))
    };
    // A cut is kept to the microsecond, because coarser rounding could give a clip a frame of the next shot.
    let moved = |edge: f64, of_speech: &[f64]| match nearest(edge, cuts) {
        Some(cut) => (cut * 1e6).round() / 1e6,
        None => (nearest(edge, of_speech).unwrap_or(edge) * 1e3).round() / 1e3,
    };
    let mut spans = spans.peekable();
    let mut free_from = 0.0;
    while let Some(Placement { seconds, .. }) = spans.next() {
        let Range { start, end } = *seconds;
        // Each span keeps its midpoint, so none can become empty.
        let middle = start.midpoint(end);
        let next_middle = spans.peek().map_or(f64::INFINITY, |next| next.seconds.start.midpoint(next.seconds.end));
        seconds.start = Some(moved(start, &starts)).filter(|&moved| moved < middle).unwrap_or(start).max(free_from);
        seconds.end = Some(moved(end, &ends)).filter(|&moved| middle < moved && moved < next_middle).unwrap_or(end);
        free_from = seconds.end;
    }
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    fn snapped(edges: &[f64], said: &[f64], cuts: &[f64]) -> Vec<f64> {
        let placed = |(&start, &end)| Placement { seconds: start..end, confidence: 1.0 };
        let mut spans = edges.iter().tuples().map(placed).collect_vec();
        let speech = said.iter().tuples().map(|(&start, &end)| Cue { start, end, text: String::new() }).collect_vec();
        snap(spans.iter_mut(), &speech, cuts);
        spans.into_iter().flat_map(|placed| [placed.seconds.start, placed.seconds.end]).collect()
    }

    #[test]
    fn a_cut_goes_before_a_pause_and_neither_reaches_far() {
        let said = [0.0, 9.7, 10.4, 19.9, 20.2, 30.0];
        assert_eq!(snapped(&[4.0, 10.0, 10.0, 20.0], &said, &[5.5, 20.8]), [4.0, 9.7, 10.4, 20.8]);
    }

    #[test]
    fn spans_stay_in_order_and_none_vanishes() {
        for seed in 0..500 {
            let mut rng = Rng::new(seed);
            let mut times = |count: usize| (0..count).map(|_| 6.0 * rng.unit()).sorted_by(f64::total_cmp).collect_vec();
            let edges = snapped(&times(8), &times(10), &times(seed as usize % 4));
            assert!(edges.is_sorted() && edges.iter().tuples().all(|(start, end)| start < end), "seed {seed}");
        }
    }
}
