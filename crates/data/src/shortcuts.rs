//! How well steps can be ordered without understanding them: by one shallow cue at a time.

use std::collections::BTreeMap;

use anyhow::Result;
use hvo_core::console::{Progress, count};
use hvo_core::continuity::{self, ClipEnds};
use hvo_core::ordering::{Order, Outcome, Prediction, SubsetScores};
use hvo_core::procedure::{Contents, Split, full_text, letters_of};
use hvo_media::grid::mean_colours;
use hvo_media::{images, thumbnails_of_ends};
use itertools::Itertools;
use serde::Serialize;

use crate::curate::word_count;
use crate::dataset::{Dataset, IndexEntry, StepContent};

/// The most procedures that cues are fitted to, and scored on. A dataset is sorted by hash, so its first procedures are
/// a random sample.
const MAX_FITTED: usize = 1_000;
const MAX_SCORED: usize = 2_000;
/// The width of the search, which is that of the method that matches edges.
const BEAM: usize = 16;
/// A lower tau is of no use to a model, even where it is not chance.
const USEFUL_TAU: f64 = 0.2;

const ORDER_WORDS: [&str; 20] = [
    "first", "firstly", "begin", "start", "before", "second", "third", "next", "then", "now", "after", "once", "again",
    "last", "lastly", "finally", "finish", "finished", "done", "enjoy",
];

/// The names are keys in the JSON of `hvo stats`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortcut {
    Chance,
    TextLength,
    OrderWords,
    Brightness,
    ClipLength,
    Edges,
}

impl Shortcut {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chance => "Chance",
            Self::TextLength => "Length of the text",
            Self::OrderWords => "Words such as “first” and “finally”",
            Self::Brightness => "Brightness of the image",
            Self::ClipLength => "Length of the clip",
            Self::Edges => "Matching the clips’ edges",
        }
    }

    fn all_for(has: Contents) -> impl Iterator<Item = Self> {
        let text = [Self::TextLength, Self::OrderWords].into_iter().filter(move |_| has.text);
        let media = [(Self::Brightness, has.image), (Self::ClipLength, has.frames), (Self::Edges, has.has_media())];
        [Self::Chance].into_iter().chain(text).chain(media.into_iter().filter_map(|(one, fits)| fits.then_some(one)))
    }

    /// The values from which a step's position is regressed.
    fn features(self, step: &StepContent) -> Result<Vec<f64>> {
        let text = || full_text(&step.headline, &step.text);
        Ok(match self {
            Self::Chance | Self::Edges => Vec::new(),
            Self::TextLength => vec![(word_count(&text()) as f64).ln_1p()],
            Self::OrderWords => {
                let words: Vec<String> = text().split_whitespace().map(letters_of).collect();
                ORDER_WORDS.map(|cue| f64::from(words.iter().any(|word| word == cue))).into()
            }
            Self::Brightness => {
                let image = images::from_jpeg(&step.images.image)?;
                let colour = mean_colours(&image, 0..image.width() as usize, 0..image.height() as usize, 1);
                vec![colour.into_iter().map(f64::from).sum()]
            }
            Self::ClipLength => vec![(step.seconds * 1e3).round().ln_1p()],
        })
    }

    fn score(self, dataset: &Dataset, train: &[&IndexEntry], scored: &[&IndexEntry]) -> Result<SubsetScores> {
        let train = if matches!(self, Self::Chance | Self::Edges) { &[] } else { train };
        let progress = Progress::new(self.name(), train.len() + scored.len());
        let frames = self == Self::Edges;
        let wanted = Contents { image: frames || self == Self::Brightness, frames, ..Contents::NOTHING };
        let read = |entry: &IndexEntry| dataset.read(entry, wanted).inspect(|_| progress.advance(1));
        let features = |steps: &[StepContent]| steps.iter().map(|step| self.features(step)).try_collect();
        let slopes = fit(&train.iter().map(|entry| features(&read(entry)?)).try_collect()?);
        let outcome = |entry: &&IndexEntry| {
            let steps = entry.scoring_shuffle().apply(read(entry)?);
            let found = if frames { order_by_edges(steps)? } else { order_by_position(&features(&steps)?, &slopes) };
            Ok(entry.outcome(found))
        };
        Ok(SubsetScores::of(scored.iter().map(outcome).collect::<Result<Vec<Outcome>>>()?.iter()))
    }
}

/// `[procedures][steps][features]`, with steps in true order.
type Features = Vec<Vec<Vec<f64>>>;

/// Regresses a step's relative position on each feature separately, within procedures. Returns the slopes.
fn fit(train: &Features) -> Vec<f64> {
    let slope = |feature: usize| {
        // Starting the variance at 1 is a ridge penalty, so that a word seen once cannot decide alone.
        let mut covariance = 0.0;
        let mut variance = 1.0;
        for steps in train {
            let mean = steps.iter().map(|step| step[feature]).sum::<f64>() / steps.len() as f64;
            for (position, step) in steps.iter().enumerate() {
                covariance += (step[feature] - mean) * (position as f64 / (steps.len() - 1).max(1) as f64 - 0.5);
                variance += (step[feature] - mean).powi(2);
            }
        }
        covariance / variance
    };
    (0..train.iter().flatten().next().map_or(0, Vec::len)).map(slope).collect()
}

/// If the regression gives every step one position, the order is a guess, and is scored at exact chance.
fn order_by_position(steps: &[Vec<f64>], slopes: &[f64]) -> Prediction {
    // Adding 0 turns -0 into 0, which would otherwise sort apart.
    let position = |step: &Vec<f64>| step.iter().zip(slopes).map(|(x, slope)| x * slope).sum::<f64>() + 0.0;
    let positions = steps.iter().map(position).collect_vec();
    let order = (0..steps.len()).sorted_by(|&a, &b| positions[a].total_cmp(&positions[b])).collect();
    Prediction { is_guess: positions.iter().all_equal(), ..Order::new(order).expect("sorting keeps each step").into() }
}

/// Orders the steps so that each clip starts as the one before it ends. It guesses if a step has no media.
pub(crate) fn order_by_edges(steps: Vec<StepContent>) -> Result<Prediction> {
    let count = steps.len();
    let mut clips = Vec::new();
    for jpegs in steps.into_iter().map(|step| step.images.into_jpegs()) {
        if jpegs.is_empty() {
            return Ok(Prediction { is_guess: true, ..Order::as_shown(count).into() });
        }
        clips.push(ClipEnds::new(&thumbnails_of_ends(ClipEnds::frames_among(jpegs.len()).map(|at| &jpegs[at][..]))?));
    }
    Ok(continuity::order(&clips.iter().collect_vec(), BEAM))
}

#[derive(Clone, Serialize)]
pub struct BestRun {
    pub run: String,
    #[serde(flatten)]
    pub scores: SubsetScores,
}

/// The scores of the shortcuts on one split, beside those of the best run.
pub struct Audit {
    pub shortcuts: BTreeMap<Shortcut, SubsetScores>,
    pub best_run: Option<BestRun>,
    pub conclusion: String,
}

impl Audit {
    pub fn of(dataset: &Dataset, split: Split, best_run: Option<BestRun>) -> Result<Self> {
        let first = |split, most| {
            let is_used = |entry: &&IndexEntry| entry.record.split == Some(split) && entry.samples.len() > 1;
            dataset.entries.iter().filter(is_used).take(most).collect_vec()
        };
        let train = first(Split::Train, MAX_FITTED);
        let scored = first(split, MAX_SCORED);
        let score = |shortcut: Shortcut| anyhow::Ok((shortcut, shortcut.score(dataset, &train, &scored)?));
        let shortcuts = Shortcut::all_for(dataset.manifest.stats.contents).map(score).try_collect()?;
        Ok(Self { conclusion: conclusion(&shortcuts, best_run.as_ref()), shortcuts, best_run })
    }

    /// Each row of its table is a label and scores.
    pub fn rows(&self) -> Vec<(String, &SubsetScores)> {
        let shortcuts = self.shortcuts.iter().map(|(shortcut, scores)| (shortcut.name().to_owned(), scores));
        shortcuts
            .chain(self.best_run.iter().map(|best| (format!("The best run, {}", best.run), &best.scores)))
            .collect()
    }
}

fn conclusion(shortcuts: &BTreeMap<Shortcut, SubsetScores>, best_run: Option<&BestRun>) -> String {
    let lowest_tau = |scores: &SubsetScores| scores.intervals.tau.map_or(-1.0, |[low, _]| low);
    let scored = shortcuts.iter().filter_map(|(shortcut, scores)| Some((scores.mean.tau?, shortcut, scores)));
    let Some((tau, shortcut, scores)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return "This split has no procedure to score.".into();
    };
    if tau < USEFUL_TAU {
        return format!("No shortcut reaches a tau of {USEFUL_TAU}, so none of these explains a good score.");
    }
    let reach = format!("{} alone reaches a tau of {tau:.2}", shortcut.name());
    match best_run {
        _ if lowest_tau(scores) <= 0.0 => {
            format!("{reach}. That may be a shortcut, but with {} it may be chance.", count(scores.n, "procedure"))
        }
        None => format!("{reach}, so a model shows understanding only as far as it scores higher."),
        Some(best) if lowest_tau(&best.scores) > tau => {
            format!("{reach}. The run {} is clearly above that, so it uses more than this shortcut.", best.run)
        }
        Some(_) => format!("{reach}, and no run is clearly above that, so their scores show no understanding."),
    }
}
