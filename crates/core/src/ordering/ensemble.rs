//! Combines the predictions of several models (the pairwise paper, section 5.1).

use serde::{Deserialize, Serialize};

use super::{OrderScore, Outcome, PAIR_BEAM, PairOdds, PairSearch, Prediction, Replies};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Combination {
    /// The most probable of the models' best orders, as in Table 3.
    #[default]
    MostProbable,
    /// The best order under the mean of the models' pair probabilities, or of their scores if one has a term for
    /// the next step.
    Average,
}

impl Combination {
    /// All `members` saw the same shuffle. Returns `None` if there are none, or if one lacks pairs that are needed.
    pub fn apply(self, members: &[&Prediction]) -> Option<Prediction> {
        let answering: Vec<&Prediction> = members.iter().copied().filter(|one| one.abstention.is_none()).collect();
        let have_pairs = members.iter().all(|member| member.pairs.is_some());
        match (self, &answering[..]) {
            (_, []) => members.first().copied().cloned(),
            (_, &[only]) => Some(only.clone()),
            (Self::Average, several) => have_pairs.then(|| average(several)),
            (Self::MostProbable, several) => most_probable(several, have_pairs),
        }
    }
}

fn most_probable(members: &[&Prediction], have_pairs: bool) -> Option<Prediction> {
    // The paper compares products over pairs. Those do not sum to 1 over orders, as a pointer's probabilities do. So
    // unless all scores are such products, each is divided by its total over the beam.
    let are_products = have_pairs && members.iter().all(|member| member.order_score.is_none());
    let probability = |member: &Prediction| {
        let score = member.order_score.clone().or_else(|| member.pairs.as_ref().map(OrderScore::of_independent));
        let Some(score) = score.filter(|_| !are_products) else { return member.score };
        let others = score.beam(PAIR_BEAM).into_iter().filter(|other| other.order != member.order);
        -others.map(|other| (other.score - member.score).exp()).sum::<f64>().ln_1p()
    };
    let best = *members.iter().rev().max_by(|a, b| probability(a).total_cmp(&probability(b)))?;
    let pairs = best.pairs.clone().filter(|_| have_pairs);
    let implied_pairs = best.odds().cloned();
    Some(Prediction { pairs, implied_pairs, beam_missed: None, summaries: None, ..best.clone() })
}

/// Odds of pairs are calibrated first, or the most overconfident would decide. A member's own score of orders is
/// taken as it is.
fn average(members: &[&Prediction]) -> Prediction {
    let replies = Replies::total(members.iter().copied());
    if members.iter().any(|member| member.order_score.is_some()) {
        let score_of = |member: &&Prediction| {
            member.order_score.clone().or_else(|| Some(OrderScore::new(&member.calibrated_odds()?, |_, _| 0.0)))
        };
        let scores: Vec<OrderScore> = members.iter().filter_map(score_of).collect();
        return Prediction { replies, ..OrderScore::mean(&scores).search(PAIR_BEAM) };
    }
    let odds: Vec<PairOdds> = members.iter().filter_map(|member| member.calibrated_odds()).collect();
    let mean = PairOdds::average(&odds.iter().collect::<Vec<_>>());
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
