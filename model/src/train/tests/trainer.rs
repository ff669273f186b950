//! The loop's own promises: batches, accumulation, precision, stopping and continuing.

use std::collections::BTreeSet;

use super::*;
use crate::ordering::{PartialOrder, Truth};

fn losses(history: &History) -> Vec<f64> {
    history.curve.iter().map(|point| point.loss).chain(history.epochs.iter().filter_map(|epoch| epoch.loss)).collect()
}

#[test]
fn a_run_stopped_after_every_update_ends_with_the_same_bytes() {
    let pairs = pairwise("transformer", 3);
    let shuffled_pairs = pairs.and("batching = 'pairs'");
    for settings in [released(3).and("train.accumulate = 2"), pairs, shuffled_pairs] {
        let examples = Noise::new(&settings, 20, 1);
        let [unbroken, broken] = [usize::MAX, 1].map(|updates| {
            let lab = Lab::new(settings.clone());
            let history = lab.train_to_the_end(&examples, updates);
            (losses(&history), std::fs::read(lab.folder.path().join("best.safetensors")).unwrap())
        });
        assert!(unbroken.0.len() > 4);
        assert_eq!(unbroken.0, broken.0);
        assert!(unbroken.1 == broken.1, "the weights differ");
    }
}

#[test]
fn an_epoch_has_each_sample_once_in_fresh_batches_of_like_lengths() {
    let settings = tiny("vota", 1).and(TEXT_ALONE);
    let examples = Noise::new(&settings, 240, 1);
    Lab::new(settings).with_training(&examples, |training| {
        let [first, second] = [0, 1].map(|epoch| training.plan(epoch).concat());
        assert_eq!((first.len(), first.concat().into_iter().collect::<BTreeSet<_>>().len()), (80, 240));
        assert!(first.iter().filter(|batch| second.contains(batch)).count() < 2);
        let length = |sample: &SampleId| training.train.sizes[sample.procedure].longest_sequence;
        let padded: usize = first.iter().map(|batch| batch.len() * batch.iter().map(length).max().unwrap()).sum();
        // Random batches of these would be padded by a third.
        assert!(10 * padded < 11 * first.concat().iter().map(length).sum::<usize>());

        let samples: Vec<SampleId> = first.concat();
        let [first, second] = [0, 1].map(|epoch| batches::load(&examples, &samples, usize::MAX, 1, epoch).unwrap());
        assert!(first.iter().zip(&second).filter(|(a, b)| a.truth == b.truth).count() < 60);
    });

    let settings = pairwise("concat", 1).and(TEXT_ALONE);
    let settings = settings.and("batching = 'pairs'");
    let examples = Noise::new(&settings, 240, 1);
    let batches = Lab::new(settings).with_training(&examples, |training| training.plan(0).concat());
    assert_eq!((batches.len(), batches.concat().into_iter().collect::<BTreeSet<_>>().len()), (75, 1_200));
    assert!(batches[0].iter().map(|sample| sample.procedure).collect::<BTreeSet<_>>().len() > 12);
}

#[test]
fn accumulated_batches_train_as_one_large_batch() {
    let settings = tiny("vota", 12).and(TEXT_ALONE).and(STILL);
    let examples = Noise::new(&settings, 8, 1);
    let [large, accumulated] = [(8, 1), (3, 3)].map(|(batch, accumulate)| {
        let settings = settings.and(&format!("train = {{ batch = {batch}, accumulate = {accumulate} }}"));
        losses(&Lab::new(settings).train_to_the_end(&examples, usize::MAX))
    });
    assert_eq!(large.len(), accumulated.len());
    assert!(large.iter().zip(&accumulated).all(|(a, b)| (a - b).abs() < 1e-3), "{large:?} {accumulated:?}");
}

#[test]
fn bf16_rounds_the_loss_and_leaves_weights_in_float32() {
    let tuned = pairwise("transformer", 1).and("tune_vision = true");
    for settings in [released(1), tuned] {
        let examples = Noise::new(&settings, 3, 1);
        let [full, half] = ["fp32", "bf16"].map(|precision| {
            let lab = Lab::new(settings.and(&format!("train.precision = '{precision}'")));
            let loss = lab.train_to_the_end(&examples, usize::MAX).epochs[0].loss.unwrap();
            let saved = Tensor::read_safetensors(lab.folder.path().join("best.safetensors")).unwrap();
            assert!(saved.iter().all(|(_, tensor)| tensor.kind() == tch::Kind::Float));
            loss
        });
        assert!(full != half && (full - half).abs() < 0.03 * full, "{full} and {half}");
    }
}

#[test]
fn training_ends_when_validation_stalls_and_keeps_the_best_epoch() {
    let settings = tiny("vota", 200).and(TEXT_ALONE).and("train.patience = 3");
    let examples = Noise::new(&settings, 6, 1);
    let lab = Lab { validation: Noise::new(&settings, 40, 2), ..Lab::new(settings) };
    let history = lab.train_to_the_end(&examples, 7);
    let taus: Vec<f64> = history.epochs.iter().map(|epoch| epoch.validation.all.mean.tau.unwrap()).collect();
    let highest = taus.iter().copied().fold(f64::MIN, f64::max);
    assert_eq!(taus.iter().position(|&tau| tau == highest), Some(taus.len() - 4), "{taus:?}");
    let kept = Scores::of(&outcomes(&*lab.trained(), &lab.validation));
    assert_eq!(kept.all.mean.tau, Some(highest));
}

#[test]
fn a_nan_stops_training_with_the_remedy() {
    let lab = Lab::new(tiny("vota", 1).and(MEDIA_ALONE));
    let mut examples = Noise::new(&lab.settings, 2, 1);
    examples.0[0].1[0].features[0] = f32::NAN;
    assert!(lab.train(&examples, usize::MAX).unwrap_err().to_string().contains("lower learning rates"));
}

#[test]
fn a_window_keeps_some_steps_in_their_true_order() {
    let numbered = (0..9).map(|at| Step { tokens: vec![at], ..Step::default() }).collect();
    let examples = Noise(vec![(String::new(), numbered)]);
    let mut met = std::collections::HashSet::new();
    for epoch in 0..20 {
        let Example { steps, truth } =
            batches::load(&examples, &[SampleId { procedure: 0, pair: None }], 4, 1, epoch).unwrap().remove(0);
        let restored: Vec<u32> = truth.positions().iter().map(|&shown| steps[shown].tokens[0]).collect();
        assert!(restored.len() == 4 && restored.is_sorted());
        met.extend(restored);
    }
    assert_eq!(met.len(), 9);
}

/// Three steps, of which the first two may be exchanged.
struct Exchangeable(Truth);

impl Examples for Exchangeable {
    fn count(&self) -> usize {
        1
    }
    fn id(&self, _: usize) -> String {
        String::new()
    }
    fn truth(&self, _: usize) -> Option<Truth> {
        Some(self.0.clone())
    }
    fn token_counts(&self, _: usize) -> Result<Vec<usize>> {
        Ok(vec![1; 3])
    }
    fn load(&self, _: usize) -> Result<Vec<Step>> {
        Ok((0..3).map(|at| Step { tokens: vec![at], ..Step::default() }).collect())
    }
}

#[test]
fn every_valid_order_is_taught_and_no_other() {
    let listed = Truth { alternatives: vec![Order::new(vec![1, 0, 2]).unwrap()], ..Order::as_shown(3).into() };
    let implied =
        Truth { before: Some(PartialOrder::from_fn(3, |_, second| second == 2)), ..Order::as_shown(3).into() };
    for examples in [listed, implied].map(Exchangeable) {
        let taught = |pair| {
            let in_epoch = |epoch| {
                let samples = [SampleId { procedure: 0, pair }];
                let Example { steps, truth } =
                    batches::load(&examples, &samples, usize::MAX, 1, epoch).unwrap().remove(0);
                truth.positions().iter().map(|&shown| steps[shown].tokens[0]).collect::<Vec<_>>()
            };
            Vec::from_iter((0..30).map(in_epoch).collect::<BTreeSet<_>>())
        };
        assert_eq!(taught(None), [[0, 1, 2], [1, 0, 2]]);
        assert_eq!(taught(Some([0, 1])), [[0, 1], [1, 0]]);
        assert_eq!(taught(Some([1, 2])), [[1, 2]]);
    }
}
