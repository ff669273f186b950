//! How well steps can be ordered without understanding them: by one shallow cue at a time.

use anyhow::Result;
use hvo_core::console::Progress;
use hvo_core::console::scores::subset_rows;
use hvo_core::ordering::{Order, Outcome, Shuffle, SubsetScores};
use hvo_core::procedure::{Contents, Split, full_text, letters_of};
use hvo_data::curate::word_count;
use hvo_data::dataset::{Dataset, IndexEntry, StepContent};
use hvo_media::images;
use maud::{Markup, html};

use super::{glossary, panel, table};

/// The most procedures that cues are fitted to, and scored on. A dataset is sorted by hash, so its first procedures are
/// a random sample.
const MAX_FITTED: usize = 1_000;
const MAX_SCORED: usize = 2_000;

const ORDER_WORDS: [&str; 20] = [
    "first", "firstly", "begin", "start", "before", "second", "third", "next", "then", "now", "after", "once", "again",
    "last", "lastly", "finally", "finish", "finished", "done", "enjoy",
];

#[derive(Clone, Copy, PartialEq)]
enum Cue {
    None,
    Length,
    Words,
    Brightness,
}

impl Cue {
    fn name(self) -> &'static str {
        ["No cue: as shuffled", "Length of the text", "Words such as “first” and “finally”", "Brightness of the image"]
            [self as usize]
    }

    fn features(self, step: &StepContent) -> Result<Vec<f64>> {
        let text = || full_text(&step.headline, &step.text);
        Ok(match self {
            Self::None => Vec::new(),
            Self::Length => vec![(word_count(&text()) as f64).ln_1p()],
            Self::Words => {
                let words: Vec<String> = text().split_whitespace().map(letters_of).collect();
                ORDER_WORDS.map(|cue| f64::from(words.iter().any(|word| word == cue))).into()
            }
            Self::Brightness => {
                let grey = image::imageops::grayscale(&images::from_jpeg(&step.images.image)?);
                vec![grey.iter().map(|&level| f64::from(level)).sum::<f64>() / grey.len() as f64]
            }
        })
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

/// Steps with equal scores keep their shuffled order.
fn outcome(entry: &IndexEntry, steps: &[Vec<f64>], slopes: &[f64]) -> Option<Outcome> {
    let shuffle = Shuffle::for_scoring(&entry.record.id, steps.len());
    let positions: Vec<f64> =
        shuffle.apply(steps.iter().map(|step| step.iter().zip(slopes).map(|(x, slope)| x * slope).sum()).collect());
    let mut order = Vec::from_iter(0..steps.len());
    order.sort_by(|&a, &b| (positions[a] + 0.0).total_cmp(&(positions[b] + 0.0)));
    Some(entry.outcome(Order::new(order)?.into()))
}

fn audit(dataset: &Dataset, split: Split) -> Result<Vec<(&'static str, SubsetScores)>> {
    let first = |split, most| {
        let own = dataset.entries.iter().filter(|entry| entry.record.split == Some(split) && entry.samples.len() > 1);
        own.take(most).collect::<Vec<_>>()
    };
    let train = first(Split::Train, MAX_FITTED);
    let scored = first(split, MAX_SCORED);
    let has = dataset.manifest.stats.contents;
    let cues = [(Cue::None, true), (Cue::Length, has.text), (Cue::Words, has.text), (Cue::Brightness, has.image)];
    let score = |cue: Cue| {
        let progress = Progress::new(&format!("auditing {}", dataset.manifest.name), train.len() + scored.len());
        let features = |entry: &&IndexEntry| {
            progress.advance(1);
            let steps = dataset.read(entry, Contents { image: cue == Cue::Brightness, ..Contents::NOTHING })?;
            steps.iter().map(|step| cue.features(step)).collect()
        };
        let [fitted, unseen] =
            [&train, &scored].map(|entries| entries.iter().map(features).collect::<Result<Features>>());
        let slopes = fit(&fitted?);
        let outcomes: Vec<_> =
            scored.iter().zip(unseen?).filter_map(|(entry, steps)| outcome(entry, &steps, &slopes)).collect();
        Ok((cue.name(), SubsetScores::of(outcomes.iter())))
    };
    cues.into_iter().filter(|(_, applies)| *applies).map(|(cue, _)| score(cue)).collect()
}

pub fn section(datasets: &[Dataset], split: Split) -> Result<Markup> {
    Ok(html! {
        p {
            "How well one shallow cue orders the " (split) " split, after a fit to the training split. A model's score \
             shows understanding only as far as it is above these. The words are English."
        }
        @for dataset in datasets.iter().filter(|dataset| !dataset.entries.is_empty()) {
            @let scores = audit(dataset, split)?;
            .panels { (panel(&dataset.manifest.name, table(&subset_rows(scores.iter().map(|(name, own)| (*name, own)))))) }
        }
        (glossary())
    })
}
