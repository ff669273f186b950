use std::sync::atomic::{AtomicUsize, Ordering};

use super::beam::beam_search;
use super::scores::PairSubsets;
use super::*;
use crate::random::Rng;

fn order(positions: &[usize]) -> Order {
    Order::new(positions.to_vec()).unwrap()
}

fn only(order: Order) -> Truth {
    order.into()
}

fn random_order(steps: usize, rng: &mut Rng) -> Order {
    Shuffle::random(steps, rng).inverse()
}

/// In a group of its own.
fn alone(prediction: Prediction, truth: Truth) -> Outcome {
    static GROUPS: AtomicUsize = AtomicUsize::new(0);
    Outcome { prediction, truth, group: Group::named(&GROUPS.fetch_add(1, Ordering::Relaxed).to_string()) }
}

fn outcome(predicted: Order, truth: Order) -> Outcome {
    alone(predicted.into(), only(truth))
}

#[track_caller]
fn assert_metrics(found: Metrics, expected: [f64; 4]) {
    let values = [found.acc, found.pmr, found.tau, found.lcs];
    assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{found:?} is not {expected:?}");
}

#[test]
fn only_permutations_are_orders() {
    assert!(Order::new(vec![1, 0, 2]).is_some());
    assert!(Order::new(vec![0, 0, 2]).is_none());
    assert!(Order::new(vec![1, 2, 3]).is_none());
}

#[test]
fn metrics_of_worked_cases() {
    let against_identity = |predicted: &[usize]| {
        Metrics::of(&order(predicted), &only(Order::new((0..predicted.len()).collect()).unwrap()))
    };
    assert_metrics(against_identity(&[0, 1, 2, 3]), [1.0, 1.0, 1.0, 1.0]);
    assert_metrics(against_identity(&[1, 0]), [0.0, 0.0, -1.0, 0.5]);
    assert_metrics(against_identity(&[2, 1, 0]), [1.0 / 3.0, 0.0, -1.0, 1.0 / 3.0]);
    // One inversion among 6 pairs; 0, 2, 3 keep their order.
    assert_metrics(against_identity(&[0, 2, 1, 3]), [0.5, 0.0, 2.0 / 3.0, 0.75]);
    // The last step moved to the front: none in place, yet only 4 of 10 pairs are inverted.
    assert_metrics(against_identity(&[4, 0, 1, 2, 3]), [0.0, 0.0, 0.2, 0.8]);
    // Orders are not ranks: read as ranks, these two would have tau 1/3.
    assert_metrics(Metrics::of(&order(&[0, 2, 1]), &only(order(&[1, 2, 0]))), [1.0 / 3.0, 0.0, -1.0, 1.0 / 3.0]);
}

#[test]
fn one_alternative_is_chosen_for_all_metrics() {
    // The stated order is better by tau (0.2 against -0.2), the alternative by Acc.
    let truth = Truth { order: order(&[1, 2, 3, 4, 0]), alternatives: vec![order(&[0, 4, 3, 2, 1])], before: None };
    assert_metrics(Metrics::of(&order(&[0, 1, 2, 3, 4]), &truth), [0.2, 0.0, -0.2, 0.4]);
}

#[test]
fn pairs_are_scored_against_the_same_alternative() {
    let prediction = PairOdds::new(3, [-2.0, 2.0, 2.0]).search(PairSearch::Exact, 8);
    let truth = Truth { order: order(&[0, 1, 2]), alternatives: vec![order(&[1, 0, 2])], before: None };
    assert_eq!(Scores::of(&[alone(prediction, truth)]).pairs.unwrap().all.value.accuracy, 1.0);
}

/// The textbook table, which does not rely on the inputs being permutations.
fn common_subsequence(a: &[usize], b: &[usize]) -> usize {
    let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
    for (i, x) in a.iter().enumerate() {
        for (j, y) in b.iter().enumerate() {
            table[i + 1][j + 1] = if x == y { table[i][j] + 1 } else { table[i][j + 1].max(table[i + 1][j]) };
        }
    }
    table[a.len()][b.len()]
}

#[test]
fn metrics_keep_their_properties_on_random_orders() {
    let mut rng = Rng::new(7);
    for _ in 0..2_000 {
        let steps = 2 + rng.below(12);
        let [a, b, renaming] = [(); 3].map(|()| random_order(steps, &mut rng));
        let score = |a: &Order, b: &Order| Metrics::of(a, &only(b.clone()));
        let renamed = |o: &Order| Order::new(o.positions().iter().map(|&p| renaming.positions()[p]).collect()).unwrap();
        let reversed = Order::new(a.positions().iter().rev().copied().collect()).unwrap();

        let found = score(&a, &b);
        assert_eq!(found, score(&b, &a));
        assert_eq!(found, score(&renamed(&a), &renamed(&b)));
        assert!((found.tau + score(&reversed, &b).tau).abs() < 1e-12);
        assert_eq!(found.lcs, common_subsequence(a.positions(), b.positions()) as f64 / steps as f64);
        assert_eq!(found.pmr == 1.0, a == b);
        assert!(found.acc <= found.lcs && found.tau.abs() <= 1.0);
    }
}

#[test]
fn the_truth_undoes_the_shuffle() {
    let mut rng = Rng::new(3);
    for steps in 1..30 {
        let shuffle = Shuffle::random(steps, &mut rng);
        let alternative = random_order(steps, &mut rng);
        let shown = shuffle.apply((0..steps).collect());
        let truth =
            shuffle.truth(Some(Truth { alternatives: vec![alternative.clone()], ..Order::as_shown(steps).into() }));
        let restore = |order: &Order| order.positions().iter().map(|&position| shown[position]).collect::<Vec<_>>();
        assert_eq!(restore(&truth.order), (0..steps).collect::<Vec<_>>());
        assert_eq!(restore(&truth.alternatives[0]), alternative.positions());
    }
}

#[test]
fn scoring_shuffles_are_pinned() {
    assert_eq!(Shuffle::for_scoring("boil-an-egg-1", 8).apply((0..8).collect()), [7, 0, 3, 5, 1, 2, 6, 4]);
}

#[test]
fn short_means_three_steps_or_fewer_and_means_are_per_procedure() {
    let scores = Scores::of(&[
        outcome(order(&[0, 1]), order(&[0, 1])),
        outcome(order(&[2, 1, 0]), order(&[0, 1, 2])),
        outcome(order(&[0, 2, 1, 3]), order(&[0, 1, 2, 3])),
    ]);
    assert_eq!([scores.short.n, scores.long.n, scores.all.n], [2, 1, 3]);
    assert_eq!(scores.short.mean.tau, Some(0.0));
    assert!((scores.all.mean.acc.unwrap() - (1.0 + 1.0 / 3.0 + 0.5) / 3.0).abs() < 1e-12);
    assert_eq!(Scores::of(&[]).all.mean.tau, None);
}

#[test]
fn the_interval_of_a_proportion_has_the_textbook_width() {
    let mut outcomes: Vec<Outcome> = (0..400).map(|i| outcome(order(&[i % 2, 1 - i % 2]), order(&[0, 1]))).collect();
    let scores = Scores::of(&outcomes);
    let [low, high] = scores.all.intervals.pmr.unwrap();
    // 0.5 plus or minus 1.96 * sqrt(0.25 / 400).
    assert!((low - 0.451).abs() < 0.006 && (high - 0.549).abs() < 0.006, "{low} to {high}");
    Rng::new(1).shuffle(&mut outcomes);
    assert_eq!(Scores::of(&outcomes), scores);
}

#[test]
fn pair_scores_of_a_worked_case() {
    // True order 1, 0, 2. Pair (0, 1) is swapped and found, (0, 2) is a false alarm, (1, 2) is rightly left.
    let mut case = outcome(order(&[1, 2, 0]), order(&[1, 0, 2]));
    case.prediction.pairs = Some(PairOdds::new(3, [-2.0, -1.0, 3.0]));
    let PairSubsets { adjacent, all } = Scores::of(&[case]).pairs.unwrap();
    assert_eq!((all.n, all.value), (3, [2.0 / 3.0, 0.5, 1.0, 2.0 / 3.0].into()));
    assert_eq!((adjacent.n, adjacent.value.accuracy), (2, 0.5));
}

pub(super) fn all_orders(steps: usize) -> Vec<Vec<usize>> {
    (0..steps).fold(vec![Vec::new()], |orders, step| {
        let insertions = |o: Vec<usize>| (0..=step).map(move |at| [&o[..at], &[step], &o[at..]].concat());
        orders.into_iter().flat_map(insertions).collect()
    })
}

#[test]
fn the_exact_search_and_a_wide_beam_agree_with_brute_force() {
    let mut rng = Rng::new(11);
    for _ in 0..150 {
        let steps = 1 + rng.below(6);
        let odds = PairOdds::new(steps, std::iter::repeat_with(|| 3.0 * rng.normal()));
        let likelihood = |o: &[usize]| -> f64 {
            PairOdds::pairs(steps).map(|(a, b)| (1.0 / (1.0 + (-odds.log_odds(o[a], o[b])).exp())).ln()).sum()
        };
        let best = all_orders(steps).into_iter().max_by(|a, b| likelihood(a).total_cmp(&likelihood(b))).unwrap();
        for found in [odds.clone().search(PairSearch::Exact, 1), odds.clone().search(PairSearch::Beam, 720)] {
            assert_eq!(found.order.positions(), best);
            assert!((found.score - likelihood(&best)).abs() < 1e-9);
        }
    }
}

/// A decoder that saw true positions would break ties and cycles in the truth's favour, and score far above 0.
#[test]
fn scorers_that_know_nothing_get_tau_near_zero_under_every_decoder() {
    type Decoder = fn(usize, &mut dyn FnMut() -> f64) -> Order;
    fn pointer(steps: usize, width: usize, score: &mut dyn FnMut() -> f64) -> Order {
        let score_next = |prefixes: &[Prefix]| prefixes.iter().map(|_| (0..steps).map(|_| score()).collect()).collect();
        beam_search(&[steps], width, score_next).remove(0).remove(0).order
    }
    fn odds(steps: usize, score: &mut dyn FnMut() -> f64) -> PairOdds {
        PairOdds::new(steps, std::iter::repeat_with(score))
    }
    let decoders: [(&str, Decoder); 5] = [
        ("greedy pointer", |steps, score| pointer(steps, 1, score)),
        ("pointer beam", |steps, score| pointer(steps, 16, score)),
        ("pair beam", |steps, score| odds(steps, score).search(PairSearch::Beam, 128).order),
        ("exact", |steps, score| odds(steps, score).best(1).order),
        ("with next", |steps, score| OrderScore::new(&odds(steps, score), |_, _| 1.0).search(1).order),
    ];
    for (name, decode) in decoders {
        for spread in [0.0, 1.0] {
            let mut rng = Rng::new(5);
            let tau = |id: usize| {
                let steps = 3 + id % 4;
                let truth: Truth = Shuffle::for_scoring(&id.to_string(), steps).inverse().into();
                Metrics::of(&decode(steps, &mut || spread * rng.normal()), &truth).tau
            };
            let mean = (0..3_000).map(tau).sum::<f64>() / 3_000.0;
            assert!(mean.abs() < 0.035, "{name}, spread {spread}: tau {mean}");
        }
    }
}

#[test]
fn a_narrow_beam_that_misses_is_counted_whichever_search_answers() {
    let mut rng = Rng::new(2);
    let mut all_odds = std::iter::repeat_with(|| PairOdds::new(7, std::iter::repeat_with(|| 3.0 * rng.normal())));
    let odds =
        all_odds.find(|odds| odds.clone().search(PairSearch::Beam, 1).order != odds.clone().best(1).order).unwrap();
    let [exact, greedy] = [PairSearch::Exact, PairSearch::Beam].map(|search| odds.clone().search(search, 1));
    assert!(exact.score > greedy.score);
    let outcomes = [exact, greedy, odds.search(PairSearch::Beam, 5_040)]
        .map(|prediction| alone(prediction.clone(), only(prediction.order)));
    assert_eq!(Scores::of(&outcomes).beam, Some(BeamMisses { n: 3, missed: 2 }));
}

fn judged(log_odds: [f64; 3]) -> Prediction {
    PairOdds::new(3, log_odds).search(PairSearch::Exact, PAIR_BEAM)
}

#[test]
fn the_ensemble_takes_the_surer_order_or_the_mean_probabilities() {
    let sure = judged([4.0, 4.0, 0.1]);
    let unsure = judged([-0.5, 1.0, -2.0]);
    for members in [[&sure, &unsure], [&unsure, &sure]] {
        assert_eq!(Combination::MostProbable.apply(&members).unwrap().order, order(&[0, 1, 2]));
        let mean = Combination::Average.apply(&members).unwrap();
        assert_eq!(mean.order, order(&[0, 2, 1]));
        // The mean of 0.982 and 0.378.
        assert!((mean.pairs.unwrap().log_odds(0, 1) - (0.6798f64 / 0.3202).ln()).abs() < 1e-3);
    }
    let certain = Combination::Average.apply(&[&judged([900.0; 3]), &judged([900.0; 3])]).unwrap();
    assert!(certain.pairs.unwrap().log_odds(0, 1).is_finite());
}

#[test]
fn a_model_of_pairs_meets_a_pointer_as_a_distribution_over_orders() {
    // Its best order has the product 0.39, and the six orders have 0.80 together: 0.49.
    let pairs = judged([1.0; 3]);
    let pointer =
        |probability: f64| Prediction::from(ScoredOrder { order: order(&[2, 1, 0]), score: probability.ln() });
    let winner = |probability| Combination::MostProbable.apply(&[&pointer(probability), &pairs]).unwrap().order;
    assert_eq!([winner(0.47), winner(0.5)], [order(&[0, 1, 2]), order(&[2, 1, 0])]);
    assert!(Combination::Average.apply(&[&pointer(0.5), &pairs]).is_none());
}

#[test]
fn agreement_and_paired_differences_of_a_worked_case() {
    let answers = |right: [usize; 5]| right.map(|right| outcome(order(&[1 - right, right]), order(&[0, 1])));
    let first = answers([1, 1, 1, 0, 0]);
    let second = answers([1, 0, 0, 1, 0]);
    assert_eq!(Agreement::of(&[&first, &second]), Agreement { all: 1, only: vec![2, 1], none: 1 });
    let difference = SubsetScores::paired_difference(first.iter().zip(&second));
    assert_eq!((difference.mean.pmr, difference.mean.tau), (Some(0.2), Some(0.4)));
    assert_eq!(SubsetScores::paired_difference(first.iter().zip(&first)).mean.tau, Some(0.0));
}

#[test]
fn retrieval_is_perfect_for_equal_vectors_and_at_chance_for_unrelated_or_constant_ones() {
    let recall = |vector: &mut dyn FnMut() -> Vec<f32>, is_aligned: bool| {
        let procedure = |_| {
            let [video, other] = [(); 2].map(|()| vec![vector(), vector()]);
            let mut outcome = outcome(order(&[0, 1]), order(&[0, 1]));
            let text = if is_aligned { video.clone() } else { other };
            outcome.prediction.summaries = Some(StepEmbeddings { video, text });
            outcome
        };
        Scores::of(&(0..100).map(procedure).collect::<Vec<_>>()).retrieval.unwrap().value
    };
    let mut rng = Rng::new(1);
    let mut random = || (0..100).map(|_| rng.below(2) as f32 * 0.2 - 0.1).collect();
    assert_eq!(recall(&mut random, true).r1, 1.0);
    assert!((0.01..0.1).contains(&recall(&mut random, false).r10));
    assert!((recall(&mut || vec![1.0], true).r10 - 0.05).abs() < 1e-9);
}

#[test]
fn a_pointers_pair_odds_and_runners_up_follow_from_its_choices() {
    // Each step is chosen in proportion to its weight among those left, so a pair's odds are those of its weights.
    let weights = [1.0, 6.0, 3.0];
    let row = |prefix: &Prefix| {
        let left: f64 = (0..3).filter(|step| !prefix.placed.contains(step)).map(|step| weights[step]).sum();
        weights.map(|weight: f64| (weight / left).ln()).to_vec()
    };
    let found = pointer_search(&[3], 16, |prefixes| prefixes.iter().map(row).collect()).remove(0);
    assert_eq!((&found.order, &found.runners_up[0].order), (&order(&[1, 2, 0]), &order(&[2, 1, 0])));
    assert!(found.confidence().iter().zip([2.0 / 3.0, 0.75]).all(|(a, b)| (a - b).abs() < 1e-12));
    let total = found.score.exp() + found.runners_up.iter().map(|other| other.score.exp()).sum::<f64>();
    assert!(found.runners_up.len() == 5 && (total - 1.0).abs() < 1e-12 && found.pairs.is_none());
}

#[test]
fn a_topological_sort_restores_any_consistent_order_and_favours_none_among_coin_flips() {
    let mut rng = Rng::new(1);
    for steps in (2..=200).step_by(9) {
        let truth = random_order(steps, &mut rng);
        let ranks = truth.ranks();
        let odds = PairOdds::new(steps, PairOdds::pairs(steps).map(|(a, b)| ranks[b] as f64 - ranks[a] as f64));
        assert_eq!(odds.topological().order, truth);
    }
    // Numbered by true position, as in B-TSort's released code, coin flips would score a tau of 0.39.
    for verdict in [|rng: &mut Rng| rng.normal(), |_: &mut Rng| 1.0, |_: &mut Rng| 0.0] {
        let trial = |_| {
            let odds = PairOdds::new(5, (0..10).map(|_| verdict(&mut rng)).collect::<Vec<_>>());
            outcome(odds.topological().order, random_order(5, &mut rng)).metrics().tau
        };
        assert!((0..10_000).map(trial).sum::<f64>().abs() / 10_000.0 < 0.015);
    }
}

#[test]
fn a_beam_may_add_up_probabilities_in_the_place_of_their_logarithms() {
    // First 0 and then a toss-up, or first 1 and then a certainty.
    let chances = |prefix: &Vec<usize>| match prefix[..] {
        [] => [0.7, 0.3, 1e-9],
        [1] => [1.0, 1e-9, 1e-9],
        _ => [0.5; 3],
    };
    let logarithms =
        |prefixes: &[Prefix]| prefixes.iter().map(|one| chances(&one.placed).map(f64::ln).into()).collect();
    assert_eq!(pointer_search(&[3], 6, logarithms)[0].order, order(&[0, 1, 2]));
    let next = |prefixes: &[Prefix]| prefixes.iter().map(|one| chances(&one.placed).into()).collect();
    let summed = summing_search(&[3], 6, next).remove(0);
    assert!(summed.order == order(&[1, 0, 2]) && (summed.score.exp() - (0.3 + 1.0 + 0.5) / 3.0).abs() < 1e-12);
    assert!(summed.runners_up.iter().all(|other| other.score <= summed.score));
}

#[test]
fn beams_in_lock_step_end_as_each_does_alone_after_one_question_a_round() {
    for seed in 0..200 {
        let mut rng = Rng::new(seed);
        let lengths: Vec<usize> = (0..1 + rng.below(6)).map(|_| 1 + rng.below(7)).collect();
        let width = 1 + rng.below(5);
        // Few values, so that ties are common.
        let scores = |procedure: usize, placed: &[usize]| {
            let mut rng = Rng::keyed(seed, &format!("{procedure}{placed:?}"));
            (0..lengths[procedure]).map(|_| rng.below(3) as f64).collect()
        };
        let mut rounds = 0;
        let together = beam_search(&lengths, width, |prefixes| {
            rounds += 1;
            prefixes.iter().map(|prefix| scores(prefix.procedure, &prefix.placed)).collect()
        });
        assert_eq!(rounds + 1, *lengths.iter().max().unwrap());
        for (procedure, found) in together.iter().enumerate() {
            let score_next = |prefixes: &[Prefix]| prefixes.iter().map(|one| scores(procedure, &one.placed)).collect();
            let alone = beam_search(&[lengths[procedure]], width, score_next).remove(0);
            assert_eq!(format!("{found:?}"), format!("{alone:?}"));
        }
    }
}

fn with_hits(hits: &[bool], steps: usize) -> Vec<Outcome> {
    let rotated = Order::new((1..steps).chain([0]).collect()).unwrap();
    hits.iter()
        .map(|&hit| outcome(if hit { Order::as_shown(steps) } else { rotated.clone() }, Order::as_shown(steps)))
        .collect()
}

#[test]
fn acc_is_averaged_in_two_ways_and_seeds_have_a_mean_and_a_spread() {
    let seed = |short, long| [with_hits(&[short], 2), with_hits(&[long], 6)].concat();
    let one = figures(&[seed(true, false)]);
    assert_eq!([Measure::Acc, Measure::PooledAcc].map(|acc| one[&Subset::All][&acc].mean), [0.5, 0.25]);
    assert_eq!([Subset::Short, Subset::Long].map(|subset| one[&subset][&Measure::Pmr].mean), [1.0, 0.0]);
    assert!(one[&Subset::All][&Measure::Acc].spread.is_none() && !one.contains_key(&Subset::Pairs));

    let three = figures(&[seed(false, false), seed(true, false), seed(true, true)])[&Subset::All][&Measure::Pmr];
    assert_eq!((three.mean, three.spread), (0.5, Some(0.5)));
    // Two procedures, with means of a third and two thirds, say little.
    assert!(matches!(three.interval, Some([0.0..0.1, 0.9..1.0])), "{:?}", three.interval);
}

fn contrast(measure: Measure, row: &[Vec<Outcome>], other: &[Vec<Outcome>]) -> Option<Contrast> {
    measure.contrasts(&[row.to_vec(), other.to_vec()], 1)[0]
}

#[test]
fn the_paired_test_has_the_p_of_the_sign_test_and_keeps_its_level() {
    // 6 wins and no loss among 20: 2 of the 64 ways to sign them are as lopsided.
    let [better, worse] = [16, 10].map(|hits| [with_hits(&(0..20).map(|at| at < hits).collect::<Vec<_>>(), 3)]);
    let found = contrast(Measure::Pmr, &worse, &better).unwrap();
    assert!(found.difference == -0.3 && found.interval[1] < 0.0 && (found.p - 2.0 / 64.0).abs() < 0.005, "{found:?}");
    assert_eq!(contrast(Measure::Tau, &better, &better).unwrap().p, 1.0);
    assert!(contrast(Measure::Accuracy, &better, &worse).is_none());

    let mut rng = Rng::new(1);
    let mut guesses = || [(0..30).map(|_| outcome(random_order(5, &mut rng), Order::as_shown(5))).collect()];
    let alarms = (0..200).filter(|_| contrast(Measure::Tau, &guesses(), &guesses()).unwrap().p < 0.05).count();
    assert!((2..=18).contains(&alarms), "{alarms}");
}

#[test]
fn a_guess_scores_the_mean_over_all_orders() {
    let all = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].map(|positions| order(&positions));
    for alternatives in [vec![], vec![order(&[2, 1, 0])]] {
        // With an alternative, chance is the mean of 2,000 draws, whose tau has a standard error of 0.019.
        let tolerances = [0.02, 0.02, if alternatives.is_empty() { 0.02 } else { 0.04 }, 0.02];
        let truth = Truth { order: order(&[2, 0, 1]), alternatives, before: None };
        let guess = alone(Prediction { is_guess: true, ..all[0].clone().into() }, truth.clone()).row();
        let rows = all.each_ref().map(|one| alone(one.clone().into(), truth.clone()).row());
        for (column, found) in guess.into_iter().enumerate() {
            let mean = rows.iter().map(|row| row[column]).sum::<f64>() / 6.0;
            assert!((found - mean).abs() < tolerances[column], "{guess:?}");
        }
    }
}

#[test]
fn a_lead_within_one_group_is_no_evidence() {
    let in_one_group = |predicted: [usize; 2]| {
        vec![vec![Outcome { group: Group::named("one"), ..outcome(order(&predicted), order(&[0, 1])) }; 30]]
    };
    assert_eq!(contrast(Measure::Pmr, &in_one_group([0, 1]), &in_one_group([1, 0])).unwrap().p, 1.0);
}

#[test]
fn an_ensemble_takes_the_neighbours_from_one_model_and_the_direction_from_another() {
    let distance = |a: Neighbour, b: Neighbour| a.zip(b).map_or(0.0, |(a, b)| a.abs_diff(b) as f64);
    let neighbours = OrderScore::new(&PairOdds::even(3), |a, b| -5.0 * distance(a, b)).search(1);
    let direction = judged([0.5, -2.0, -2.0]);
    assert_eq!([&neighbours.order, &direction.order], [&order(&[0, 1, 2]), &order(&[2, 0, 1])]);
    assert_eq!(Combination::Average.apply(&[&neighbours, &direction]).unwrap().order, order(&[2, 1, 0]));

    let silent = Prediction::abstaining(3, Abstention::Unrelated);
    for combination in [Combination::Average, Combination::MostProbable] {
        assert_eq!(combination.apply(&[&silent, &direction]).unwrap().confidence(), direction.confidence());
        assert_eq!(combination.apply(&[&silent, &silent]).unwrap().abstention, Some(Abstention::Unrelated));
    }
}
