//! Starting, continuing and finishing a run.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hvo_model::device::{Device, DeviceChoice};
use hvo_model::methods::{Encoders, VisualInput};
use hvo_model::settings::MethodSettings;
use hvo_model::train::{Ending, EpochReport, Training, best_epoch};
use hvo_model::weights::Weights;

use super::cost;
use super::examples::{Preparer, SplitExamples};
use super::folder::{Definition, Log, RunFolder, TrainedOn};
use super::hub::{self, Modality};
use super::reporter::{Reporter, StopSignals};
use crate::console::{count, note};
use crate::dataset::{Contents, Dataset};
use crate::digest::Digest;
use crate::files::{Lock, create_folder, remove_folder};
use crate::pipeline::{leaves, merge};
use crate::procedure::Split;
use crate::workspace::Workspace;

pub struct Request<'a> {
    pub folder: &'a Path,
    /// For a new run. One that has started keeps its own.
    pub method: MethodSettings,
    pub seed: u64,
    /// The settings that the user chose this time, as opposed to the defaults.
    pub chosen: &'a toml::Table,
    /// `None` is the run's own dataset, or for a new run `default_dataset`.
    pub dataset: Option<&'a Path>,
    pub default_dataset: &'a str,
    pub device: DeviceChoice,
}

pub struct Trained {
    pub fingerprint: Digest,
    pub best: EpochReport,
}

pub fn train(workspace: &Workspace, request: &Request) -> Result<Trained> {
    let run = RunFolder::at(request.folder);
    let earlier = run.is_started().then(|| run.definition()).transpose()?;
    let wanted = match (request.dataset, &earlier) {
        (Some(wanted), _) => wanted.to_owned(),
        (None, Some(earlier)) => run.own_dataset(earlier)?,
        (None, None) => request.default_dataset.into(),
    };
    let dataset = Dataset::open(&Dataset::locate(workspace, &wanted)?)?;
    let definition = match earlier {
        Some(earlier) => ensure_unchanged(&earlier, request, &dataset).map(|()| earlier)?,
        None => define(request, &dataset)?,
    };
    let fingerprint = definition.dataset.fingerprint;
    if run.weights().exists() {
        note!("{} is already trained. To train another, name it with --run.", run.path.display());
        remove_folder(&run.checkpoints())?;
        return Ok(Trained { fingerprint, best: run.log()?.best.context("the run's run.json is missing")? });
    }

    let device = request.device.open()?;
    if device == Device::Cpu {
        cost::warn_if_large(&definition, &dataset.manifest.stats.splits[&Split::Train]);
    }
    let (inputs, reads) = (definition.method.inputs(), definition.reads);
    let text = reads.text.then(|| hub::fetch(&inputs.text_encoder, Modality::Text)).transpose()?;
    let vision =
        (reads.picture || reads.frames).then(|| hub::fetch(&inputs.vision_encoder, Modality::Vision)).transpose()?;
    let pretrained = Encoders { text: text.as_deref(), vision: vision.as_deref() };
    let session = Session { workspace, run: &run, definition: &definition, dataset: &dataset, device };
    session.train(pretrained).map(|best| Trained { fingerprint, best })
}

/// A model uses the modalities that its dataset has, unless a setting turns one off.
fn define(request: &Request, dataset: &Dataset) -> Result<Definition> {
    let (manifest, inputs) = (&dataset.manifest, request.method.inputs());
    let (name, has) = (&manifest.name, manifest.recipe.contents);
    ensure!(
        manifest.stats.splits.get(&Split::Train).is_some_and(|train| train.procedures > 0),
        "the dataset {name} has nothing to train on. `hvo stats` says why; `hvo build --require image` or `--require text` asks for less"
    );
    let frames = inputs.vision && has.frames && matches!(request.method.visual_input(), VisualInput::Frames(_));
    let reads = Contents { text: inputs.text && has.text, picture: inputs.vision && has.picture && !frames, frames };
    ensure!(
        reads.text || reads.picture || reads.frames,
        "the dataset {name} has only {has}, which the settings turn off"
    );
    let dataset =
        TrainedOn { name: name.clone(), fingerprint: manifest.stats.fingerprint, recipe: manifest.recipe.clone() };
    Ok(Definition { seed: request.seed, method: request.method.clone(), reads, dataset })
}

/// Settings that are not mentioned stay the run's own. Any that is mentioned must agree with the run.
fn ensure_unchanged(earlier: &Definition, request: &Request, dataset: &Dataset) -> Result<()> {
    let remedy = format!("Name a new run with --run, or remove {}", request.folder.display());
    let is_same_model = std::mem::discriminant(&earlier.method) == std::mem::discriminant(&request.method);
    ensure!(is_same_model, "that run is of another model. {remedy}");
    let (before, now) = (earlier.dataset.fingerprint, dataset.manifest.stats.fingerprint);
    ensure!(
        before == now,
        "that run was trained on the dataset {}, and this one is {}. {remedy}",
        before.short(),
        now.short()
    );

    let mut own = toml::Table::try_from(&earlier.method)?;
    own.insert("seed".into(), toml::Value::try_from(earlier.seed)?);
    let mut asked = own.clone();
    merge(&mut asked, request.chosen.clone().into_iter().filter(|(key, _)| own.contains_key(key)).collect());
    let own: HashMap<_, _> = leaves(&own).into_iter().collect();
    let number = |value: &toml::Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    let difference = |(key, value): (String, toml::Value)| match own.get(&key) {
        Some(old) if *old == value || (old.is_float() && number(old) == number(&value)) => None,
        Some(old) => Some(format!("{key} is {old}, not {value}")),
        None => Some(format!("{key} is unset, not {value}")),
    };
    let differences: Vec<String> = leaves(&asked).into_iter().filter_map(difference).collect();
    ensure!(differences.is_empty(), "that run keeps its own settings, in which {}. {remedy}", differences.join("; "));
    Ok(())
}

struct Session<'a> {
    workspace: &'a Workspace,
    run: &'a RunFolder,
    definition: &'a Definition,
    dataset: &'a Dataset,
    device: Device,
}

impl Session<'_> {
    fn train(&self, pretrained: Encoders) -> Result<EpochReport> {
        let Self { workspace, run, definition, dataset, device } = *self;
        // Everything that a wrong setting can break comes before the run's folder is made.
        let weights = Weights::new(device);
        let method = definition.method.build(
            &weights.fresh(definition.seed),
            pretrained,
            definition.dataset.recipe.dataset.pairs,
        )?;
        let encoders = if run.is_started() { run.encoders(definition.reads) } else { pretrained };
        let preparer = Preparer::new(definition, encoders, device, &workspace.cache)?;
        let train = SplitExamples::new(dataset, Split::Train, &preparer, method.max_steps())?;
        let validation = SplitExamples::new(dataset, Split::Validation, &preparer, method.max_steps())?;

        let was_started = run.is_started();
        let _lock = Lock::take(&run.path.join(".lock"), &format!("the run {}", run.path.display()))?;
        ensure!(
            run.is_started() == was_started && !run.weights().exists(),
            "another hvo has just written this run; try again"
        );
        if !was_started {
            self.start(pretrained, &train)?;
        }
        note!(
            "Training on {} of {} ({}), from its {}: {:.1} million weights on {}.",
            count(train.entries.len(), "procedure"),
            dataset.manifest.name,
            definition.dataset.fingerprint.short(),
            definition.reads,
            weights.learned_count() as f64 / 1e6,
            if let Device::Cuda(number) = device { format!("cuda:{number}") } else { "the CPU".into() },
        );
        train.warn_of_an_unknown_language()?;
        if validation.entries.is_empty() {
            note!("warning: the dataset has no validation split, so the last epoch's weights are kept.");
        }

        let signals = StopSignals::catch()?;
        train.fill_feature_cache("encoding training pictures", || signals.is_raised())?;
        validation.fill_feature_cache("encoding validation pictures", || signals.is_raised())?;
        ensure!(!signals.is_raised(), "stopped; run the same command to continue");

        create_folder(&run.checkpoints())?;
        let (checkpoint, best) =
            (run.checkpoints().join("state.safetensors"), run.checkpoints().join("best.safetensors"));
        let training = Training {
            method: &*method,
            weights: &weights,
            settings: definition.method.train(),
            seed: definition.seed,
            train: &train,
            validation: &validation,
            checkpoint: &checkpoint,
            best: &best,
        };
        let mut reporter = Reporter::new(run.metrics(), signals);
        let history = match training.run(&mut reporter)? {
            Ending::Finished(history) => history,
            Ending::Stopped { steps } => {
                bail!("stopped after step {steps}, which is saved; run the same command to continue")
            }
        };
        let kept = best_epoch(&history).context("no epoch was finished")?.clone();
        run.write_log(&Log { best: Some(kept.clone()), ..run.log()? })?;
        std::fs::rename(best, run.weights()).context("cannot move the best weights into the model's folder")?;
        remove_folder(&run.checkpoints()).map(|()| kept)
    }

    /// The definition is written last, since it marks a run as started.
    fn start(&self, pretrained: Encoders, train: &SplitExamples) -> Result<()> {
        let is_frozen = !matches!(self.definition.method.visual_input(), VisualInput::Pixels(_));
        self.run.copy_encoders(pretrained, is_frozen)?;
        let is_in_workspace = self.dataset.folder == self.workspace.datasets.join(&self.dataset.manifest.name);
        let dataset_path = (!is_in_workspace).then(|| std::path::absolute(&self.dataset.folder)).transpose()?;
        let groups: BTreeSet<String> =
            train.entries.iter().map(|entry| Digest::of(&entry.record.group).short()).collect();
        let dataset_path = dataset_path.map(|path| path.to_string_lossy().into_owned());
        self.run.write_log(&Log { dataset_path, trained_groups: groups.into_iter().collect(), best: None })?;
        self.run.write_definition(self.definition)
    }
}
