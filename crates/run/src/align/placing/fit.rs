//! Fits the weights to the training split of the narrated YouCook2 videos, for the greatest likelihood of their labelled
//! spans. `make fit-alignment` runs it.

use hvo_core::procedure::{Procedure, Split, Step};
use hvo_core::random::Rng;
use itertools::Itertools;

use super::features::{CrfWeights, SpanFeatures};
use super::lattice::CellSpan;
use super::narration::Narration;

const EPOCHS: usize = 16;
/// Adam's learning rate decays linearly from this to 0.
const LEARNING_RATE: f32 = 0.06;
const WEIGHT_DECAY: f32 = 0.003;
/// This share of videos gets a step from another video, as an example of an absent step.
const PLANTED: f64 = 0.6;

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

#[test]
#[ignore = "needs the shared data, and rewrites weights.json"]
fn fit_alignment() {
    let data = std::fs::read_to_string(std::env::var("HVO_SHARED").unwrap() + "/data/narrated/youcook2.jsonl").unwrap();
    let videos = data.lines().map(|line| serde_json::from_str::<Procedure>(line).unwrap());
    let weights = fit(&videos.filter(|video| video.split == Some(Split::Train)).collect_vec());
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/align/placing/weights.json");
    std::fs::write(file, serde_json::to_string(&weights).unwrap() + "\n").unwrap();
}
