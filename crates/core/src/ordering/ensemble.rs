//! Combines the predictions of several models (the pairwise paper, section 5.1).

use serde::{Deserialize, Serialize};

use super::{Outcome, PAIR_BEAM, PairOdds, PairSearch, Prediction, Replies};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Combination {
    /// The most probable of the models' best orders, as in Table 3.
    #[default]
    MostProbable,
    /// The best order under the mean of the models' pair probabilities.
    Average,
}

impl Combination {
    /// All `members` saw the same shuffle. Returns `None` if there are none, or if one lacks pairs that are needed.
    pub fn apply(self, members: &[&Prediction]) -> Option<Prediction> {
        let all_odds: Option<Vec<&PairOdds>> = members.iter().map(|member| member.pairs.as_ref()).collect();
        if self == Self::Average {
            return all_odds.map(|_| average(members));
        }
        // A product over pairs does not sum to 1 over orders, as a pointer's probabilities do. To compare the two, it
        // is divided by its total over the beam.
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

/// Each member's odds are calibrated first, or the most overconfident would decide.
fn average(members: &[&Prediction]) -> Prediction {
    let odds: Vec<PairOdds> = members.iter().filter_map(|member| member.calibrated_odds()).collect();
    let mean = PairOdds::average(&odds.iter().collect::<Vec<_>>());
    let replies = Replies::total(members.iter().copied());
    Prediction { replies, ..mean.search(PairSearch::Exact, PAIR_BEAM) }
}

/// How many procedures the members order perfectly (Figure 5).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Agreement {
    pub all: usize,
    /// For each member, this counts the procedures that it alone gets right.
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
