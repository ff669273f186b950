//! What shares a batch changes neither a prediction nor a gradient.

use super::*;
use crate::train::gradients::ForwardBackward;
use crate::weights::TensorRole;

/// Every method, and the variants of the papers' two that take other paths.
fn all_methods() -> Vec<MethodSettings> {
    let variants = [
        released(1),
        tiny("vota", 1).and(TEXT_ALONE),
        tiny("vota", 1).and(MEDIA_ALONE),
        pairwise("concat", 1),
        pairwise("next-sentence", 1),
    ];
    Entry::all().map(|entry| tiny(entry.name, 1)).chain(variants).collect()
}

#[test]
fn every_method_predicts_in_any_batch_what_it_does_for_one_procedure() {
    for settings in all_methods() {
        let mut procedures: Vec<Vec<Step>> =
            Noise::new(&settings, 12, 1).0.into_iter().map(|(_, steps)| steps).collect();
        // Rounding alone could tell the copies apart.
        procedures.push([&procedures[1][..], &procedures[1][..]].concat());
        let lab = Lab::new(settings);
        let weights = Weights::new(Device::Cpu);
        let method = &*lab.build(&weights.fresh(1));
        method.solve(&mut procedures.iter().cloned().map(Ok)).unwrap();
        // Fresh, a model is so near to chance that rounding would decide between many orders.
        for (_, mut weight) in weights.select(|role| matches!(role, TensorRole::Trainable(_))) {
            tch::no_grad(|| weight *= 2.0);
        }
        let alone: Vec<_> = procedures.iter().map(|steps| predict(method, steps)).collect();
        let mut numbers: Vec<usize> = (0..procedures.len()).collect();
        for size in [3, procedures.len()] {
            crate::random::Rng::new(size as u64).shuffle(&mut numbers);
            for numbers in numbers.chunks(size) {
                let batch =
                    method.collator().batch(numbers.iter().map(|&at| procedures[at].clone()).collect(), Device::Cpu);
                let found = Scoring::new(method, Compute::CPU).predict_batch(&batch).unwrap();
                for (found, &at) in found.iter().zip(numbers) {
                    assert_eq!(found.order, alone[at].order, "{:?}", lab.settings);
                    assert!((found.score - alone[at].score).abs() < 1e-4, "{:?}", lab.settings);
                }
            }
        }
    }
}

#[test]
fn every_method_finds_the_same_loss_and_gradient_in_micro_batches() {
    for settings in all_methods() {
        let examples = Noise::new(&settings, 7, 1);
        Lab::new(settings.clone()).with_training(&examples, |training| {
            if training.weights.learned_count() == 0 {
                return;
            }
            let samples =
                |procedures: std::ops::Range<usize>| procedures.map(|procedure| SampleId { procedure, pair: None });
            let batches = [samples(0..5).collect(), samples(5..7).collect()];
            let loader = training.loader();
            let new_passes = || ForwardBackward {
                method: training.method,
                weights: training.weights,
                compute: Compute::CPU,
                group: training.group,
                seed: 1,
                steps: 0,
                epochs: 0.5,
                drops_attention: true,
                global_keys: Vec::new(),
            };
            let loss_and_gradient = |passes: &mut ForwardBackward| {
                let loss = passes.run(&loader.load(&batches, 0).unwrap()).unwrap();
                let learned = training.weights.select(|role| matches!(role, TensorRole::Trainable(_)));
                let gradients = learned.iter().map(|(_, weight)| weight.grad()).filter(Tensor::defined);
                let gradient = Tensor::cat(&gradients.map(|one| one.reshape(-1)).collect::<Vec<_>>(), 0);
                AdamW::new(training.weights).zero_grad();
                [loss, gradient]
            };
            let mut retried = new_passes();
            let whole = loss_and_gradient(&mut retried);
            while loader.shrink(&batches) {
                let attempts = [loss_and_gradient(&mut new_passes()), loss_and_gradient(&mut retried)];
                for (found, expected) in attempts.iter().flat_map(|attempt| attempt.iter().zip(&whole)) {
                    let error = ((found - expected).norm() / expected.norm()).double_value(&[]);
                    assert!(error < 1e-4, "{error}: {settings:?}");
                }
            }
            assert_eq!(loader.load(&batches, 0).unwrap().iter().flat_map(|local| &local.micro_batches).count(), 7);
        });
    }
}

/// Threads stand in for the ranks, and communicate through Gloo. Some batches leave a rank without samples.
#[test]
fn every_method_has_the_same_history_and_weights_on_three_ranks() {
    const SHORT: &str = "train.epochs = 2\ntrain.batch = 4\ntrain.accumulate = 1";
    for settings in all_methods() {
        let examples = Noise::new(&settings, 9, 1);
        let mut lab = Lab::new(settings.and(SHORT));
        lab.validation = Noise::new(&lab.settings, 30, 2);
        let train = |group: &ProcessGroup| {
            tch::set_num_threads(1);
            lab.with_training(&examples, |training| {
                let Ok(TrainOutcome::Finished(history)) =
                    Training { group, ..training }.run(&mut StopAfter(usize::MAX))
                else {
                    panic!("{:?} has not finished", lab.settings)
                };
                let weights = training.weights.select(|_| true).into_iter().map(|(_, one)| one.detach().view(-1));
                (history.epochs, Tensor::cat(&weights.chain([Tensor::from_slice(&[1f32])]).collect::<Vec<_>>(), 0))
            })
        };
        let (expected, expected_weights) = train(&ProcessGroup::single());
        std::fs::remove_file(lab.folder.path().join("checkpoint.safetensors")).ok();
        let ends = on_each_rank(3, train);
        for (epochs, weights) in &ends {
            assert!(weights.equal(&ends[0].1), "the processes have drifted apart: {:?}", lab.settings);
            let distance = ((weights - &expected_weights).norm() / expected_weights.norm()).double_value(&[]);
            assert!(distance < 1e-3, "{distance}: {:?}", lab.settings);
            for (found, expected) in epochs.iter().zip(&expected) {
                let [found_loss, loss] = [found, expected].map(|epoch| epoch.loss.unwrap_or(0.0));
                assert!((found_loss - loss).abs() < 1e-4, "{found_loss} and {loss}: {:?}", lab.settings);
                assert_eq!((found.steps, found.validation.all.n), (expected.steps, 30));
            }
        }
    }
}

/// The encoder has 256 positions, of which the start token and two separators take 3.
#[test]
fn joint_counts_exactly_the_procedures_in_which_it_truncates_a_step() {
    let lab = Lab::new(tiny("joint", 1).and(TEXT_ALONE));
    let method = lab.build(&Weights::new(Device::Cpu).fresh(0));
    for (title, length, truncated) in [(0, 253, 0), (0, 254, 1), (10, 243, 0), (10, 244, 1)] {
        let step = |length| Step { title: vec![9; title], tokens: vec![7; length], ..Step::default() };
        let steps = vec![step(length), step(100)];
        let batch = method.collator().batch(vec![steps.clone()], Device::Cpu);
        assert_eq!(batch.text().steps[0].len(), length + 1 - truncated);

        let examples = Noise(vec![("long".into(), steps)]);
        assert_eq!(LengthIndex::of(&*method, &examples, 512, || {}).unwrap().cuts.procedures, truncated);
    }
}
