//! Turns stored procedures into a model's inputs: tokens, and pixels or features.

use std::path::Path;

use anyhow::{Result, ensure};
use hvo_core::console::{Progress, count, note};
use hvo_core::ordering::{Group, Truth};
use hvo_core::procedure::{Contents, first_words, tidy};
use hvo_core::question::RawStep;
use hvo_core::settings::{ImageTransform, Inputs, MAX_TITLE_TOKENS, TextInput, VisualInput};
use hvo_core::workspace::digest::Digest;
use hvo_data::curate::words;
use hvo_data::dataset::StepContent;
use hvo_media::Jpegs;
use hvo_model::compute::{Compute, Device, ProcessGroup, RankInfo};
use hvo_model::encoders::{RegionFile, Tokenizer};
use hvo_model::input::Step;
use hvo_model::methods::{Encoders, Method, StepForm};
use hvo_model::train::{Examples, LengthIndex};
use itertools::Itertools;

use super::definition::Definition;
use super::feature_keys::FeatureKeys;
use super::procedures::Procedures;
use crate::features::{FeatureCache, ThumbnailCache, preprocess_image};

/// The text of this many procedures is used to test whether the tokenizer knows the language.
const LANGUAGE_SAMPLE: usize = 50;
/// Each rank computes the features of this many procedures between barriers, so that no wait looks like a hang.
const PROCEDURES_IN_A_ROUND: usize = 16;

/// Turns a stored step into a model's input.
pub struct Preprocessor {
    inputs: Inputs,
    reads: Contents,
    form: StepForm,
    tokenizer: Option<Tokenizer>,
    hashes_words: bool,
    vision: Option<Vision>,
    /// This is set if it reads the two ends of each clip, and not all its frames.
    thumbnails: Option<ThumbnailCache>,
}

enum Vision {
    Frozen(Box<FeatureCache>),
    Tuned(ImageTransform),
    Regions(RegionFile),
    AsStored,
}

impl Preprocessor {
    pub fn new(definition: &Definition, encoders: Encoders, device: Device, cache: &Path) -> Result<Self> {
        let vision = match (encoders.vision, definition.method.visual_input()) {
            (Some(_), Some(VisualInput::Pixels(framing))) => Some(Vision::Tuned(framing)),
            (Some(folder), Some(input)) if let Some(readout) = input.readout() => {
                let compute = Compute::for_features(device, definition.method.train().precision);
                Some(Vision::Frozen(FeatureCache::open(folder, readout, compute, cache)?.into()))
            }
            (_, Some(VisualInput::Regions(file))) => Some(Vision::Regions(RegionFile::open(file)?)),
            (_, Some(VisualInput::Jpegs)) => Some(Vision::AsStored),
            _ => None,
        };
        let text_folder = encoders.text.filter(|_| definition.reads.text);
        let reads_ends = definition.reads.has_media() && definition.method.visual_input() == Some(VisualInput::Ends);
        Ok(Self {
            inputs: definition.method.inputs().clone(),
            reads: definition.reads,
            form: definition.method.entry.step_form,
            tokenizer: text_folder.map(|folder| Tokenizer::open(folder, encoders.casing)).transpose()?,
            hashes_words: definition.method.inputs().text_input() == Some(TextInput::Words),
            vision,
            thumbnails: reads_ends.then(|| ThumbnailCache::new(cache)),
        })
    }

    fn tokens_of(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        if self.hashes_words {
            return Ok(words(text).into_iter().take(limit).map(|hash| (hash >> 32 ^ hash) as u32).collect());
        }
        self.tokenizer.as_ref().map_or(Ok(Vec::new()), |tokenizer| tokenizer.encode(text, limit))
    }

    /// Truncates after `limit` tokens, or after `limit` words if there is no tokenizer.
    fn cut(&self, text: &str, limit: usize) -> Result<String> {
        match &self.tokenizer {
            Some(tokenizer) => tokenizer.cut(text, limit).map(String::from),
            None => Ok(first_words(text, limit)),
        }
    }

    /// Prepares a step without its media, with at most `limit` tokens.
    fn words_of(&self, title: &str, content: &StepContent, limit: usize) -> Result<Step> {
        let text = content.text_for(self.inputs.step_text);
        let mut step = Step::default();
        match self.form {
            StepForm::Joined if !title.is_empty() => {
                step.tokens = self.tokens_of(&format!("{title}: {text}"), limit)?
            }
            _ => step.tokens = self.tokens_of(&text, limit)?,
        }
        match self.form {
            StepForm::Apart => step.title = self.tokens_of(title, MAX_TITLE_TOKENS)?,
            StepForm::Raw if self.reads.text => {
                step.raw = RawStep { title: title.to_owned(), text: self.cut(&text, limit)?, jpegs: Vec::new() }
            }
            _ => {}
        }
        Ok(step)
    }

    fn words_of_all(&self, title: &str, contents: &[StepContent]) -> Result<Vec<Step>> {
        contents.iter().map(|content| self.words_of(title, content, self.inputs.max_tokens.get())).collect()
    }

    fn prepare(&self, title: &str, contents: Vec<StepContent>) -> Result<Vec<Step>> {
        let mut steps = self.words_of_all(title, &contents)?;
        let media = contents.into_iter().map(|content| content.images.into_jpegs());
        let (mut with_media, media): (Vec<&mut Step>, Vec<Jpegs>) =
            steps.iter_mut().zip(media).filter(|(_, jpegs)| !jpegs.is_empty()).unzip();
        for (step, jpegs) in with_media.iter_mut().zip(&media) {
            step.ends = self.thumbnails.as_ref().map(|thumbnails| thumbnails.ends_of(jpegs)).transpose()?;
        }
        match &self.vision {
            Some(Vision::Tuned(framing)) => {
                for (step, jpegs) in with_media.into_iter().zip(media) {
                    step.pixels = preprocess_image(&jpegs[0], *framing)?;
                }
            }
            Some(Vision::Regions(file)) => {
                for (step, jpegs) in with_media.into_iter().zip(media) {
                    step.features = file.of(&Digest::of(&jpegs[0]).key())?;
                }
            }
            Some(Vision::AsStored) => {
                for (step, jpegs) in with_media.into_iter().zip(media) {
                    step.raw.jpegs = jpegs;
                }
            }
            // Frozen features are added by `Preprocessed`, which need not read the JPEGs for them.
            Some(Vision::Frozen(_)) | None => {}
        }
        Ok(steps)
    }
}

pub struct Preprocessed<'a> {
    pub procedures: &'a dyn Procedures,
    preprocessor: &'a Preprocessor,
    keys: FeatureKeys,
}

impl<'a> Preprocessed<'a> {
    pub fn new(procedures: &'a dyn Procedures, preprocessor: &'a Preprocessor) -> Self {
        Self { procedures, preprocessor, keys: FeatureKeys::new(procedures.count()) }
    }

    /// Reads the frames of each step that the frozen encoder takes.
    fn read_jpegs(&self, procedure: usize) -> Result<Vec<Jpegs>> {
        let steps = self.procedures.read(procedure, self.preprocessor.reads)?;
        let all = steps.into_iter().map(|step| step.images.into_jpegs());
        Ok(all
            .map(|jpegs| if self.preprocessor.thumbnails.is_some() { VisualInput::Ends.encoded(jpegs) } else { jpegs })
            .collect())
    }

    /// Loads the steps at the two true positions of `pair`, or else all steps.
    fn load_steps(&self, procedure: usize, pair: Option<[usize; 2]>) -> Result<Vec<Step>> {
        let title = self.title(procedure)?;
        let read = |wanted| {
            let steps = self.procedures.read(procedure, wanted)?;
            anyhow::Ok(pair.map(|pair| pair.map(|position| steps[position].clone()).into()).unwrap_or(steps))
        };
        let Preprocessor { vision, reads, thumbnails, .. } = self.preprocessor;
        let needs_jpegs = thumbnails.is_some() || !matches!(vision, Some(Vision::Frozen(_)));
        let mut steps =
            self.preprocessor.prepare(&title, read(if needs_jpegs { *reads } else { Contents::NOTHING })?)?;
        let Some(Vision::Frozen(features)) = vision else { return Ok(steps) };
        let positions = pair.map_or_else(|| (0..steps.len()).collect(), Vec::from);
        let found = self.keys.features(features, procedure, &positions, || self.read_jpegs(procedure))?;
        for (step, features) in steps.iter_mut().zip(found) {
            step.features = features;
        }
        Ok(steps)
    }

    /// The title is empty unless the method reads it. As a prefix of each step, it takes at most half the tokens.
    fn title(&self, procedure: usize) -> Result<String> {
        let Preprocessor { inputs, form, .. } = self.preprocessor;
        if !inputs.reads_title() {
            return Ok(String::new());
        }
        let room = if *form == StepForm::Joined { inputs.max_tokens.get() / 2 } else { MAX_TITLE_TOKENS };
        self.preprocessor.cut(&tidy(&self.procedures.title(procedure)?), room.min(MAX_TITLE_TOKENS))
    }

    pub fn length_index_quietly(&self, method: &dyn Method) -> Result<LengthIndex<'_>> {
        let progress = Progress::new("measuring", self.count());
        LengthIndex::of(method, self, self.preprocessor.inputs.max_tokens.get(), || progress.advance(1))
    }

    /// Measures the procedures, and says how much of their text is cut.
    pub fn length_index(&self, method: &dyn Method) -> Result<LengthIndex<'_>> {
        let index = self.length_index_quietly(method)?;
        let limit = self.preprocessor.inputs.max_tokens;
        if index.cuts.steps > 0 {
            note!("Reading only the first {limit} tokens (inputs.max_tokens) of {}.", count(index.cuts.steps, "step"));
        }
        if index.cuts.procedures > 0 {
            let procedures = count(index.cuts.procedures, "procedure");
            note!("Shortening the steps of {procedures}, to fit the text encoder's positions. No step is left out.");
        }
        Ok(index)
    }

    pub fn ensure_known_language(&self) -> Result<()> {
        let Some(tokenizer) = &self.preprocessor.tokenizer else { return Ok(()) };
        let mut texts = Vec::new();
        for procedure in 0..self.count().min(LANGUAGE_SAMPLE) {
            let steps = self.procedures.read(procedure, Contents::NOTHING)?;
            texts.extend(steps.iter().map(|step| step.text_for(self.preprocessor.inputs.step_text)));
        }
        let remedy = match self.preprocessor.form {
            StepForm::Raw => "Name a multilingual --model",
            _ => "Train with a multilingual inputs.text_encoder, such as google-bert/bert-base-multilingual-cased",
        };
        ensure!(
            tokenizer.knows_the_language_of(&texts.join(" "))?,
            "the tokenizer of {} does not know the language of these steps. {remedy}, or pass --set any_language=true",
            self.preprocessor.inputs.text_encoder.as_deref().unwrap_or_default()
        );
        Ok(())
    }

    /// Computes the features that the cache lacks, so that their cost, or a missing entry in a file of regions, shows
    /// before training starts.
    pub fn fill_feature_cache(
        &self,
        label: &str,
        group: &ProcessGroup,
        should_stop: impl Fn() -> bool + Sync,
    ) -> Result<()> {
        let Some(vision @ (Vision::Frozen(_) | Vision::Regions(_))) = &self.preprocessor.vision else { return Ok(()) };
        let progress = Progress::new(label, self.count());
        let rank_info = group.rank_info();
        let round = if rank_info == RankInfo::SINGLE {
            self.count().max(1)
        } else {
            rank_info.world_size * PROCEDURES_IN_A_ROUND
        };
        for first in (0..self.count()).step_by(round) {
            let end = self.count().min(first + round);
            let own = rank_info.shard(first..end).take_while(|_| !should_stop());
            let mut own = own.inspect(|procedure| progress.advance(rank_info.world_size.min(end - procedure)));
            if let Vision::Frozen(features) = vision {
                let frames_of = |procedure| anyhow::Ok(self.keys.record(procedure, self.read_jpegs(procedure)?));
                features.fill(own.map(frames_of).flatten_ok().filter_map_ok(|frames| frames))?;
            } else {
                own.try_for_each(|procedure| self.load(procedure).map(drop))?;
            }
            if group.any(should_stop())? {
                break;
            }
        }
        Ok(())
    }
}

impl Examples for Preprocessed<'_> {
    fn count(&self) -> usize {
        self.procedures.count()
    }

    fn id(&self, procedure: usize) -> String {
        self.procedures.id(procedure)
    }

    fn group(&self, procedure: usize) -> Group {
        Group::named(&self.procedures.group(procedure))
    }

    fn truth(&self, procedure: usize) -> Option<Truth> {
        self.procedures.truth(procedure)
    }

    fn token_counts(&self, procedure: usize) -> Result<Vec<usize>> {
        let title = self.title(procedure)?;
        let limit = self.preprocessor.inputs.max_tokens.get() + 1;
        let count = |step| Ok(self.preprocessor.words_of(&title, step, limit)?.tokens.len());
        self.procedures.read(procedure, Contents::NOTHING)?.iter().map(count).collect()
    }

    fn title_tokens(&self, procedure: usize) -> Result<usize> {
        if self.preprocessor.form != StepForm::Apart {
            return Ok(0);
        }
        Ok(self.preprocessor.tokens_of(&self.title(procedure)?, MAX_TITLE_TOKENS)?.len())
    }

    fn load(&self, procedure: usize) -> Result<Vec<Step>> {
        self.load_steps(procedure, None)
    }

    fn load_pair(&self, procedure: usize, positions: [usize; 2]) -> Result<Vec<Step>> {
        self.load_steps(procedure, Some(positions))
    }
}
