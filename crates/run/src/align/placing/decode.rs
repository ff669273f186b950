//! Minimum-risk decoding: it picks the spans with the best expected score, which far outperform the Viterbi path.

use std::ops::Range;

use super::lattice::CellSpan;

/// A step's posterior keeps its `TRUTHS` likeliest spans, and the first `CANDIDATES` of them are tried as the answer.
const TRUTHS: usize = 3_000;
const CANDIDATES: usize = 300;

/// Returns the intersection over union of two intervals.
pub fn overlap(a: &Range<f64>, b: &Range<f64>) -> f64 {
    let shared = (a.end.min(b.end) - a.start.max(b.start)).max(0.0);
    shared / (a.end - a.start + b.end - b.start - shared).max(f64::MIN_POSITIVE)
}

impl CellSpan {
    pub fn cells(self) -> Range<f64> {
        self.start as f64..self.end as f64
    }
}

/// Spans with their probabilities, the likeliest first.
pub struct Posterior(Vec<(CellSpan, f64)>);

impl FromIterator<(CellSpan, f64)> for Posterior {
    fn from_iter<Spans: IntoIterator<Item = (CellSpan, f64)>>(spans: Spans) -> Self {
        let mut spans: Vec<_> = spans.into_iter().filter(|&(_, probability)| probability > 1e-6).collect();
        spans.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        spans.truncate(TRUTHS);
        Self(spans)
    }
}

impl Posterior {
    pub fn candidates(&self) -> impl Iterator<Item = CellSpan> {
        self.0.iter().take(CANDIDATES).map(|&(span, _)| span)
    }

    /// Returns the expectation of `score`, which takes the true span in cells.
    pub fn expected(&self, score: impl Fn(&Range<f64>) -> f64) -> f64 {
        self.0.iter().map(|(truth, probability)| probability * score(&truth.cells())).sum()
    }

    /// Returns the smallest range of cells that covers all its spans.
    pub fn reach(&self) -> Range<usize> {
        let start = self.0.iter().map(|(span, _)| span.start).min().unwrap_or(0);
        start..self.0.iter().map(|(span, _)| span.end).max().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub span: CellSpan,
    pub gain: f64,
    pub confidence: f64,
}

/// Picks at most one candidate for each step, in order and without overlap, to maximize the sum of gains.
pub fn best_in_order(steps: &[impl AsRef<[Candidate]>], cells: usize) -> Vec<Option<Candidate>> {
    // For each boundary, this is the best total gain of the steps so far that end at or before it.
    let mut gains = vec![0.0; cells + 1];
    let mut choices = Vec::new();
    for candidates in steps {
        let mut best: Vec<(f64, Option<Candidate>)> = gains.iter().map(|&gain| (gain, None)).collect();
        let mut offer = |edge: usize, offered: (f64, Option<Candidate>)| {
            if offered.0 > best[edge].0 {
                best[edge] = offered;
            }
            best[edge]
        };
        for &candidate in candidates.as_ref() {
            offer(candidate.span.end, (gains[candidate.span.start] + candidate.gain, Some(candidate)));
        }
        (0..=cells).fold((0.0, None), |earlier, edge| offer(edge, earlier));
        let chosen: Vec<Option<Candidate>>;
        (gains, chosen) = best.into_iter().unzip();
        choices.push(chosen);
    }
    let mut edge = cells;
    let mut answer = vec![None; steps.len()];
    for (step, chosen) in choices.iter().enumerate().rev() {
        answer[step] = chosen[edge];
        edge = chosen[edge].map_or(edge, |candidate| candidate.span.start);
    }
    answer
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_other_choice_in_order_gains_more() {
        for seed in 0..200 {
            let mut rng = Rng::new(seed);
            let mut candidate = |_| {
                let start = rng.below(8);
                Candidate {
                    span: CellSpan { start, end: start + 1 + rng.below(4) },
                    gain: rng.unit() - 0.2,
                    confidence: 0.0,
                }
            };
            let steps = (0..4).map(|step| (0..1 + step % 3).map(&mut candidate).collect_vec()).collect_vec();
            let gain_of = |choice: &[Option<Candidate>]| {
                let is_in_order = choice.iter().flatten().tuple_windows().all(|(a, b)| a.span.end <= b.span.start);
                is_in_order.then(|| choice.iter().flatten().map(|one| one.gain).sum::<f64>())
            };
            let all = steps.iter().map(|own| own.iter().copied().map(Some).chain([None])).multi_cartesian_product();
            let most = all.filter_map(|choice| gain_of(&choice)).fold(0.0, f64::max);
            assert!((gain_of(&best_in_order(&steps, 12)).unwrap() - most).abs() < 1e-12, "seed {seed}");
        }
    }
}
