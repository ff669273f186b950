//! The t-SNE of steps' video and text features before fusion (VOTA's Figure 6).

use hvo_core::random::Rng;
use maud::{Markup, html};

use super::Run;
use crate::report::{chart, panel};

const PERPLEXITY: usize = 30;

/// Returns `None` if there are too few steps for t-SNE.
fn plot(features: &[[Vec<f32>; 2]]) -> Option<Markup> {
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

pub fn section(runs: &[Run]) -> Markup {
    let plotted = |run: &Run| plot(&run.scored.as_ref().ok()?.found.features);
    let plots: Vec<_> = runs.iter().filter_map(|run| Some((run, plotted(run)?))).collect();
    // The command that trains a run without alignment is shown only if there is no such run yet.
    let unaligned = |run: &Run| {
        let method = &run.definition.method;
        Some(format!("hvo train {} --run unaligned --set {}", method.entry.name, method.without_alignment()?))
    };
    let commands: Option<Vec<String>> = plots.iter().map(|(run, _)| unaligned(run)).collect();
    html! {
        @if !plots.is_empty() {
            h2 { "Video and text before fusion" }
            p {
                "The t-SNE of each step's two features, as in Figure 6 of VOTA's paper. Alignment should mix the two kinds. "
                @if let Some(commands) = commands { "For the other half of the figure, train " code { (commands[0]) } "." }
            }
            .panels.wide {
                @for (run, plot) in plots {
                    @let how = if unaligned(run).is_some() { "with" } else { "without" };
                    (panel(html! { (run.link()) ": " (how) " alignment" }, plot))
                }
            }
        }
    }
}
