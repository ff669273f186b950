//! Fits the weights, when `make fit-alignment` runs it. Those of the spans maximize the likelihood of the labels in the
//! training split of the narrated YouCook2 videos. Those of a step's presence also use the validation splits.

use std::ops::Range;

use hvo_core::procedure::{Procedure, Split, Step};
use hvo_core::random::Rng;
use itertools::Itertools;

use super::features::{CrfWeights, Fitted, SpanFeatures};
use super::lattice::CellSpan;
use super::narration::Narration;
use super::presence::{Evidence, PresenceWeights};

const EPOCHS: usize = 16;
/// Adam's learning rate decays linearly from this to 0.
const LEARNING_RATE: f32 = 0.06;
const WEIGHT_DECAY: f32 = 0.003;
/// This share of videos gets a step from another video, as an example of an absent step.
const PLANTED: f64 = 0.6;
/// The threshold of presence is set to lose this share of the true steps. That leaves a margin below 5% on new videos.
const LOST: f64 = 0.04;
/// This many times, each video gets one step from another video.
const PLANTINGS: usize = 6;
/// A step in a list that is wholly another video's has this weight, since the mean confidence also guards against it.
const IN_A_FOREIGN_LIST: f32 = 0.35;

impl CrfWeights {
    fn each(&mut self) -> impl Iterator<Item = &mut f32> {
        self.span.iter_mut().chain(&mut self.gap).chain(&mut self.absence)
    }
}

fn add<const N: usize>(sums: &mut [f32; N], times: f64, features: [f32; N]) {
    sums.iter_mut().zip(features).for_each(|(sum, feature)| *sum += times as f32 * feature);
}

/// The gradient of the negative log-likelihood is the expected features minus those of the labelled layout.
fn gradient(video: &Procedure, weights: &CrfWeights) -> CrfWeights {
    let steps = video.steps.len();
    let narration = Narration::new(&video.recording.speech, video.recording.duration.unwrap(), steps);
    let features = SpanFeatures::new(&narration, &video.steps.iter().map(|step| step.text.clone()).collect_vec());
    let probabilities = features.odds(weights, 1.0).into_probabilities();
    let mut sums = CrfWeights::default();
    for (cells, &expected) in probabilities.gaps.iter().enumerate() {
        add(&mut sums.gap, expected, features.of_gap(cells));
    }
    let mut last_end = None;
    for (step, Step { start, end, .. }) in video.steps.iter().enumerate() {
        for (span, probability) in probabilities.spans_of(step).filter(|&(_, probability)| probability > 1e-6) {
            add(&mut sums.span, probability, features.of_span(step, span));
        }
        add(&mut sums.absence, probabilities.absences[step] - f64::from(start.is_none()), features.of_absence(step));
        let Some((start, end)) = start.zip(*end) else { continue };
        // The label is moved to the nearest span that a layout allows.
        let edge_at = |seconds: f64| (seconds / narration.cell).round() as usize;
        let latest_end = narration.cells - (steps - 1 - step);
        let start = edge_at(start).clamp(last_end.unwrap_or(0), latest_end - 1);
        let end = edge_at(end).clamp(start + 1, latest_end.min(start + features.longest_span()));
        add(&mut sums.span, -1.0, features.of_span(step, CellSpan { start, end }));
        if let Some(earlier) = last_end.replace(end) {
            add(&mut sums.gap, -1.0, features.of_gap(start - earlier));
        }
    }
    sums
}

fn fit(videos: &[Procedure]) -> CrfWeights {
    let mut rng = Rng::new(0);
    let mut weights = CrfWeights::default();
    let mut moments = vec![[0f32; 2]; weights.each().count()];
    let mut order = (0..videos.len()).collect_vec();
    let updates = EPOCHS * videos.len();
    for update in 0..updates {
        if update % videos.len() == 0 {
            rng.shuffle(&mut order);
        }
        let mut video = videos[order[update % videos.len()]].clone();
        if rng.unit() < PLANTED {
            let others = &videos[rng.below(videos.len())].steps;
            let foreign = Step { start: None, end: None, ..others[rng.below(others.len())].clone() };
            video.steps.insert(rng.below(video.steps.len() + 1), foreign);
        }
        let mut slopes = gradient(&video, &weights);
        let rate = LEARNING_RATE * (1.0 - update as f32 / updates as f32);
        for ((weight, slope), [mean, square]) in weights.each().zip(slopes.each()).zip(&mut moments) {
            let slope = *slope + WEIGHT_DECAY * *weight;
            *mean += 0.1 * (slope - *mean);
            *square += 0.01 * (slope * slope - *square);
            *weight -= rate * *mean / ((*square / (1.0 - 0.99f32.powi(update as i32 + 1))).sqrt() + 1e-6);
        }
    }
    weights.each().for_each(|weight| *weight = (*weight * 100.0).round() / 100.0);
    weights
}

struct Example {
    evidence: Evidence,
    is_present: bool,
    weight: f32,
}

/// Each video gives its own steps, single steps of other videos among its own, and all the steps of another video.
fn examples(videos: &[Procedure], crf: &CrfWeights) -> Vec<Example> {
    let mut rng = Rng::new(0);
    let texts = |video: &Procedure| video.steps.iter().map(|step| step.text.clone()).collect_vec();
    let mut examples = Vec::new();
    for (at, video) in videos.iter().enumerate() {
        let mut add = |steps: &[String], judged: Range<usize>, is_present: bool, weight: f32| {
            let narration = Narration::new(&video.recording.speech, video.recording.duration.unwrap(), steps.len());
            let features = SpanFeatures::new(&narration, steps);
            let found = features.odds(crf, 1.0).into_probabilities();
            let evidence = |step| Evidence::of(&features, step, found.absences[step], &found.spans_of(step).collect());
            examples.extend(judged.map(|step| Example { evidence: evidence(step), is_present, weight }));
        };
        let foreign = |rng: &mut Rng| texts(&videos[(at + 1 + rng.below(videos.len() - 1)) % videos.len()]);
        add(&texts(video), 0..video.steps.len(), true, 1.0);
        for _ in 0..PLANTINGS {
            let [mut steps, others] = [texts(video), foreign(&mut rng)];
            let place = rng.below(steps.len() + 1);
            steps.insert(place, others[rng.below(others.len())].clone());
            add(&steps, place..place + 1, false, 1.0);
        }
        let others = foreign(&mut rng);
        add(&others, 0..others.len(), false, IN_A_FOREIGN_LIST);
    }
    examples
}

/// Fits a logistic regression by Newton steps on one weight at a time, and then moves its bias to the threshold.
fn fit_presence(examples: &[Example]) -> PresenceWeights {
    let mut weights = PresenceWeights::default();
    for at in (0..weights.len()).cycle().take(5_000) {
        let [mut slope, mut curvature] = [0.0; 2];
        for Example { evidence, is_present, weight } in examples {
            let probability = 1.0 / (1.0 + (-evidence.score(&weights)).exp());
            slope += weight * (probability - f32::from(*is_present)) * evidence.0[at];
            curvature += weight * probability * (1.0 - probability) * evidence.0[at].powi(2);
        }
        weights[at] -= slope / curvature;
    }
    let present = examples.iter().filter(|example| example.is_present);
    let scores = present.map(|example| example.evidence.score(&weights)).sorted_by(f32::total_cmp).collect_vec();
    weights[0] -= scores[(LOST * scores.len() as f64) as usize];
    weights.map(|weight| (weight * 100.0).round() / 100.0)
}

fn videos_of(set: &str, split: Split) -> Vec<Procedure> {
    let file = format!("{}/data/narrated/{set}.jsonl", std::env::var("HVO_SHARED").unwrap());
    let data = std::fs::read_to_string(file).unwrap();
    let videos = data.lines().map(|line| serde_json::from_str::<Procedure>(line).unwrap());
    videos.filter(|video| video.split == Some(split)).collect()
}

#[test]
#[ignore = "needs the shared data, and rewrites weights.json"]
fn fit_alignment() {
    let train = videos_of("youcook2", Split::Train);
    let crf = fit(&train);
    let validation = ["youcook2", "tutorialvqa"].map(|set| videos_of(set, Split::Validation)).concat();
    let presence = fit_presence(&examples(&[train, validation].concat(), &crf));
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/align/placing/weights.json");
    std::fs::write(file, serde_json::to_string(&Fitted { crf, presence }).unwrap() + "\n").unwrap();
}
