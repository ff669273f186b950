//! The t-SNE of steps' video and text features before fusion (VOTA's Figure 6).

use hvo_model::random::Rng;
use maud::Markup;

use crate::report::chart;

const PERPLEXITY: usize = 30;

/// `None` for too few steps to have neighbours.
pub fn plot(features: &[[Vec<f32>; 2]]) -> Option<Markup> {
    let points: Vec<&[f32]> = features.iter().flatten().map(Vec::as_slice).collect();
    let perplexity = (points.len().saturating_sub(1) / 3).min(PERPLEXITY);
    if perplexity < 2 {
        return None;
    }
    let mut rng = Rng::new(0);
    let start: Vec<f32> = (0..2 * points.len()).map(|_| 1e-4 * rng.normal() as f32).collect();
    let squared_distance = |a: &&[f32], b: &&[f32]| a.iter().zip(*b).map(|(a, b)| (a - b).powi(2)).sum();
    let mut tsne: bhtsne::tSNE<f32, _> = bhtsne::tSNE::new(&points);
    tsne.perplexity(perplexity as f32).learning_rate(50.0).epochs(600).initial_embedding(start).exact(squared_distance);
    let places = tsne.embedding();
    let side = |side: usize| places.chunks(2).skip(side).step_by(2).map(|at| [at[0].into(), at[1].into()]).collect();
    places.iter().all(|value| value.is_finite()).then(|| chart::scatter(&[("video", side(0)), ("text", side(1))]))
}
