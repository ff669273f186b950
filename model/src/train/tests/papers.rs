//! What makes VOTA and the pairwise model what they are.

use super::*;

#[test]
fn a_tuned_resnet_learns_and_keeps_its_statistics() {
    let lab = Lab::new(pairwise("concat", 1).and(MEDIA_ALONE).and("tune_vision = true"));
    lab.train(&Noise::new(&lab.settings, 2, 1), usize::MAX).unwrap();
    let [before, after] = ["vision/model.safetensors", "best.safetensors"]
        .map(|file| TensorFile::read(&lab.folder.path().join(file)).unwrap());
    let is_unchanged = |name: &str| before.get(name).unwrap().equal(after.get(&format!("vision.{name}")).unwrap());
    assert!(!is_unchanged("embedder.embedder.convolution.weight"));
    assert!(is_unchanged("embedder.embedder.normalization.running_mean"));
    assert_eq!(outcomes(&*lab.trained(), &Noise::new(&lab.settings, 2, 2)).len(), 2);
}

#[test]
fn the_pointers_beam_finds_the_order_of_least_loss() {
    let settings = released(1).and("beam = 24; loss_per_step = false");
    let steps = Noise::new(&settings, 3, 1).load(2).unwrap();
    let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
    let loss = |truth: &Order| {
        loss_of(&*method, &[Example { steps: steps.clone(), truth: truth.clone() }], &Pass::eval()).double_value(&[])
    };
    let orders: Vec<Order> =
        (0..256).filter_map(|code| Order::new((0..4).map(|at| code >> (2 * at) & 3).collect())).collect();
    let total_probability: f64 = orders.iter().map(|order| (-loss(order)).exp()).sum();
    assert!((total_probability - 1.0).abs() < 1e-4);
    assert_eq!(&predict(&*method, &steps).order, orders.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap());
}

#[test]
fn a_judgement_of_pairs_does_not_depend_on_how_the_steps_are_shown() {
    for head in ["transformer", "concat", "next-sentence"] {
        let settings = pairwise(head, 1);
        let steps = Noise::new(&settings, 4, 1).load(3).unwrap();
        let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
        let reversed: Vec<Step> = steps.iter().rev().cloned().collect();
        let [forwards, backwards] = [steps, reversed].map(|steps| predict(&*method, &steps).pairs.unwrap());
        for (a, b) in crate::ordering::PairOdds::pairs(5) {
            assert!(forwards.log_odds(a, b) != 0.0);
            assert!((forwards.log_odds(a, b) - backwards.log_odds(4 - a, 4 - b)).abs() < 1e-5, "{head:?}");
        }
    }
}

#[test]
fn a_procedure_past_the_encoders_positions_is_counted_and_ordered_whole() {
    let settings = tiny("vota", 1).and(TEXT_ALONE);
    let step = |tokens: usize| Step { tokens: vec![9; tokens], ..Step::default() };
    // The encoder has 256 positions.
    let examples = Noise(
        [vec![step(61), step(3)], vec![step(60); 5], vec![step(9); 200]].map(|steps| (String::new(), steps)).into(),
    );
    let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
    assert_eq!(LengthIndex::of(&*method, &examples, 60, || {}).unwrap().cuts, Truncations { steps: 1, procedures: 2 });
    let outcomes = outcomes(&*method, &examples);
    assert_eq!(outcomes.iter().map(|one| one.prediction.order.positions().len()).collect::<Vec<_>>(), [2, 5, 200]);
}
