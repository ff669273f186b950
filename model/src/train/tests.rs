//! Both methods through the real loop, on miniature encoders and steps of random tokens and features.

use std::num::NonZeroUsize;

use tempfile::TempDir;

use super::*;
use crate::encoders::miniature;
use crate::methods::{Encoders, VisualInput};
use crate::settings::*;

fn n(value: usize) -> NonZeroUsize {
    NonZeroUsize::new(value).unwrap()
}

pub fn train_settings(epochs: usize) -> TrainSettings {
    TrainSettings {
        epochs: n(epochs),
        max_steps: None,
        batch: n(3),
        encoder_rate: 3e-3,
        fusion_rate: 3e-3,
        ordering_rate: 3e-3,
        schedule: Schedule::Linear,
        warmup: 0.0,
        weight_decay: 0.0,
        clip: 1.0,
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
        lambda: 0.8,
        sigma: 0.1,
        momentum: 0.9,
        queue: n(20),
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
        grid: n(2),
        max_pairs: n(8),
        search: PairSearch::Exact,
        beam: n(8),
        train: TrainSettings { batch: n(16), ..train_settings(epochs) },
    })
}

struct Noise(Vec<(String, Vec<Step>)>);

impl Noise {
    fn new(settings: &MethodSettings, procedures: usize, seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let mut step = |_| {
            let (features, pixels) = match settings.visual_input() {
                VisualInput::Frames(_) => (16 * (1 + rng.below(3)), 0),
                VisualInput::Picture(_) => (16 * 2 * 2, 0),
                VisualInput::Pixels(framing) => (0, (framing.side * framing.side) as usize),
            };
            Step {
                tokens: (0..2 + rng.below(4)).map(|_| 4 + rng.below(70) as u32).collect(),
                features: (0..features).map(|_| rng.normal() as f32).collect(),
                pixels: [(); 3].map(|()| rng.below(256) as u8).repeat(pixels),
            }
        };
        Self((0..procedures).map(|id| (format!("{seed}-{id}"), (0..2 + id % 4).map(&mut step).collect())).collect())
    }
}

impl Examples for Noise {
    fn count(&self) -> usize {
        self.0.len()
    }
    fn id(&self, procedure: usize) -> &str {
        &self.0[procedure].0
    }
    fn step_count(&self, procedure: usize) -> usize {
        self.0[procedure].1.len()
    }
    fn alternatives(&self, _: usize) -> Vec<Order> {
        Vec::new()
    }
    fn load(&self, procedure: usize) -> Result<Vec<Step>> {
        Ok(self.0[procedure].1.clone())
    }
}

/// Stops training after this many updates.
struct StopAfter(usize);

impl Observer for StopAfter {
    fn started(&mut self, _: usize, _: usize) {}
    fn updated(&mut self, _: f64) {
        self.0 -= 1;
    }
    fn validated(&mut self, _: &[EpochReport]) -> Result<()> {
        Ok(())
    }
    fn wants_to_stop(&self) -> bool {
        self.0 == 0
    }
}

struct Lab {
    folder: TempDir,
    settings: MethodSettings,
}

impl Lab {
    fn new(settings: MethodSettings) -> Self {
        // Tests run side by side, and would fight over libtorch's threads.
        tch::set_num_threads(1);
        let folder = tempfile::tempdir().unwrap();
        miniature::write_bert(&folder.path().join("text")).unwrap();
        miniature::write_resnet(&folder.path().join("vision")).unwrap();
        Self { folder, settings }
    }

    fn build(&self, scope: &crate::weights::Scope) -> Box<dyn Method> {
        let [text, vision] = ["text", "vision"].map(|name| self.folder.path().join(name));
        let inputs = self.settings.inputs();
        let encoders = Encoders { text: inputs.text.then_some(&*text), vision: inputs.vision.then_some(&*vision) };
        self.settings.build(scope, encoders, PairScope::All).unwrap()
    }

    fn train(&self, train: &Noise, updates: usize) -> Result<Ending> {
        let weights = Weights::new(Device::Cpu);
        let training = Training {
            method: &*self.build(&weights.fresh(1)),
            weights: &weights,
            settings: self.settings.train(),
            seed: 1,
            train,
            validation: &Noise(Vec::new()),
            checkpoint: &self.folder.path().join("checkpoint.safetensors"),
            best: &self.folder.path().join("best.safetensors"),
        };
        training.run(&mut StopAfter(updates))
    }

    fn trained(&self) -> Box<dyn Method> {
        let file = TensorFile::read(&self.folder.path().join("best.safetensors")).unwrap();
        self.build(&Weights::new(Device::Cpu).saved(&file))
    }
}

/// The saved model orders what it was taught perfectly, and unseen noise no better than chance.
fn assert_overfits(settings: MethodSettings) {
    let (taught, unseen) = (Noise::new(&settings, 6, 1), Noise::new(&settings, 200, 2));
    let lab = Lab::new(settings);
    lab.train(&taught, usize::MAX).unwrap();
    let score = |examples| Scores::of(&evaluate(&*lab.trained(), examples, || {}).unwrap()).all.mean;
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
    assert_eq!(evaluate(&*lab.trained(), &Noise::new(&lab.settings, 2, 2), || {}).unwrap().len(), 2);
}

#[test]
fn a_run_stopped_after_every_update_ends_with_the_same_bytes() {
    for settings in [vota(inputs(true, true), 3), pairwise(inputs(true, true), PairHead::Transformer, false, 3)] {
        let examples = Noise::new(&settings, 8, 1);
        let [unbroken, broken] = [usize::MAX, 1].map(|updates| {
            let lab = Lab::new(settings.clone());
            let history = loop {
                if let Ending::Finished(history) = lab.train(&examples, updates).unwrap() {
                    break history;
                }
            };
            (history, std::fs::read(lab.folder.path().join("best.safetensors")).unwrap())
        });
        assert_eq!(unbroken.0.len(), 3);
        assert_eq!(unbroken.0, broken.0);
        assert!(unbroken.1 == broken.1, "the weights differ");
    }
}

#[test]
fn a_procedures_loss_does_not_depend_on_its_batch() {
    for settings in [vota(inputs(true, true), 1), pairwise(inputs(true, true), PairHead::Transformer, false, 1)] {
        let batch = batches::load(&Noise::new(&settings, 4, 1), &[0, 1, 2], 1, 0).unwrap();
        let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
        let summed_loss = |batch: &[Example]| {
            let terms: usize = batch.iter().map(|example| method.batch_share(example.steps.len())).sum();
            method.loss(batch, &Pass::eval()).double_value(&[]) * terms as f64
        };
        let apart: f64 = batch.chunks(1).map(summed_loss).sum();
        assert!((summed_loss(&batch) - apart).abs() < 1e-4);
    }
}

#[test]
fn the_pointers_beam_finds_the_order_of_least_loss() {
    let MethodSettings::Vota(narrow) = vota(inputs(true, true), 1) else { unreachable!() };
    let settings = MethodSettings::Vota(VotaSettings { beam: n(24), ..narrow });
    let steps = Noise::new(&settings, 3, 1).load(2).unwrap();
    let method = Lab::new(settings).build(&Weights::new(Device::Cpu).fresh(1));
    let loss = |truth: &Order| {
        method.loss(&[Example { steps: steps.clone(), truth: truth.clone() }], &Pass::eval()).double_value(&[])
    };
    let orders: Vec<Order> =
        (0..256).filter_map(|code| Order::new((0..4).map(|at| code >> (2 * at) & 3).collect())).collect();
    let total_probability: f64 = orders.iter().map(|order| (-loss(order)).exp()).sum();
    assert!((total_probability - 1.0).abs() < 1e-4);
    assert_eq!(&predict(&*method, &steps).order, orders.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap());
}

#[test]
fn a_nan_stops_training_with_the_remedy() {
    let lab = Lab::new(vota(inputs(false, true), 1));
    let mut examples = Noise::new(&lab.settings, 2, 1);
    examples.0[0].1[0].features[0] = f32::NAN;
    assert!(lab.train(&examples, usize::MAX).unwrap_err().to_string().contains("lower learning rates"));
}
