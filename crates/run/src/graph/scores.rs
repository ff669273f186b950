//! Scores predicted graphs against their labels. Pairs are pooled over all procedures.

use std::fmt::{self, Display, Formatter};

use hvo_core::console::scores::percent;
use hvo_core::console::{count, table};
use hvo_core::ordering::{Group, GroupSums, PROPORTION, PairOdds, PartialOrder, Proportion};
use serde::Serialize;

use super::BASIS;

#[derive(Serialize)]
pub struct GraphScores {
    n: usize,
    basis: &'static str,
    /// This is the mean of `bound_f1` and `free_f1`.
    f1: Proportion,
    bound_f1: Proportion,
    free_f1: Proportion,
    edge_f1: Proportion,
}

/// Counts the correct dependent pairs, correct free pairs, wrong pairs, correct edges, and wrong or missed edges.
fn tally(predicted: &PartialOrder, labelled: &PartialOrder) -> [f64; 5] {
    let verdicts = PairOdds::pairs(labelled.steps()).map(|(a, b)| [predicted, labelled].map(|one| one.precedes(a, b)));
    let pairs: Vec<[bool; 2]> = verdicts.collect();
    let [bound, free] = [true, false].map(|kind| pairs.iter().filter(|&&both| both == [kind; 2]).count());
    let [found, wanted] = [predicted, labelled].map(PartialOrder::direct);
    let edges = found.iter().filter(|edge| wanted.contains(edge)).count();
    [bound, free, pairs.len() - bound - free, edges, found.len() + wanted.len() - 2 * edges].map(|count| count as f64)
}

/// With nothing to find and nothing found, there is no mistake.
fn f1(right: f64, wrong: f64) -> f64 {
    if wrong > 0.0 { 2.0 * right / (2.0 * right + wrong) } else { 1.0 }
}

impl GraphScores {
    /// Takes each procedure's group, prediction and label. Returns `None` if there are no procedures.
    pub fn of(graphs: &[(Group, [PartialOrder; 2])]) -> Option<Self> {
        let group_sums: GroupSums<5> =
            graphs.iter().map(|(group, [predicted, label])| (*group, tally(predicted, label))).collect();
        let statistics = |[bound, free, wrong, edges, wrong_edges]: [f64; 5]| {
            let [of_bound, of_free] = [f1(bound, wrong), f1(free, wrong)];
            [of_bound.midpoint(of_free), of_bound, of_free, f1(edges, wrong_edges)]
        };
        let [f1, bound_f1, free_f1, edge_f1] = group_sums.estimate(statistics, [PROPORTION; 4])?.shares();
        Some(Self { n: graphs.len(), basis: BASIS, f1, bound_f1, free_f1, edge_f1 })
    }
}

impl Display for GraphScores {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let rows = [
            ("mean of bound and free pairs", self.f1),
            ("bound pairs", self.bound_f1),
            ("free pairs", self.free_f1),
            ("direct edges", self.edge_f1),
        ];
        let rows = rows.map(|(name, Proportion { value, interval })| [name.to_owned(), percent(value, interval)]);
        write!(out, "\nF1 of the graphs of {}:\n{}", count(self.n, "procedure"), table(1, rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_against_a_fork_scores_as_by_hand() {
        let of = |pairs: &[[usize; 2]]| PartialOrder::from_pairs(3, pairs).unwrap();
        let graphs = [(Group::named(""), [of(&[[0, 1], [1, 2]]), of(&[[0, 2], [1, 2]])])];
        let found = GraphScores::of(&graphs).unwrap();
        assert_eq!(
            [found.bound_f1, found.free_f1, found.f1, found.edge_f1].map(|share| share.value),
            [0.8, 0.0, 0.4, 0.5]
        );
    }
}
