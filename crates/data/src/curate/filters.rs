//! The filters that a pipeline lists under `[dataset.NAME.filters]`. Each gives a reason.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::procedure::{MAX_SECONDS, MAX_STEPS, Procedure, Step, full_text, letters_of};
use hvo_media::Appearance;
use isolang::Language;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{KeptStep, Reason, Rejection, Requirement, word_count};

/// These last steps say only that the procedure is over. They are in the form of [`letters_of`].
const CLOSING_STEPS: [&str; 22] = [
    "finished",
    "finish",
    "done",
    "alldone",
    "youredone",
    "youaredone",
    "youarefinished",
    "yourefinished",
    "complete",
    "completed",
    "theend",
    "enjoy",
    "voila",
    "voilà",
    "fertig",
    "terminé",
    "listo",
    "pronto",
    "готово",
    "完成",
    "完成です",
    "出来上がりです",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filters {
    /// This names a file of marks, or is empty. It is not serialized, because datasets hold no local paths.
    #[serde(skip_serializing)]
    pub leave_out: PathBuf,
    pub require_text: bool,
    pub min_steps: usize,
    pub max_steps: usize,
    /// An empty list keeps every category.
    pub categories: Vec<String>,
    /// These are ISO 639 codes. An empty list keeps every language.
    pub languages: Vec<String>,
    /// Rejects a procedure whose `before` constrains hardly any steps.
    pub reject_unordered: bool,
    /// The words of a step's headline and text count together.
    pub min_words: usize,
    pub max_words: usize,
    pub min_clip_seconds: f64,
    pub max_clip_seconds: f64,
    pub reject_empty_clips: bool,
    pub reject_blank_clips: bool,
    pub reject_frozen_clips: bool,
    pub reject_repeated_clips: bool,
    pub reject_blank_pictures: bool,
    pub reject_indistinguishable_steps: bool,
    /// The build applies this one itself, since it needs the frames.
    pub reject_solved_by_edges: bool,
    pub drop_closing_steps: bool,
    /// Where media are required, drops the steps that alignment has not found and that have no image.
    pub drop_unfound_steps: bool,
    /// Keeps only this many of the first usable steps.
    pub first_steps: usize,
    pub drop_headlines: bool,
    pub strip_step_numbers: bool,
}

impl Default for Filters {
    fn default() -> Self {
        Self {
            leave_out: PathBuf::new(),
            require_text: true,
            min_steps: 2,
            max_steps: MAX_STEPS,
            categories: Vec::new(),
            languages: Vec::new(),
            reject_unordered: false,
            min_words: 0,
            max_words: 100_000,
            min_clip_seconds: 0.0,
            max_clip_seconds: MAX_SECONDS,
            reject_empty_clips: true,
            reject_blank_clips: false,
            reject_frozen_clips: false,
            reject_repeated_clips: true,
            reject_blank_pictures: false,
            reject_indistinguishable_steps: true,
            reject_solved_by_edges: false,
            drop_closing_steps: true,
            drop_unfound_steps: true,
            first_steps: MAX_STEPS,
            drop_headlines: false,
            strip_step_numbers: true,
        }
    }
}

impl Filters {
    /// Lets through every step that can be read.
    pub fn none() -> Self {
        Self {
            reject_empty_clips: false,
            reject_repeated_clips: false,
            reject_indistinguishable_steps: false,
            drop_closing_steps: false,
            drop_unfound_steps: false,
            ..Self::default()
        }
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(self.min_steps >= 2, "filters.min_steps must be at least 2, since one step has no order");
        ensure!(self.min_steps <= self.max_steps, "filters.min_steps is above max_steps");
        ensure!(self.min_steps <= self.first_steps, "filters.min_steps is above first_steps");
        ensure!(self.min_words <= self.max_words, "filters.min_words is above max_words");
        let seconds = [0.0, self.min_clip_seconds, self.max_clip_seconds, MAX_SECONDS];
        ensure!(
            seconds.is_sorted(),
            "filters.min_clip_seconds and max_clip_seconds must be in order, from 0 to {MAX_SECONDS}"
        );
        let unknown = self.languages.iter().find(|code| language_named(code).is_none());
        ensure!(
            unknown.is_none(),
            "filters.languages takes ISO 639 codes such as \"en\", not {:?}",
            unknown.unwrap_or(&String::new())
        );
        Ok(())
    }

    pub(super) fn check_subject(&self, procedure: &Procedure) -> Result<(), Rejection> {
        let is_in_category =
            self.categories.is_empty() || self.categories.iter().any(|name| procedure.is_in_category(name));
        Reason::Category.unless(is_in_category, || format!("its categories are {:?}", procedure.categories))?;
        let has_no_order =
            || procedure.partial_order(procedure.steps.len()).is_some_and(|before| before.is_unordered());
        Reason::Unordered
            .unless(!(self.reject_unordered && has_no_order()), || "it has no order to speak of".into())?;
        if self.languages.is_empty() {
            return Ok(());
        }
        let language = language_of(procedure);
        let is_wanted = self.languages.iter().any(|code| language_named(code) == language);
        Reason::Language.unless(is_wanted, || {
            format!(
                "its language is {}",
                language.map_or("unknown", |found| found.to_639_1().unwrap_or(found.to_639_3()))
            )
        })
    }

    /// Returns each step's headline and text, as a model will read them.
    pub(super) fn texts_of<'a>(&self, procedure: &'a Procedure) -> Vec<[Cow<'a, str>; 2]> {
        let as_written = || procedure.steps.iter().map(|step| [&step.headline, &step.text].map(Cow::from)).collect();
        let mut texts = if self.strip_step_numbers { super::without_order_hints(procedure) } else { as_written() };
        if self.drop_headlines {
            texts.iter_mut().for_each(|[headline, _]| *headline = Cow::default());
        }
        texts
    }

    /// Checks the filters that depend on a step's position. `kept` counts the usable steps before it.
    pub(super) fn check_place(
        &self,
        procedure: &Procedure,
        position: usize,
        kept: usize,
        require: Requirement,
    ) -> Result<(), Rejection> {
        Reason::LaterStep.unless(kept < self.first_steps, || format!("it comes after the first {kept}"))?;
        let step = &procedure.steps[position];
        let lacks_its_medium = match require {
            Requirement::Video => step.video.is_none(),
            Requirement::Image => step.media().next().is_none(),
            Requirement::Text => false,
        };
        let is_unfound = self.drop_unfound_steps && procedure.timed_by.is_some() && lacks_its_medium;
        Reason::NotInVideo.unless(!is_unfound, || "the alignment has not found it".into())?;
        let is_last = position + 1 == procedure.steps.len();
        let is_closing = self.drop_closing_steps && is_last && is_closing_step(step);
        Reason::ClosingStep.unless(!is_closing, || "it says only that the procedure is over".into())
    }

    /// The filters on clips apply where clips are required.
    pub(super) fn check_step(
        &self,
        step: &KeptStep,
        earlier: &[KeptStep],
        require: Requirement,
    ) -> Result<(), Rejection> {
        if (self.min_words, self.max_words) != (0, Self::default().max_words) {
            let words = word_count(&step.headline) + word_count(&step.text);
            Reason::TextLength
                .unless((self.min_words..=self.max_words).contains(&words), || format!("it has {words} words"))?;
        }
        let sampled_image = step.image.and_then(|image| image.info.sampled);
        let is_blank = sampled_image.is_some_and(|sampled| sampled.appearance.is_blank);
        Reason::BlankPicture
            .unless(!(self.reject_blank_pictures && is_blank), || "its image is one flat colour".into())?;
        let Some(clip) = step.clip.filter(|_| require == Requirement::Video) else { return Ok(()) };
        let is_the_same = |other: &&KeptStep| {
            other.clip.is_some_and(|other| {
                clip.info.digest.is_some() && (other.info.digest, other.part) == (clip.info.digest, clip.part)
            })
        };
        if self.reject_repeated_clips
            && let Some(first) = earlier.iter().find(is_the_same)
        {
            return Err(Reason::RepeatedClip.because(format!("it has the clip of step {}", first.position + 1)));
        }
        let Some(sampled) = clip.info.sampled else { return Ok(()) };
        let has_length = (self.min_clip_seconds..=self.max_clip_seconds).contains(&sampled.seconds);
        Reason::ClipLength.unless(has_length, || format!("its clip lasts {:.2} s", sampled.seconds))?;
        let Appearance { is_blank, is_frozen, .. } = sampled.appearance;
        let is_empty = self.reject_empty_clips && sampled.appearance.is_black_or_white();
        Reason::BlankClip.unless(!is_empty, || "its clip is black or white throughout".into())?;
        Reason::BlankClip.unless(!(self.reject_blank_clips && is_blank), || "its clip is one flat colour".into())?;
        Reason::FrozenClip.unless(!(self.reject_frozen_clips && is_frozen), || "nothing moves in its clip".into())
    }

    /// Text can order steps that look the same, so only those without any are compared.
    pub(super) fn check_distinguishable(&self, steps: &[KeptStep]) -> Result<(), Rejection> {
        let compared = steps.iter().filter(|step| self.reject_indistinguishable_steps && !step.has_text());
        let looks = compared.filter_map(|step| {
            let sampled = [step.clip, step.image].into_iter().find_map(|medium| medium?.info.sampled)?;
            Some((step.position + 1, &sampled.appearance))
        });
        match looks.tuple_combinations().find(|((_, one), (_, other))| one.looks_the_same_as(other)) {
            Some(((one, _), (other, _))) => {
                Err(Reason::IndistinguishableSteps.because(format!("steps {one} and {other} look the same")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_step_count(&self, steps: usize) -> Result<(), Rejection> {
        let detail = || format!("it has {}", hvo_core::console::count(steps, "usable step"));
        Reason::TooFewSteps.unless(steps >= self.min_steps, detail)?;
        Reason::TooManySteps.unless(steps <= self.max_steps, detail)
    }
}

fn is_closing_step(step: &Step) -> bool {
    let text = full_text(&step.headline, &step.text);
    CLOSING_STEPS.contains(&&*letters_of(super::without_step_number(&text)))
}

fn language_named(tag: &str) -> Option<Language> {
    match tag.split(['-', '_']).next()?.to_lowercase().as_str() {
        // The detector names Mandarin and Iranian Persian, where tags name their families.
        "cmn" => Some(Language::Zho),
        "pes" => Some(Language::Fas),
        code => Language::from_639_1(code).or_else(|| Language::from_639_3(code)),
    }
}

/// Returns the language that the source states, or else detects it from the text.
fn language_of(procedure: &Procedure) -> Option<Language> {
    language_named(&procedure.language).or_else(|| {
        let texts: Vec<String> = procedure.steps.iter().map(|step| full_text(&step.headline, &step.text)).collect();
        language_named(whatlang::detect_lang(&texts.join(" "))?.code())
    })
}
