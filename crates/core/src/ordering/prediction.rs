//! A model's prediction for one procedure.

use serde::{Deserialize, Serialize};

use super::{Calibration, Order, OrderScore, PairOdds, ScoredOrder};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {
    pub order: Order,
    /// The summed log-probabilities that the search maximized.
    pub score: f64,
    /// The other orders that the search ended with, the best first.
    pub runners_up: Vec<ScoredOrder>,
    /// Only models that classify pairs set this.
    pub pairs: Option<PairOdds>,
    /// Other models set this to the odds that their decoding implies. The pair metrics ignore it.
    pub implied_pairs: Option<PairOdds>,
    /// Only models that also say which step comes next set this. Their `pairs` follow from it.
    pub order_score: Option<OrderScore>,
    /// Whether the beam misses the best order, where the exact search can tell.
    pub beam_missed: Option<bool>,
    /// A random guess is scored at the exact chance level, and not by the order that was drawn.
    pub is_guess: bool,
    /// If this is set, the order means nothing, and counts as a guess.
    pub abstention: Option<Abstention>,
    /// Only a chat model sets this.
    pub replies: Option<Replies>,
    /// The run's calibration turns the odds into probabilities.
    #[serde(skip)]
    pub calibration: Option<Calibration>,
    /// Only models that embed text and media in one space set this.
    #[serde(skip)]
    pub summaries: Option<StepEmbeddings>,
}

/// Why a model that compares clips cannot tell their order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Abstention {
    AllAlike,
    Unrelated,
}

impl std::fmt::Display for Abstention {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::AllAlike => "the steps all look alike",
            Self::Unrelated => "no step looks like another",
        })
    }
}

/// `[steps, width]` unit vectors for the media and the text of the shown steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepEmbeddings {
    pub video: Vec<Vec<f32>>,
    pub text: Vec<Vec<f32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replies {
    pub n: usize,
    /// This counts the replies that were not an order of the steps.
    pub bad: usize,
}

impl Replies {
    pub fn total<'a>(predictions: impl IntoIterator<Item = &'a Prediction>) -> Option<Self> {
        let each = predictions.into_iter().filter_map(|prediction| prediction.replies);
        each.reduce(|sum, own| Self { n: sum.n + own.n, bad: sum.bad + own.bad })
    }

    pub fn are_all_bad(self) -> bool {
        self.bad == self.n
    }
}

impl Prediction {
    pub fn abstaining(steps: usize, reason: Abstention) -> Self {
        let pairs = Some(PairOdds::even(steps));
        Self { pairs, is_guess: true, abstention: Some(reason), ..Order::as_shown(steps).into() }
    }

    /// The score of any order of the steps: the model's own, or else the one that its odds of pairs give.
    pub fn score_of_orders(&self) -> Option<OrderScore> {
        self.order_score.clone().or_else(|| Some(OrderScore::new(self.odds()?, |_, _| 0.0)))
    }

    pub fn odds(&self) -> Option<&PairOdds> {
        self.pairs.as_ref().or(self.implied_pairs.as_ref())
    }

    pub fn calibrated_odds(&self) -> Option<PairOdds> {
        Some(self.odds()?.map(|odds| self.calibration.map_or(odds, |calibration| calibration.apply(odds))))
    }

    /// For each step of the order but the last, the probability that it comes before the next.
    pub fn confidence(&self) -> Vec<f64> {
        let odds = self.calibrated_odds();
        let of_pair = |pair: &[usize]| odds.as_ref().map_or(0.5, |odds| odds.probability(pair[0], pair[1]));
        self.order.positions().windows(2).map(of_pair).collect()
    }

    /// Puts identical `steps` in their shown order. Otherwise rounding would decide between them, and rounding depends
    /// on the rest of the batch.
    pub fn with_equals_as_shown(self, steps: &[impl PartialEq]) -> Self {
        let mut numbers = vec![0; steps.len()];
        let mut unused: Vec<usize> = (0..steps.len()).collect();
        for &step in self.order.positions() {
            let first_equal = unused.iter().position(|&other| other == step || steps[other] == steps[step]);
            numbers[step] = unused.remove(first_equal.expect("equals have as many numbers as there are of them"));
        }
        self.renumbered(&Order::new(numbers).expect("each number is used once"))
    }

    /// Replaces each shown position `p` by `numbers[p]`.
    pub fn renumbered(self, numbers: &Order) -> Self {
        let renumbered =
            |other: &ScoredOrder| ScoredOrder { order: other.order.renumbered(numbers), score: other.score };
        Self {
            order: self.order.renumbered(numbers),
            runners_up: self.runners_up.iter().map(renumbered).collect(),
            pairs: self.pairs.map(|odds| odds.renumbered(numbers)),
            implied_pairs: self.implied_pairs.map(|odds| odds.renumbered(numbers)),
            order_score: self.order_score.map(|score| score.renumbered(numbers)),
            ..self
        }
    }
}

impl From<ScoredOrder> for Prediction {
    fn from(ScoredOrder { order, score }: ScoredOrder) -> Self {
        Self {
            order,
            score,
            runners_up: Vec::new(),
            pairs: None,
            implied_pairs: None,
            order_score: None,
            beam_missed: None,
            is_guess: false,
            abstention: None,
            replies: None,
            calibration: None,
            summaries: None,
        }
    }
}

impl From<Order> for Prediction {
    fn from(order: Order) -> Self {
        ScoredOrder { order, score: 0.0 }.into()
    }
}
