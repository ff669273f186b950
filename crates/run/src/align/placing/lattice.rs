//! The probability of every span for every step, over all the ways to lay the steps out in their order.
//!
//! A layout gives each step a span or none. Its odds are the product of those of its spans, of the gaps between them,
//! and of its absences. The sums over all layouts are the forward-backward algorithm for a semi-Markov field.

/// A range of cells, given by the indices of its two boundaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellSpan {
    pub start: usize,
    pub end: usize,
}

/// Holds a potential or a probability for every span, gap and absence that a layout may have.
#[derive(Clone)]
pub struct Lattice {
    longest: usize,
    /// `[steps, spans]`, in the order of [`Self::spans`].
    of_spans: Vec<Vec<f64>>,
    /// `[cells]`, indexed by the gap's length.
    pub gaps: Vec<f64>,
    /// `[steps]`.
    pub absences: Vec<f64>,
}

impl Lattice {
    pub fn new(longest: usize, of_span: impl Fn(usize, CellSpan) -> f64, gaps: Vec<f64>, absences: Vec<f64>) -> Self {
        let mut table = Self { longest, of_spans: Vec::new(), gaps, absences };
        let of_step = |step| table.spans().map(|span| of_span(step, span)).collect();
        table.of_spans = (0..table.absences.len()).map(of_step).collect();
        table
    }

    fn spans(&self) -> impl Iterator<Item = CellSpan> + use<> {
        let (cells, longest) = (self.gaps.len(), self.longest);
        (0..cells)
            .flat_map(move |start| (start + 1..=cells.min(start + longest)).map(move |end| CellSpan { start, end }))
    }

    pub fn spans_of(&self, step: usize) -> impl Iterator<Item = (CellSpan, f64)> {
        self.spans().zip(self.of_spans[step].iter().copied())
    }

    /// Turns potentials into marginal probabilities. For a gap's length, the result is its expected count.
    pub fn into_probabilities(mut self) -> Self {
        let cells = self.gaps.len();
        let forward = self.forward();
        let mut expected_gaps = vec![0.0; cells];
        // These are the backward sums: the odds of the later steps, given the boundary at which the earlier ones end.
        let mut later = vec![1.0; cells + 1];
        for (step, Forward { ended, ready }) in forward.iter().enumerate().rev() {
            let mut from_a_start = vec![0.0; cells];
            for (span, odds) in self.spans().zip(&mut self.of_spans[step]) {
                from_a_start[span.start] += *odds * later[span.end];
                *odds *= ready[span.start] * later[span.end];
            }
            let absence = self.absences[step];
            let of_absence = absence * dot(ended, &later);
            let total = (dot(ready, &from_a_start) + of_absence).max(f64::MIN_POSITIVE);
            self.of_spans[step].iter_mut().for_each(|odds| *odds /= total);
            self.absences[step] = of_absence / total;

            later[0] = absence * later[0] + from_a_start.iter().sum::<f64>();
            for end in 1..=cells {
                later[end] = absence * later[end] + dot(&self.gaps, &from_a_start[end..]);
                for (gap, onward) in from_a_start[end..].iter().enumerate() {
                    expected_gaps[gap] += ended[end] * self.gaps[gap] * onward / total;
                }
            }
            rescale(&mut later);
        }
        Self { gaps: expected_gaps, ..self }
    }

    fn forward(&self) -> Vec<Forward> {
        let cells = self.gaps.len();
        let mut ended = vec![0.0; cells + 1];
        ended[0] = 1.0;
        let advance = |step: usize| {
            let after_gaps = |start: usize| -> f64 { (1..=start).map(|end| ended[end] * self.gaps[start - end]).sum() };
            let ready: Vec<f64> = (0..cells).map(|start| ended[0] + after_gaps(start)).collect();
            let mut next: Vec<f64> = ended.iter().map(|odds| odds * self.absences[step]).collect();
            self.spans_of(step).for_each(|(span, odds)| next[span.end] += ready[span.start] * odds);
            rescale(&mut next);
            Forward { ended: std::mem::replace(&mut ended, next), ready }
        };
        (0..self.absences.len()).map(advance).collect()
    }
}

/// The forward sums for one step, by the boundary at which the earlier steps end and by that at which this one starts.
/// Ending at boundary 0 means that none had a span, and then no gap is counted.
struct Forward {
    ended: Vec<f64>,
    ready: Vec<f64>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Only ratios within one step matter.
fn rescale(odds: &mut [f64]) {
    let total = odds.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    odds.iter_mut().for_each(|one| *one /= total);
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;
    use itertools::Itertools;

    use super::*;

    type Layout = [Option<CellSpan>];

    #[test]
    fn probabilities_are_those_of_counting_every_layout() {
        for seed in 0..30 {
            let mut rng = Rng::new(seed);
            let [steps, cells, longest] = [1 + rng.below(3), 2 + rng.below(5), 1 + rng.below(4)];
            let of_span = |step, span| Rng::keyed(seed, &format!("{step} {span:?}")).unit();
            let mut draw = |count: usize| (0..count).map(|_| rng.unit()).collect_vec();
            let odds = Lattice::new(longest, of_span, draw(cells), draw(steps));

            let choices = (0..steps).map(|_| odds.spans().map(Some).chain([None]).collect_vec());
            let gaps_of = |layout: &Layout| -> Option<Vec<usize>> {
                layout.iter().flatten().tuple_windows().map(|(a, b)| b.start.checked_sub(a.end)).collect()
            };
            let weigh = |layout: Vec<Option<CellSpan>>| {
                let gaps = gaps_of(&layout)?;
                let of_step = |step: usize| layout[step].map_or(odds.absences[step], |span| of_span(step, span));
                let weight: f64 = (0..steps).map(of_step).chain(gaps.iter().map(|&gap| odds.gaps[gap])).product();
                Some((layout, gaps, weight))
            };
            let layouts = choices.multi_cartesian_product().filter_map(weigh).collect_vec();
            let total: f64 = layouts.iter().map(|(.., weight)| weight).sum();
            let assert_mean = |found: f64, count: &dyn Fn(&Layout, &[usize]) -> usize| {
                let sum: f64 = layouts.iter().map(|(layout, gaps, weight)| count(layout, gaps) as f64 * weight).sum();
                assert!((found - sum / total).abs() < 1e-12, "seed {seed}");
            };

            let found = odds.clone().into_probabilities();
            for step in 0..steps {
                let spans = found.spans_of(step).map(|(span, probability)| (Some(span), probability));
                for (span, probability) in spans.chain([(None, found.absences[step])]) {
                    assert_mean(probability, &|layout, _| usize::from(layout[step] == span));
                }
            }
            for (length, &expected) in found.gaps.iter().enumerate() {
                assert_mean(expected, &|_, gaps| gaps.iter().filter(|&&gap| gap == length).count());
            }
        }
    }
}
