//! The odds of each pair, from how likely a language model finds the steps under their title.
//!
//! Each step is tried as the first, as a late one and as the last, which gives it a place. Steps whose places are near
//! are then tried as a list of two, both ways round. So the work grows with the steps, and not with their pairs.

use anyhow::Result;
use hvo_core::question::RawStep;

use crate::ordering::PairOdds;

const EARLY: &str = "Step 1:";
const LATE: [&str; 2] = ["Step 9:", "Last step:"];
/// Steps so many places apart are tried as a list. On validation, going further adds nothing.
const NEAR: usize = 2;
/// Turns log-likelihoods into log-odds. Fitted by themselves, on validation, all three parts get about this weight.
const WEIGHT: f64 = 0.16;

/// `likelihoods` gives the log-probability of each text.
pub fn odds(likelihoods: impl Fn(Vec<String>) -> Result<Vec<f64>>, steps: &[&RawStep]) -> Result<PairOdds> {
    let title = Some(&*steps[0].title).filter(|title| !title.is_empty()).unwrap_or("Instructions");
    let in_each_place =
        |step: &&RawStep| [EARLY, LATE[0], LATE[1]].map(|place| format!("{title}\n\n{place} {}", step.text));
    let found = likelihoods(steps.iter().flat_map(in_each_place).collect())?;
    let earliness: Vec<f64> = found.as_chunks().0.iter().map(|[early, late, last]| 2.0 * early - late - last).collect();

    let mut by_place: Vec<usize> = (0..steps.len()).collect();
    by_place.sort_by(|&a, &b| earliness[b].total_cmp(&earliness[a]));
    let near_places = PairOdds::pairs(steps.len()).filter(|(first, second)| second - first <= NEAR);
    let near: Vec<[usize; 2]> = near_places.map(|(first, second)| [by_place[first], by_place[second]]).collect();
    let list =
        |first: usize, second: usize| format!("{title}\n\nSteps:\n- {}\n- {}", steps[first].text, steps[second].text);
    let found = likelihoods(near.iter().flat_map(|&[a, b]| [list(a, b), list(b, a)]).collect())?;
    let mut as_a_list = vec![vec![0.0; steps.len()]; steps.len()];
    for (&[a, b], [forwards, backwards]) in near.iter().zip(found.as_chunks().0) {
        as_a_list[a][b] = forwards - backwards;
        as_a_list[b][a] = backwards - forwards;
    }

    let log_odds = |(a, b): (usize, usize)| WEIGHT * (earliness[a] - earliness[b] + as_a_list[a][b]);
    Ok(PairOdds::new(steps.len(), PairOdds::pairs(steps.len()).map(log_odds)))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn steps(texts: impl IntoIterator<Item = String>) -> Vec<RawStep> {
        texts.into_iter().map(|text| RawStep { title: "Tea".into(), text, jpegs: Vec::new() }).collect()
    }

    #[test]
    fn places_give_the_rough_order_and_lists_settle_the_neighbours() {
        let likelihood = |text: &String| match &**text {
            "Tea\n\nStep 1: boil" | "Tea\n\nLast step: drink" => 9.0,
            "Tea\n\nStep 1: stir" => 1.0,
            "Tea\n\nSteps:\n- pour\n- stir" => 3.0,
            _ => 0.0,
        };
        let steps = steps(["drink", "stir", "boil", "pour"].map(String::from));
        let odds = odds(|texts| Ok(texts.iter().map(likelihood).collect()), &Vec::from_iter(&steps)).unwrap();
        assert_eq!(odds.best(1).order.positions(), [2, 3, 1, 0]);
    }

    #[test]
    fn the_work_grows_with_the_steps_and_not_with_their_pairs() {
        let asked = Cell::new(0);
        let likelihoods = |texts: Vec<String>| {
            asked.update(|asked| asked + texts.len());
            Ok(vec![0.0; texts.len()])
        };
        odds(likelihoods, &Vec::from_iter(&steps((0..200).map(|step| step.to_string())))).unwrap();
        assert_eq!(asked.get(), 3 * 200 + 2 * (199 + 198));
    }
}
