//! A folder with miniature encoders in which a method trains, and noise for it to train on.

use hvo_core::continuity::ClipEnds;
use hvo_core::question::RawStep;

use tempfile::TempDir;

use super::*;
use crate::encoders::miniature;

pub struct Noise(pub Vec<(String, Vec<Step>)>);

impl Noise {
    pub fn new(settings: &MethodSettings, procedures: usize, seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let vocabulary = if settings.inputs().text_input() == Some(TextInput::Words) { 5_000 } else { 70 };
        let mut step = |_| {
            let (features, pixels) = match settings.visual_input() {
                None | Some(VisualInput::Jpegs) => (0, 0),
                Some(VisualInput::Frames(_)) => (16 * (1 + rng.below(3)), 0),
                Some(VisualInput::Ends) => (16 * (1 + rng.below(2)), 0),
                Some(VisualInput::Image(Readout::Patches)) => (16 * 7 * 7, 0),
                Some(VisualInput::Image(Readout::Embedding)) => (16, 0),
                Some(VisualInput::Image(_) | VisualInput::Regions(_)) => (16 * 2 * 2, 0),
                Some(VisualInput::Pixels(framing)) => (0, 3 * (framing.side * framing.side) as usize),
            };
            let tokens: Vec<u32> = (0..2 + rng.below(4)).map(|_| 4 + rng.below(vocabulary) as u32).collect();
            let reads_ends = settings.visual_input() == Some(VisualInput::Ends);
            Step {
                ends: reads_ends.then(|| ClipEnds::new(&[0; 4 * 48].map(|_| rng.below(32) as u8))),
                raw: RawStep { text: tokens.iter().map(u32::to_string).collect(), ..RawStep::default() },
                tokens,
                features: (0..features).map(|_| rng.normal() as f32).collect(),
                pixels: (0..pixels).map(|_| rng.below(256) as u8).collect(),
                ..Step::default()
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
    fn title_tokens(&self, procedure: usize) -> Result<usize> {
        Ok(self.0[procedure].1[0].title.len())
    }

    fn load(&self, procedure: usize) -> Result<Vec<Step>> {
        Ok(self.0[procedure].1.clone())
    }
}

/// Stops training after this many updates.
pub struct StopAfter(pub usize);

impl Observer for StopAfter {
    fn started(&mut self, _: usize, _: usize, _: &History) -> Result<()> {
        Ok(())
    }
    fn ran_out_of_memory(&mut self) {}
    fn updated(&mut self, _: Option<&StepReport>) -> Result<()> {
        self.0 = self.0.saturating_sub(1);
        Ok(())
    }
    fn validated(&mut self, _: &EpochReport) -> Result<()> {
        Ok(())
    }
    fn wants_to_stop(&self) -> bool {
        self.0 == 0
    }
}

pub struct Lab {
    pub folder: TempDir,
    pub settings: MethodSettings,
    pub validation: Noise,
    pub seed: u64,
}

impl Lab {
    /// The text encoder has the same dropout as the rest.
    pub fn new(settings: MethodSettings) -> Self {
        let dropout = settings.table().get("dropout").and_then(toml::Value::as_float).unwrap_or(0.0);
        // Tests run side by side, and would fight over libtorch's threads.
        tch::set_num_threads(1);
        let folder = tempfile::tempdir().unwrap();
        let write_text = match settings.entry.name {
            "re-bart" => miniature::write_bart,
            "language-model" => |folder: &_, _| miniature::write_llama(folder),
            _ => miniature::write_bert,
        };
        write_text(&folder.path().join("text"), dropout).unwrap();
        miniature::write_resnet(&folder.path().join("vision")).unwrap();
        Self { folder, settings, validation: Noise(Vec::new()), seed: 1 }
    }

    pub fn build(&self, scope: &crate::weights::Scope) -> Box<dyn Method> {
        let [text, vision] = ["text", "vision"].map(|name| self.folder.path().join(name));
        let has_text = self.settings.inputs().text;
        let has_vision = self.settings.visual_input().is_some();
        let encoders = Encoders {
            text: has_text.then_some(&*text),
            vision: has_vision.then_some(&*vision),
            ..Encoders::default()
        };
        self.settings.build(scope, encoders, PairScope::All).unwrap()
    }

    pub fn with_training<T>(&self, train: &Noise, work: impl FnOnce(Training) -> T) -> T {
        let weights = Weights::new(Device::Cpu);
        let method = &*self.build(&weights.fresh(self.seed));
        work(Training {
            name: "method",
            method,
            weights: &weights,
            group: &ProcessGroup::single(),
            settings: self.settings.train(),
            seed: self.seed,
            train: &length_index(method, train),
            validation: &length_index(method, &self.validation),
            checkpoint: &self.folder.path().join("checkpoint.safetensors"),
            checkpoint_interval: Duration::MAX,
            best: &self.folder.path().join("best.safetensors"),
        })
    }

    pub fn train(&self, train: &Noise, updates: usize) -> Result<TrainOutcome> {
        self.with_training(train, |training| training.run(&mut StopAfter(updates)))
    }

    /// Stops and continues after every so many updates.
    pub fn train_to_the_end(&self, train: &Noise, updates: usize) -> History {
        loop {
            if let TrainOutcome::Finished(history) = self.train(train, updates).unwrap() {
                return history;
            }
        }
    }

    pub fn trained(&self) -> Box<dyn Method> {
        let file = TensorFile::read(&self.folder.path().join("best.safetensors")).unwrap();
        self.build(&Weights::new(Device::Cpu).saved(&file))
    }
}

fn length_index<'a>(method: &dyn Method, examples: &'a Noise) -> LengthIndex<'a> {
    LengthIndex::of(method, examples, 60, || {}).unwrap()
}

pub fn outcomes(method: &dyn Method, examples: &Noise) -> Vec<Outcome> {
    Scoring::new(method, Compute::CPU).evaluate(&length_index(method, examples), |_| {}).unwrap()
}

/// Predicts one procedure in a batch of its own.
pub fn predict(method: &dyn Method, steps: &[Step]) -> Prediction {
    let batch = method.collator().batch(vec![steps.to_vec()], Device::Cpu);
    Scoring::new(method, Compute::CPU).predict_batch(&batch).unwrap().remove(0)
}

pub fn loss_of(method: &dyn Method, batch: &[Example], pass: &Pass) -> Tensor {
    method.loss(&method.collator().train_batch(batch.to_vec(), Device::Cpu), pass)
}
