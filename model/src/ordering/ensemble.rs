//! Several models as one (the pairwise paper, section 5.1).

use serde::{Deserialize, Serialize};

use super::{Outcome, PAIR_BEAM, PairOdds, PairSearch, Prediction, Scored};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Combination {
    /// The most probable of the models' best orders, as in Table 3.
    #[default]
    MostProbable,
    /// The best order under the mean of the models' pair probabilities.
    Average,
    /// The first model's beam, scored again with the others' pair probabilities.
    Rerank,
}

impl Combination {
    /// The weight of the pairs in re-ranking, chosen on the validation split of wikiHow's general procedures.
    pub const WEIGHT: f64 = 1.0;

    /// `members` are of the same shown steps. `None` if there are none, or if one lacks the pairs that are asked for.
    pub fn apply(self, members: &[&Prediction], weight: f64) -> Option<Prediction> {
        if self == Self::Rerank {
            return rerank(members.first()?, &members[1..], weight);
        }
        let all_odds: Option<Vec<&PairOdds>> = members.iter().map(|member| member.pairs.as_ref()).collect();
        if self == Self::Average {
            return Some(PairOdds::average(&all_odds?).search(PairSearch::Exact, PAIR_BEAM));
        }
        // A product over pairs does not add up to 1 over orders, as a pointer's probabilities do. To meet one, it is
        // divided by the total of the beam's orders.
        let probability = |member: &Prediction| match member.pairs.as_ref().filter(|_| all_odds.is_none()) {
            Some(odds) => {
                -odds.beam(PAIR_BEAM).iter().map(|other| (other.score - member.score).exp()).sum::<f64>().ln()
            }
            None => member.score,
        };
        let best = *members.iter().rev().max_by(|a, b| probability(a).total_cmp(&probability(b)))?;
        let pairs = best.pairs.clone().filter(|_| all_odds.is_some());
        let implied_pairs = best.odds().cloned();
        Some(Prediction { pairs, implied_pairs, beam_missed: None, summaries: None, ..best.clone() })
    }
}

/// A pointer's score is a sum over N - 1 choices, and the pairs' over N / 2 times as many, so theirs is scaled down.
fn rerank(first: &Prediction, judges: &[&Prediction], weight: f64) -> Option<Prediction> {
    let odds = PairOdds::average(&judges.iter().map(|judge| judge.pairs.as_ref()).collect::<Option<Vec<_>>>()?);
    let scale = weight * 2.0 / first.order.positions().len() as f64;
    let best = Scored { order: first.order.clone(), score: first.score };
    let mut beam: Vec<Scored> = std::iter::once(best).chain(first.runners_up.iter().cloned()).collect();
    beam.iter_mut().for_each(|candidate| candidate.score += scale * odds.score(&candidate.order));
    beam.sort_by(|a, b| b.score.total_cmp(&a.score));
    let best = beam.remove(0).into();
    Some(Prediction { runners_up: beam, implied_pairs: Some(odds), ..best })
}

/// How many procedures the members order perfectly (Figure 5).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Agreement {
    pub all: usize,
    /// For each member, those that it alone gets right.
    pub only: Vec<usize>,
    pub none: usize,
}

impl Agreement {
    /// Each member has its outcomes for the same procedures, in the same order.
    pub fn of(members: &[&[Outcome]]) -> Self {
        let mut counts = Self { all: 0, only: vec![0; members.len()], none: 0 };
        for procedure in 0..members.first().map_or(0, |outcomes| outcomes.len()) {
            let is_right = |&member: &usize| members[member][procedure].metrics().pmr == 1.0;
            match (0..members.len()).filter(is_right).collect::<Vec<_>>()[..] {
                [] => counts.none += 1,
                ref right if right.len() == members.len() => counts.all += 1,
                [member] => counts.only[member] += 1,
                _ => {}
            }
        }
        counts
    }
}
