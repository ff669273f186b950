//! One run's scores, curves, worst mistakes and graphs.

use anyhow::Result;
use hvo_core::console::scores::rows_of;
use hvo_core::ordering::{Bin, Metrics, Reliability, SubsetScores};
use hvo_core::procedure::{Contents, shortened};
use hvo_data::dataset::IndexEntry;
use hvo_model::train::History;
use hvo_run::graph::{Diagram, Graph};
use hvo_run::infer::{Assessment, MANY_STEPS, Mistake};
use maud::{Markup, html};

use super::{Run, Scored};
use crate::report::catalogue::name_of;
use crate::report::chart::{self, Column, Series};
use crate::report::gallery::Gallery;
use crate::report::{FILES, Route, glossary, panel, table};

/// A longer curve is averaged down to this many points.
const CURVE_POINTS: usize = 200;

pub fn article(run: &Run, gallery: &mut Gallery) -> Result<Markup> {
    let Run { definition, history, scored, .. } = run;
    Ok(html! {
        p {
            "A " code { (definition.model().name()) } " model, trained on the " (definition.reads) " of " code { (definition.dataset.name) } ". "
            @if let Some(best) = history.best().filter(|_| history.epochs.len() > 1) {
                "Epoch " (best.epoch) " of " (history.epochs.len()) " is best on validation."
            }
        }
        @match scored {
            Err(cause) => {
                p.warning { "No scores: " (format!("{cause:#}")) }
                .panels { (curves(history)) }
            },
            Ok(scored) => (with_scores(run, scored, gallery)?),
        }
    })
}

fn with_scores(run: &Run, scored: &Scored, gallery: &mut Gallery) -> Result<Markup> {
    let Scored { dataset, found, .. } = scored;
    Ok(html! {
        @for note in run.definition.note_on(dataset).into_iter().chain(found.notes()) { p.warning { (note) } }
        .panels { (panel(scored.test_set(&run.definition), html! { @for rows in rows_of(&found.scores) { (table(&rows)) } })) }
        .panels { (curves(&run.history)) (panel("Acc by number of steps, %", by_steps(found))) (reliability(found)) }
        @if !found.mistakes.is_empty() {
            h2 { "The worst mistakes" }
            p { "Each step keeps the number of its true place." }
            .panels.wide { @for mistake in &found.mistakes { (side_by_side(scored, mistake, gallery)?) } }
        }
        @if !found.graphs.is_empty() {
            h2 { "Dependencies" }
            p { "A band is a stage, whose steps can be done side by side. A line leads down to a step that depends on it." }
            @for (entry, graph) in &found.graphs { (graphs(scored, *entry, graph)?) }
        }
        (glossary())
    })
}

/// Returns the procedure's name, as a link if the report has its dataset.
fn link_to(scored: &Scored, entry: &IndexEntry) -> Result<Markup> {
    let route =
        scored.listed_as.as_ref().map(|name| Route::procedure(name, &entry.record, entry.collection.as_deref()));
    Ok(html! { a href=[route] dir="auto" { (name_of(&scored.dataset, entry)?) } })
}

/// A curve is drawn only if it has at least two points.
fn curves(history: &History) -> Markup {
    let mean = |span: &[hvo_model::train::StepReport]| {
        [span[span.len() - 1].steps as f64, span.iter().map(|point| point.loss).sum::<f64>() / span.len() as f64]
    };
    let loss = history.curve.chunks(history.curve.len().div_ceil(CURVE_POINTS).max(1)).map(mean).collect();
    let validation = |score: fn(Metrics<Option<f64>>) -> Option<f64>| {
        history
            .epochs
            .iter()
            .filter_map(|epoch| Some([epoch.epoch as f64, score(epoch.validation.all.mean)?]))
            .collect()
    };
    let tau = [("tau", validation(|all| all.tau))];
    let shares: [Series; 2] =
        [("Acc", validation(|all| Some(100.0 * all.acc?))), ("PMR", validation(|all| Some(100.0 * all.pmr?)))];
    html! {
        @if history.curve.len() > 1 { (panel("Training loss", chart::lines("updates", &[("loss", loss)]))) }
        @if tau[0].1.len() > 1 {
            (panel("Validation tau", chart::lines("epochs", &tau)))
            (panel("Validation, %", chart::lines("epochs", &shares)))
        }
    }
}

fn by_steps(found: &Assessment) -> Markup {
    let column = |(&steps, SubsetScores { n, mean, intervals, .. }): (&usize, &SubsetScores)| {
        let label = format!("{steps}{}", if steps == MANY_STEPS { "+" } else { "" });
        let value = 100.0 * mean.acc.unwrap_or(0.0);
        let interval = intervals.acc.map(|ends| ends.map(|end| 100.0 * end));
        Column { detail: format!("{value:.1} (n = {n})"), label, value, interval }
    };
    chart::columns("steps", &found.by_steps.iter().map(column).collect::<Vec<_>>())
}

/// Draws a reliability diagram. For a calibrated model the two lines coincide.
fn reliability(found: &Assessment) -> Markup {
    let Some(Reliability { error, bins, .. }) = &found.scores.calibration else { return html! {} };
    let line = |value: fn(&Bin) -> f64| {
        bins.iter().map(|bin| [bin.said, value(bin)].map(|share| (1e3 * share).round() / 10.0)).collect()
    };
    let series = [("how often it is right", line(|bin| bin.right)), ("what it claims", line(|bin| bin.said))];
    let content = html! {
        (chart::lines("claimed probability, %", &series))
        p { (format!("On average, the run's claim is {:.1} points off how often it is right.", 100.0 * error)) }
    };
    panel("Order of neighbouring steps, %", content)
}

fn side_by_side(scored: &Scored, mistake: &Mistake, gallery: &mut Gallery) -> Result<Markup> {
    let dataset = &scored.dataset;
    let entry = &dataset.entries[mistake.entry];
    let mut steps = Vec::new();
    for step in dataset.read(entry, Contents { image: true, ..Contents::NOTHING })? {
        let image = (!step.images.image.is_empty()).then(|| gallery.still(&step.images.image)).transpose()?;
        steps.push((image, shortened(step.headline_or_text(), 120)));
    }
    let step = |at: usize, is_misplaced: bool| {
        let (image, text) = &steps[at];
        html! {
            div.misplaced[is_misplaced] {
                b { (at + 1) } @if let Some(image) = image { img src={ (FILES) "/" (image.still) } alt="" loading="lazy"; } span dir="auto" { (text) }
            }
        }
    };
    let orders = html! {
        .mistake {
            small { "Predicted" } small { "True" }
            @for (position, &at) in mistake.predicted.iter().enumerate() { (step(at, at != position)) (step(position, false)) }
        }
    };
    Ok(panel(html! { (link_to(scored, entry)?) (format!(" (tau {:.2})", mistake.tau)) }, orders))
}

/// The predicted graph beside the labelled one.
fn graphs(scored: &Scored, entry: usize, graph: &Graph) -> Result<Markup> {
    let dataset = &scored.dataset;
    let entry = &dataset.entries[entry];
    let steps: Vec<String> =
        dataset.read(entry, Contents::NOTHING)?.iter().map(|step| step.headline_or_text().into()).collect();
    let name = link_to(scored, entry)?;
    Ok(html! {
        .panels.wide {
            (panel(html! { (name) ": predicted" }, Diagram::of_graph(&steps, graph).svg()))
            @if let Some(before) = entry.truth().before { (panel(html! { (name) ": labelled" }, Diagram::of_label(&steps, &before).svg())) }
        }
    })
}
