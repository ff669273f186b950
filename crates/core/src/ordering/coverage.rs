//! Seeded simulations of how often intervals hold the truth. Test sets are drawn from a population whose scores are known.

use itertools::Itertools;

use super::bootstrap::Bounds;
use super::scores::{RANGES, ScoreRow};
use super::sign_flips::{Contrast, Differences, PairedGroups};
use super::{Group, GroupSums, Metrics, Order};
use crate::random::Rng;

/// The standard error of a coverage is then half a percentage point.
const TRIALS: usize = 2_000;
/// Fewer draws than the product takes keep the simulation short.
const RESAMPLES: usize = 200;
const FLIPS: usize = 399;
const GROUPS: [usize; 6] = [6, 10, 20, 30, 50, 130];
const PMR: usize = 1;
const TAU: usize = 2;

/// The number of a group's procedures, and each model's sums of scores.
struct Article {
    procedures: f64,
    sums: Vec<ScoreRow>,
}

struct Population(Vec<Article>);

impl Population {
    /// A model sorts the steps by their position plus noise. Groups differ in size, and in how hard they are.
    fn new(noises: &[f64]) -> Self {
        let mut rng = Rng::new(0);
        let article = |_| {
            let difficulty = (0.5 * rng.normal()).exp();
            let lengths = (0..[1, 1, 1, 2, 2, 4][rng.below(6)]).map(|_| 3 + rng.below(7)).collect_vec();
            let mut scores = |noise: f64, steps: usize| {
                let guess = |step| step as f64 / steps as f64 + difficulty * noise * rng.normal();
                let guesses = (0..steps).map(guess).collect_vec();
                let order = Order::new((0..steps).sorted_by(|&a, &b| guesses[a].total_cmp(&guesses[b])).collect());
                let Metrics { acc, pmr, tau, lcs } = Metrics::of(&order.unwrap(), &Order::as_shown(steps).into());
                [acc, pmr, tau, lcs]
            };
            let sum = |&noise: &f64| {
                let rows = lengths.iter().map(|&steps| scores(noise, steps)).collect_vec();
                std::array::from_fn(|measure| rows.iter().map(|row| row[measure]).sum())
            };
            Article { procedures: lengths.len() as f64, sums: noises.iter().map(sum).collect() }
        };
        Self((0..10_000).map(article).collect())
    }

    fn mean(&self, model: usize, measure: usize) -> f64 {
        let sum: f64 = self.0.iter().map(|article| article.sums[model][measure]).sum();
        sum / self.0.iter().map(|article| article.procedures).sum::<f64>()
    }

    fn test_sets(&self, groups: usize, trials: usize) -> impl Iterator<Item = Vec<(Group, &Article)>> {
        let names = (0..groups).map(|group| Group::named(&group.to_string())).collect_vec();
        let mut rng = Rng::new(groups as u64);
        (0..trials).map(move |_| names.iter().map(|&name| (name, &self.0[rng.below(self.0.len())])).collect())
    }
}

/// Contrasts every other model with the best one on this test set, or with the first.
fn contrasts(set: &[(Group, &Article)], measure: usize, picks_the_best: bool) -> Vec<Contrast> {
    let models = 0..set[0].1.sums.len();
    let total = |model: usize| set.iter().map(|(_, article)| article.sums[model][measure]).sum::<f64>();
    let best = models.clone().max_by(|&a, &b| total(a).total_cmp(&total(b))).filter(|_| picks_the_best).unwrap_or(0);
    let differences = |&(group, Article { procedures, sums }): &(Group, &Article)| {
        let others = models.clone().filter(|&model| model != best);
        let of_models = others.map(|model| sums[model][measure] - sums[best][measure]).collect();
        (group, Differences { weight: *procedures, of_models })
    };
    let found = PairedGroups::of(set.iter().map(differences)).unwrap().contrasts(RANGES[measure], FLIPS);
    assert!(found.iter().all(|one| holds(one.interval, 0.0) == (one.p >= 0.05)), "{found:?}");
    found
}

fn holds([low, high]: Bounds, value: f64) -> bool {
    (low..=high).contains(&value)
}

#[track_caller]
fn assert_covers(intervals: impl Iterator<Item = Bounds>, truth: f64, groups: usize) {
    let percent = 100.0 * intervals.filter(|&interval| holds(interval, truth)).count() as f64 / TRIALS as f64;
    println!("{groups} groups, truth {truth:.3}: {percent}%");
    let wanted = if groups >= 50 { 93.0..=97.0 } else { 93.0..=100.0 };
    assert!(wanted.contains(&percent));
}

#[test]
fn of_means() {
    let population = Population::new(&[0.3]);
    for groups in GROUPS {
        let row = |(group, Article { procedures, sums }): (Group, &Article)| {
            let [acc, pmr, tau, lcs] = sums[0];
            (group, [acc, pmr, tau, lcs, *procedures])
        };
        let intervals = |set: Vec<_>| {
            let sums: GroupSums<5> = set.into_iter().map(row).collect();
            sums.estimate_from(RESAMPLES, |[sums @ .., n]| sums.map(|sum| sum / n), RANGES).unwrap().intervals
        };
        let found = population.test_sets(groups, TRIALS).map(intervals).collect_vec();
        for measure in 0..RANGES.len() {
            assert_covers(found.iter().map(|intervals| intervals[measure]), population.mean(0, measure), groups);
        }
    }
}

#[test]
fn of_differences() {
    let population = Population::new(&[0.3, 0.25]);
    for (groups, measure) in GROUPS.into_iter().cartesian_product([PMR, TAU]) {
        let intervals = population.test_sets(groups, TRIALS).map(|set| contrasts(&set, measure, false)[0].interval);
        assert_covers(intervals, population.mean(1, measure) - population.mean(0, measure), groups);
    }
}

#[test]
fn of_a_table_with_eleven_equal_rows() {
    let population = Population::new(&[0.3; 11]);
    let has_a_false_lead = |set: &Vec<_>| contrasts(set, TAU, true).iter().any(|one| one.p < 0.05);
    let false_leads = population.test_sets(50, 600).filter(has_a_false_lead).count();
    println!("{false_leads} of 600 tables");
    assert!((18..=42).contains(&false_leads));
}
