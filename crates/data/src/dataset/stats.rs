//! The figures of both papers' Table 1, and the rejections. These types are the JSON of `hvo stats`.

use std::collections::{BTreeMap, HashSet};

use hvo_core::procedure::{Contents, Split, TimedBy, full_text};
use hvo_core::settings::DatasetKind;
use hvo_core::workspace::digest::Digest;
use serde::{Deserialize, Serialize};

use super::{BuildSettings, OutputProcedure};
use crate::curate::{Reason, word_count};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub kind: DatasetKind,
    pub fingerprint: Digest,
    /// What every step has.
    pub contents: Contents,
    /// What only some steps have.
    #[serde(default, skip_serializing_if = "Contents::is_nothing")]
    pub partial: Contents,
    /// All three splits are present, even if they are empty.
    pub splits: BTreeMap<Split, SplitStats>,
    pub rejected: BTreeMap<Reason, usize>,
    /// This counts only the steps of kept procedures.
    #[serde(default)]
    pub dropped_steps: BTreeMap<Reason, usize>,
    /// The number of training procedures that duplicate a validation or test one, and that `split.keep_leaks` kept.
    #[serde(default)]
    pub kept_leaks: usize,
}

impl Stats {
    /// Returns the number of procedures considered, then each reason with how many it rejects and how many remain.
    pub fn funnel(&self) -> (usize, impl Iterator<Item = (Reason, usize, usize)>) {
        let considered = self.kept() + self.rejected.values().sum::<usize>();
        let stage = |left: &mut usize, (&reason, &rejected): (&Reason, &usize)| {
            *left -= rejected;
            Some((reason, rejected, *left))
        };
        (considered, self.rejected.iter().scan(considered, stage))
    }

    pub fn describe_contents(&self) -> String {
        match (self.contents, self.partial) {
            (every, Contents::NOTHING) => format!("{every} for every step"),
            (Contents::NOTHING, some) => format!("{some} for some steps"),
            (every, some) => format!("{every} for every step, and {some} for some"),
        }
    }

    pub fn kept(&self) -> usize {
        self.splits.values().map(|split| split.procedures).sum()
    }
}

/// Means are rounded to three decimals, so that they are equal across machines. Figures that do not apply are omitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SplitStats {
    pub groups: usize,
    pub procedures: usize,
    pub steps: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_steps: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_clip_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_words: Option<f64>,
    /// This counts headlines, as the pairwise paper counts its events, or the text of a step that has no headline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_texts: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_pictures: Option<usize>,
    /// The number of procedures whose step times are model-labelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_by_model: Option<usize>,
    /// The number of procedures whose steps are equal parts or shots of a video.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_by_rule: Option<usize>,
}

/// Accumulates one split's statistics. The sets hold 64-bit hashes, to stay small at millions of steps.
#[derive(Default)]
pub(super) struct StatsAccumulator {
    groups: HashSet<u64>,
    texts: HashSet<u64>,
    images: HashSet<u64>,
    procedures: usize,
    steps: usize,
    timed_by_model: usize,
    cut_by_rule: usize,
    pairs: usize,
    words: usize,
    seconds: f64,
}

impl StatsAccumulator {
    pub fn add(&mut self, sample: &OutputProcedure, recipe: &BuildSettings) {
        self.groups.insert(Digest::of(&sample.record.group).prefix());
        self.procedures += 1;
        self.timed_by_model += usize::from(sample.record.timed_by == Some(TimedBy::Model));
        self.cut_by_rule += usize::from(sample.record.timed_by == Some(TimedBy::Rule));
        self.steps += sample.steps.len();
        self.pairs += recipe.dataset.pairs.count(sample.steps.len());
        for step in &sample.steps {
            self.words += word_count(&full_text(&step.headline, &step.text));
            self.seconds += step.seconds;
            self.texts.insert(Digest::of(step.headline_or_text()).prefix());
            self.images.insert(Digest::of(&step.images.image).prefix());
        }
    }

    pub fn finish(self, recipe: &BuildSettings) -> SplitStats {
        let mean = |sum: f64, count: usize| (count > 0).then(|| (sum / count as f64 * 1e3).round() / 1e3);
        let Contents { text, image, frames } = recipe.contents;
        SplitStats {
            groups: self.groups.len(),
            procedures: self.procedures,
            steps: self.steps,
            pairs: (recipe.dataset.kind == DatasetKind::Pairs).then_some(self.pairs),
            mean_steps: mean(self.steps as f64, self.procedures),
            mean_clip_seconds: mean(self.seconds, self.steps).filter(|_| frames),
            mean_words: mean(self.words as f64, self.steps).filter(|_| text),
            unique_texts: text.then_some(self.texts.len()),
            timed_by_model: Some(self.timed_by_model).filter(|&procedures| procedures > 0),
            cut_by_rule: Some(self.cut_by_rule).filter(|&procedures| procedures > 0),
            unique_pictures: image.then_some(self.images.len()),
        }
    }
}

impl Stats {
    /// Returns the rows of the matching paper's Table 1. Each has a label and a cell for each split.
    pub fn table(&self) -> Vec<[String; 4]> {
        type Cell = fn(&SplitStats) -> Option<String>;
        fn whole(count: usize) -> String {
            indicatif::HumanCount(count as u64).to_string()
        }
        fn tenths(mean: f64) -> String {
            format!("{mean:.1}")
        }
        let steps = if self.contents.frames { "Video clips" } else { "Steps" };
        let mut rows: Vec<(&str, Cell)> = match self.kind {
            DatasetKind::Sequences => vec![
                (steps, |split| Some(whole(split.steps))),
                ("Tasks", |split| Some(whole(split.procedures))),
                ("Average steps", |split| split.mean_steps.map(tenths)),
                ("Average video length (s)", |split| split.mean_clip_seconds.map(tenths)),
                ("Average text length (words)", |split| split.mean_words.map(tenths)),
            ],
            DatasetKind::Pairs => vec![
                ("Articles", |split| Some(whole(split.groups))),
                ("Event pairs", |split| split.pairs.map(whole)),
                ("Unique textual events", |split| split.unique_texts.map(whole)),
                ("Unique images", |split| split.unique_pictures.map(whole)),
            ],
        };
        rows.push(("Procedures timed by a model", |split| split.timed_by_model.map(whole)));
        rows.push(("Procedures cut by rule", |split| split.cut_by_rule.map(whole)));
        let row = |(label, cell): (&str, Cell)| {
            let cells = Split::ALL.map(|split| self.splits.get(&split).and_then(cell));
            let has_any = cells.iter().any(Option::is_some);
            let [train, validation, test] = cells.map(|cell| cell.unwrap_or("-".into()));
            has_any.then(|| [label.to_owned(), train, validation, test])
        };
        rows.into_iter().filter_map(row).collect()
    }
}
