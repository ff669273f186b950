//! Every baseline through the real loop, and the part that makes each what it is.

use super::*;
use crate::ordering::PairOdds;
use crate::weights::TensorRole;

fn baselines() -> impl Iterator<Item = &'static Entry> {
    Entry::all().filter(|entry| entry.category == Category::Baseline)
}

fn trained_ones() -> impl Iterator<Item = &'static str> {
    baselines().filter(|entry| entry.learns_by_gradients()).map(|entry| entry.name)
}

/// An untrained model, and four steps for it.
struct Bench {
    weights: Weights,
    method: Box<dyn Method>,
    steps: Vec<Step>,
}

impl Bench {
    fn new(name: &str) -> Self {
        let settings = tiny(name, 1);
        let weights = Weights::new(Device::Cpu);
        let steps = Noise::new(&settings, 3, 1).load(2).unwrap();
        Self { method: Lab::new(settings).build(&weights.fresh(1)), weights, steps }
    }

    /// Takes a part out.
    fn zero(&self, prefix: &str) {
        self.scale(prefix, 0.0);
    }

    fn scale(&self, prefix: &str, factor: f64) {
        let parts: Vec<_> = self.weights.model().into_iter().filter(|(name, _)| name.starts_with(prefix)).collect();
        assert!(!parts.is_empty(), "{prefix}");
        tch::no_grad(|| parts.into_iter().for_each(|(_, mut tensor)| tensor *= factor));
    }

    fn predict(&self) -> Prediction {
        predict(&*self.method, &self.steps)
    }

    fn loss(&self, truth: &Order) -> f64 {
        loss_of(&*self.method, &[Example { steps: self.steps.clone(), truth: truth.clone() }], &Pass::eval())
            .double_value(&[])
    }

    /// Whether the best order's score follows a change of the steps.
    fn notices(&self, change: impl FnOnce(&mut Vec<Step>)) -> bool {
        let mut steps = self.steps.clone();
        change(&mut steps);
        (predict(&*self.method, &steps).score - self.predict().score).abs() > 1e-5
    }
}

fn swap_images(steps: &mut [Step]) {
    let [first, second, ..] = steps else { unreachable!() };
    std::mem::swap(&mut first.features, &mut second.features);
}

#[test]
fn the_random_floor_is_at_chance_on_what_it_was_shown_and_follows_its_seed() {
    let lab = Lab::new(tiny("random", 1));
    let examples = Noise::new(&lab.settings, 2_000, 1);
    assert_eq!(lab.train_to_the_end(&examples, 1).epochs.len(), 1);
    let orders = |method: &dyn Method| {
        outcomes(method, &examples).into_iter().map(|one| one.prediction.order).collect::<Vec<_>>()
    };
    let [same, other] = [1, 2].map(|seed| orders(&*lab.build(&Weights::new(Device::Cpu).fresh(seed))));
    assert!(orders(&*lab.trained()) == same && same != other);
    let mean = Scores::of(&outcomes(&*lab.trained(), &examples)).all.mean;
    // Of 2, 3, 4 and 5 steps, 1 order in 2, 6, 24 and 120 is right.
    assert!(mean.tau.unwrap().abs() < 0.05 && (mean.pmr.unwrap() - 0.179).abs() < 0.025, "{mean:?}");
}

#[test]
fn every_weight_of_every_baseline_has_a_part_in_its_loss() {
    for name in trained_ones() {
        let Bench { weights, method, steps } = Bench::new(name);
        loss_of(&*method, &[Example { steps, truth: Order::as_shown(4) }], &Pass::eval()).backward();
        for (weight, tensor) in weights.select(|role| matches!(role, TensorRole::Trainable(_))) {
            assert!(tensor.grad().defined(), "{name}: {weight}");
        }
    }
}

/// Fresh weights follow from their names, so this holds both the names and the computation that stored runs rely on.
#[test]
fn each_released_baseline_computes_what_it_did() {
    let released = [
        ("b-tsort", 0.6508),
        ("berson", 1.1899),
        ("re-bart", 1.1642),
        ("bhaonet", 1.4492),
        ("nacon", 1.1822),
        ("berson-clip-vil", 1.9155),
        ("mhaonet", 1.6207),
        ("lxmert", 1.7431),
        ("uniter", 1.6161),
        ("mhaonet-video", 0.9494),
        ("svo", 7.1048),
    ];
    let loss = |name| {
        let bench = Bench::new(name);
        // Fresh, a model is so near to chance that a change would hardly show.
        bench.scale("", 3.0);
        bench.loss(&Order::as_shown(4))
    };
    let found = released.map(|(name, _)| (name, loss(name)));
    assert!(found.iter().zip(released).all(|(found, pinned)| (found.1 / pinned.1 - 1.0).abs() < 1e-3), "{found:.4?}");
}

#[test]
fn a_baseline_gives_odds_if_it_says_so() {
    for name in baselines().map(|entry| entry.name) {
        let bench = Bench::new(name);
        assert_eq!(bench.predict().odds().is_some(), bench.method.gives_odds(), "{name}");
    }
}

#[test]
fn every_baseline_orders_the_most_steps_that_a_procedure_may_have_with_or_without_words() {
    for name in baselines().map(|entry| entry.name).chain(["joint", "language-model"]) {
        let settings = tiny(name, 1).and("beam = 1");
        // Those that read every pair get fewer, and the paragraphs of the others must be split.
        let count = if ["b-tsort", "berson", "berson-clip-vil"].contains(&name) { 30 } else { 200 };
        let mut steps: Vec<Step> =
            Noise::new(&settings, 60, 1).0.into_iter().flat_map(|(_, steps)| steps).take(count).collect();
        steps[0].tokens = Vec::new();
        steps[1].tokens = vec![9; 60];
        let prediction = predict(&*Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1)), &steps);
        assert!(prediction.order.positions().len() == count && prediction.score.is_finite(), "{name}");
    }
}

#[test]
fn the_decoders_search_under_the_probabilities_that_they_are_trained_on() {
    for name in ["re-bart", "bhaonet", "mhaonet", "mhaonet-video"] {
        let bench = Bench::new(name);
        let Prediction { order, score, runners_up, .. } = bench.predict();
        assert!((3.0 * bench.loss(&order) + score).abs() < 1e-4, "{name}");
        assert!(
            (runners_up.iter().map(|other| other.score.exp()).sum::<f64>() + score.exp() - 1.0).abs() < 1e-4,
            "{name}"
        );
    }
}

#[test]
fn only_the_methods_that_read_positions_or_slots_depend_on_how_steps_are_shown() {
    for name in trained_ones() {
        let is_invariant = ["berson", "nacon", "berson-clip-vil", "lxmert", "uniter"].contains(&name);
        assert_eq!(Bench::new(name).notices(|steps| steps.reverse()), !is_invariant, "{name}");
    }
}

#[test]
fn b_tsort_sorts_its_verdicts_and_pays_no_heed_to_their_strength() {
    let Prediction { order, pairs: Some(odds), .. } = Bench::new("b-tsort").predict() else { panic!("no pairs") };
    let verdicts = PairOdds::new(4, PairOdds::pairs(4).map(|(a, b)| odds.log_odds(a, b).signum()));
    assert_eq!(order, verdicts.topological().order);
}

#[test]
fn berson_adds_the_loss_of_its_pairs_and_points_with_their_verdicts() {
    let bench = Bench::new("berson");
    bench.zero("head.order");
    let Prediction { order, score, .. } = bench.predict();
    assert!((bench.loss(&order) - (-score / 3.0 + 0.6 * 2f64.ln())).abs() < 1e-5);
    // Only the relations now tell one candidate from another.
    bench.zero("pointer.candidate");
    bench.zero("pointer.own");
    let uniform = -24f64.ln();
    assert!(bench.predict().score > uniform + 1e-4);
    bench.zero("pointer.relations");
    assert!((bench.predict().score - uniform).abs() < 1e-5);
}

#[test]
fn berson_with_clip_vil_reads_images_inside_its_encoder_and_knows_whose_they_are() {
    let bench = Bench::new("berson-clip-vil");
    bench.steps.iter().for_each(|step| assert_eq!(step.features.len(), 16 * 49));
    let two = Bench { steps: bench.steps[..2].to_vec(), ..bench };
    assert!(two.notices(|steps| swap_images(steps)));
    two.zero("sides");
    assert!(!two.notices(|steps| swap_images(steps)));
}

#[test]
fn re_bart_starts_from_the_checkpoints_decoder_and_needs_one() {
    let lab = Lab::new(tiny("re-bart", 1));
    let weights = Weights::new(Device::Cpu);
    lab.build(&weights.fresh(1));
    let file = TensorFile::read(&lab.folder.path().join("text/model.safetensors")).unwrap();
    let name = "decoder.layers.0.encoder_attn.k_proj.weight";
    assert!(
        weights
            .model()
            .iter()
            .any(|(own, tensor)| *own == format!("text.{name}") && tensor.equal(file.get(name).unwrap()))
    );

    let bert = Lab::new(tiny("berson", 1));
    let encoders = Encoders { text: Some(&bert.folder.path().join("text")), ..Encoders::default() };
    let error = lab.settings.build(&Weights::new(Device::Cpu).fresh(1), encoders, PairScope::All).err().unwrap();
    assert!(error.to_string().contains("needs a decoder"));
}

#[test]
fn re_bart_keeps_the_checkpoints_dropout_unless_its_own_is_zero() {
    for dropout in [0.0, 0.05] {
        let mut lab = Lab::new(tiny("re-bart", 1));
        lab.settings = lab.settings.and(&format!("dropout = {dropout:?}"));
        let method = lab.build(&Weights::new(Device::Cpu).fresh(1));
        let batch = [Example { steps: Noise::new(&lab.settings, 3, 1).load(2).unwrap(), truth: Order::as_shown(4) }];
        let [training, scoring] = [Pass::train(Rng::keyed(1, "dropout"), 0.0, true), Pass::eval()]
            .map(|pass| loss_of(&*method, &batch, &pass).double_value(&[]));
        assert_eq!(training == scoring, dropout == 0.0);
    }
}

#[test]
fn mhaonet_knows_whose_media_are_whose_by_its_mask_alone() {
    for name in ["mhaonet", "mhaonet-video"] {
        assert!(Bench::new(name).notices(|steps| swap_images(steps)), "{name}");
    }
}

#[test]
fn the_video_methods_see_the_order_of_frames() {
    for (name, times) in [("mhaonet-video", Some("frames.times")), ("svo", None)] {
        let mut bench = Bench::new(name);
        // Fresh, they are too faint to show.
        times.into_iter().for_each(|table| bench.scale(table, 100.0));
        bench.steps[0].features = (0..48).map(|at| (at as f32).sin()).collect();
        assert!(bench.notices(|steps| steps[0].features.rotate_left(16)), "{name}");
    }
}

#[test]
fn svo_adds_the_probabilities_of_its_two_heads() {
    let bench = Bench::new("svo");
    bench.zero("next_slot");
    assert!(bench.notices(|steps| swap_images(steps)));
    bench.zero("successor.score");
    // Each head gives each of the 4 slots a quarter. The first choice has no successor's share.
    assert!((bench.predict().score - ((0.125f64 + 3.0 * 0.25) / 4.0).ln()).abs() < 1e-5);
    assert!((bench.loss(&Order::as_shown(4)) - 2.0 * 4f64.ln()).abs() < 1e-5);
}

#[test]
fn lxmerts_text_learns_of_the_image_through_cross_attention_alone() {
    let bench = Bench::new("lxmert");
    bench.zero("streams.region_output");
    assert!(bench.notices(|steps| swap_images(steps)));
    bench.zero("streams.cross.0.memory.attention.output");
    assert!(!bench.notices(|steps| swap_images(steps)));
}

#[test]
fn uniters_regions_pass_through_the_text_encoder() {
    let bench = Bench::new("uniter");
    assert!(bench.notices(|steps| swap_images(steps)));
    bench.zero("text.encoder.layer.0.output.LayerNorm");
    assert!(!bench.notices(|steps| swap_images(steps)));
}
