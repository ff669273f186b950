//! The methods through the real loop, on miniature encoders and steps of random tokens and features.

mod baselines;
mod batching;
mod python;
mod trainer;

use std::num::NonZeroUsize;

use tempfile::TempDir;

use super::*;
use crate::compute::Device;
use crate::encoders::{Readout, miniature};
use crate::input::{Example, Step};
use crate::methods::{Encoders, TextInput, VisualInput};
use crate::ordering::{Order, Outcome, Prediction};
use crate::random::Rng;
use crate::settings::*;

fn n(value: usize) -> NonZeroUsize {
    NonZeroUsize::new(value).unwrap()
}

pub fn train_settings(epochs: usize) -> TrainSettings {
    TrainSettings {
        epochs: n(epochs),
        max_steps: None,
        window: None,
        batch: n(3),
        accumulate: n(1),
        encoder_rate: 3e-3,
        fusion_rate: 3e-3,
        ordering_rate: 3e-3,
        schedule: Schedule::Linear,
        warmup: 0.0,
        weight_decay: 0.0,
        clip: 1.0,
        patience: 0,
        precision: Precision::Auto,
        attention_dropout: true,
    }
}

fn inputs(text: bool, vision: bool) -> Inputs {
    let (text_encoder, vision_encoder) = (String::new(), String::new());
    Inputs { text, vision, text_encoder, vision_encoder, step_text: StepText::Full, max_tokens: n(60) }
}

fn vota(inputs: Inputs, epochs: usize) -> MethodSettings {
    MethodSettings::Vota(VotaSettings {
        inputs,
        heads: n(2),
        step_layers: n(1),
        step_hidden: n(32),
        sequence_layers: n(1),
        sequence_hidden: n(32),
        decoder_layers: n(1),
        decoder_hidden: n(32),
        dropout: 0.05,
        visual: Visual::Frames,
        fusion: Fusion::CrossAttention,
        lambda: 0.8,
        sigma: 0.1,
        momentum: 0.9,
        queue: n(20),
        projection_heads: false,
        soft_targets: 0.0,
        pointer_terms: false,
        loss_per_step: false,
        beam: n(4),
        train: train_settings(epochs),
    })
}

fn pairwise(inputs: Inputs, head: PairHead, tune_vision: bool, epochs: usize) -> MethodSettings {
    MethodSettings::Pairwise(PairwiseSettings {
        inputs,
        width: n(16),
        head,
        layers: n(1),
        heads: n(3),
        head_size: n(8),
        hidden: n(32),
        dropout: 0.05,
        tune_vision,
        augment: true,
        grid: n(2),
        batching: PairBatching::Procedures,
        max_pairs: n(8),
        search: PairSearch::Exact,
        beam: n(8),
        train: TrainSettings { batch: n(16), ..train_settings(epochs) },
    })
}

impl MethodSettings {
    fn with_vota(mut self, change: impl FnOnce(&mut VotaSettings)) -> Self {
        let Self::Vota(settings) = &mut self else { unreachable!() };
        change(settings);
        self
    }

    fn with_pairwise(mut self, change: impl FnOnce(&mut PairwiseSettings)) -> Self {
        let Self::Pairwise(settings) = &mut self else { unreachable!() };
        change(settings);
        self
    }

    fn with_train(mut self, change: impl FnOnce(&mut TrainSettings)) -> Self {
        let (Self::Vota(VotaSettings { train, .. })
        | Self::Pairwise(PairwiseSettings { train, .. })
        | Self::Baseline(BaselineSettings { train, .. })) = &mut self;
        change(train);
        self
    }
}

fn released(epochs: usize) -> MethodSettings {
    vota(inputs(true, true), epochs).with_vota(|vota| {
        (vota.fusion, vota.soft_targets) = (Fusion::Decoder, 0.4);
        (vota.projection_heads, vota.pointer_terms, vota.loss_per_step) = (true, true, true);
    })
}

struct Noise(Vec<(String, Vec<Step>)>);

impl Noise {
    fn new(settings: &MethodSettings, procedures: usize, seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let vocabulary = if settings.text_input() == Some(TextInput::Words) { 5_000 } else { 70 };
        let mut step = |_| {
            let (features, pixels) = match settings.visual_input() {
                None => (0, 0),
                Some(VisualInput::Frames(_)) => (16 * (1 + rng.below(3)), 0),
                Some(VisualInput::Picture(Readout::Patches)) => (16 * 7 * 7, 0),
                Some(VisualInput::Picture(Readout::Embedding)) => (16, 0),
                Some(VisualInput::Picture(_) | VisualInput::Regions) => (16 * 2 * 2, 0),
                Some(VisualInput::Pixels(framing)) => (0, 3 * (framing.side * framing.side) as usize),
            };
            Step {
                tokens: (0..2 + rng.below(4)).map(|_| 4 + rng.below(vocabulary) as u32).collect(),
                features: (0..features).map(|_| rng.normal() as f32).collect(),
                pixels: (0..pixels).map(|_| rng.below(256) as u8).collect(),
            }
        };
        Self((0..procedures).map(|id| (format!("{seed}-{id}"), (0..2 + id % 4).map(&mut step).collect())).collect())
    }
}

impl Examples for Noise {
    fn count(&self) -> usize {
        self.0.len()
    }
    fn id(&self, procedure: usize) -> String {
        self.0[procedure].0.clone()
    }
    fn token_counts(&self, procedure: usize) -> Result<Vec<usize>> {
        Ok(self.0[procedure].1.iter().map(|step| step.tokens.len()).collect())
    }
    fn load(&self, procedure: usize) -> Result<Vec<Step>> {
        Ok(self.0[procedure].1.clone())
    }
}

/// Stops training after this many updates.
struct StopAfter(usize);

impl Observer for StopAfter {
    fn started(&mut self, _: usize, _: usize, _: &History) -> Result<()> {
        Ok(())
    }
    fn ran_out_of_memory(&mut self) {}
    fn updated(&mut self, _: Option<&StepReport>) -> Result<()> {
        self.0 -= 1;
        Ok(())
    }
    fn validated(&mut self, _: &EpochReport) -> Result<()> {
        Ok(())
    }
    fn wants_to_stop(&self) -> bool {
        self.0 == 0
    }
}

struct Lab {
    folder: TempDir,
    settings: MethodSettings,
    validation: Noise,
}

impl Lab {
    /// The text encoder has the same dropout as the rest.
    fn new(settings: MethodSettings) -> Self {
        let (MethodSettings::Vota(VotaSettings { dropout, .. })
        | MethodSettings::Pairwise(PairwiseSettings { dropout, .. })
        | MethodSettings::Baseline(BaselineSettings { dropout, .. })) = settings;
        // Tests run side by side, and would fight over libtorch's threads.
        tch::set_num_threads(1);
        let folder = tempfile::tempdir().unwrap();
        let needs_decoder = matches!(&settings, MethodSettings::Baseline(own) if own.name.name() == "re-bart");
        let write_text = if needs_decoder { miniature::write_bart } else { miniature::write_bert };
        write_text(&folder.path().join("text"), dropout).unwrap();
        miniature::write_resnet(&folder.path().join("vision")).unwrap();
        Self { folder, settings, validation: Noise(Vec::new()) }
    }

    fn build(&self, scope: &crate::weights::Scope) -> Box<dyn Method> {
        let [text, vision] = ["text", "vision"].map(|name| self.folder.path().join(name));
        let (has_text, has_vision) = (self.settings.inputs().text, self.settings.visual_input().is_some());
        let encoders = Encoders { text: has_text.then_some(&*text), vision: has_vision.then_some(&*vision) };
        self.settings.build(scope, encoders, PairScope::All).unwrap()
    }

    fn with_training<T>(&self, train: &Noise, work: impl FnOnce(Training) -> T) -> T {
        let weights = Weights::new(Device::Cpu);
        let method = &*self.build(&weights.fresh(1));
        work(Training {
            name: "method",
            method,
            weights: &weights,
            settings: self.settings.train(),
            seed: 1,
            train: &survey(method, train),
            validation: &survey(method, &self.validation),
            checkpoint: &self.folder.path().join("checkpoint.safetensors"),
            checkpoint_interval: Duration::MAX,
            best: &self.folder.path().join("best.safetensors"),
        })
    }

    fn train(&self, train: &Noise, updates: usize) -> Result<Ending> {
        self.with_training(train, |training| training.run(&mut StopAfter(updates)))
    }

    /// Stops and continues after every so many updates.
    fn train_to_the_end(&self, train: &Noise, updates: usize) -> History {
        loop {
            if let Ending::Finished(history) = self.train(train, updates).unwrap() {
                return history;
            }
        }
    }

    fn trained(&self) -> Box<dyn Method> {
        let file = TensorFile::read(&self.folder.path().join("best.safetensors")).unwrap();
        self.build(&Weights::new(Device::Cpu).saved(&file))
    }
}

fn survey<'a>(method: &dyn Method, examples: &'a Noise) -> Survey<'a> {
    Survey::of(method, examples, 60, || {}).unwrap()
}

fn outcomes(method: &dyn Method, examples: &Noise) -> Vec<Outcome> {
    Scoring::new(method, Device::Cpu).evaluate(&survey(method, examples), |_| {}).unwrap()
}

/// Of one procedure by itself.
fn predict(method: &dyn Method, steps: &[Step]) -> Prediction {
    predict_under_shuffles(method, steps, 1)
}

fn predict_under_shuffles(method: &dyn Method, steps: &[Step], shuffles: usize) -> Prediction {
    let batch = method.collator().batch(vec![steps.to_vec()], Device::Cpu);
    Scoring::new(method, Device::Cpu).under_shuffles(n(shuffles), 24).predict_batch(&batch).remove(0)
}

fn loss_of(method: &dyn Method, batch: &[Example], pass: &Pass) -> Tensor {
    method.loss(&method.collator().lesson(batch.to_vec(), Device::Cpu), pass)
}

/// The saved model orders what it was taught perfectly, and unseen noise no better than chance.
fn assert_overfits(settings: MethodSettings) {
    let (taught, unseen) = (Noise::new(&settings, 6, 1), Noise::new(&settings, 200, 2));
    let lab = Lab::new(settings);
    lab.train(&taught, usize::MAX).unwrap();
    let score = |examples| Scores::of(&outcomes(&*lab.trained(), examples)).all.mean;
    assert_eq!(score(&taught).pmr, Some(1.0), "{:?}", lab.settings);
    let tau = score(&unseen).tau.unwrap();
    assert!(tau.abs() < 0.16, "tau {tau} on noise");
}

#[test]
fn vota_overfits_with_both_modalities_and_with_each_alone() {
    for (text, vision) in [(true, true), (true, false), (false, true)] {
        assert_overfits(vota(inputs(text, vision), 120));
    }
}

#[test]
fn vota_overfits_as_released_on_patches_and_without_fusion() {
    assert_overfits(released(120));
    assert_overfits(vota(inputs(false, true), 120).with_vota(|vota| vota.visual = Visual::Patches));
    assert_overfits(vota(inputs(true, true), 120).with_vota(|vota| vota.fusion = Fusion::None));
}

#[test]
fn the_pairwise_model_overfits_with_next_sentence_input_and_on_lone_pairs() {
    assert_overfits(pairwise(inputs(true, true), PairHead::NextSentence, false, 250));
    let settings = pairwise(inputs(true, true), PairHead::Concat, false, 150);
    assert_overfits(settings.with_pairwise(|pairwise| pairwise.batching = PairBatching::Pairs));
}

#[test]
fn the_pairwise_model_overfits_with_either_head_and_each_modality() {
    for head in [PairHead::Transformer, PairHead::Concat] {
        for (text, vision) in [(true, true), (true, false), (false, true)] {
            assert_overfits(pairwise(inputs(text, vision), head, false, 250));
        }
    }
}

#[test]
fn a_tuned_resnet_learns_and_keeps_its_statistics() {
    let lab = Lab::new(pairwise(inputs(false, true), PairHead::Concat, true, 1));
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
    let settings = released(1).with_vota(|vota| (vota.beam, vota.loss_per_step) = (n(24), false));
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
    for head in [PairHead::Transformer, PairHead::Concat, PairHead::NextSentence] {
        let settings = pairwise(inputs(true, true), head, false, 1);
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
    let settings = vota(inputs(true, false), 1);
    let step = |tokens: usize| Step { tokens: vec![9; tokens], ..Step::default() };
    // The encoder has 256 positions.
    let examples = Noise(
        [vec![step(61), step(3)], vec![step(60); 5], vec![step(9); 200]].map(|steps| (String::new(), steps)).into(),
    );
    let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
    assert_eq!(Survey::of(&*method, &examples, 60, || {}).unwrap().cuts, Cuts { steps: 1, procedures: 2 });
    let outcomes = outcomes(&*method, &examples);
    assert_eq!(outcomes.iter().map(|one| one.prediction.order.positions().len()).collect::<Vec<_>>(), [2, 5, 200]);
}
