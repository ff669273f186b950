//! Each run's curves, scores and worst mistakes.

mod embedding;
mod sweeps;

use std::path::Path;

use anyhow::Result;
use hvo_model::ordering::{Bin, Metrics, Reliability, SubsetScores};
use hvo_model::train::History;
use maud::{Markup, html};

use super::chart::{self, Column};
use super::{FILES, Options, panel, table, thumbnails};
use crate::console::note;
use crate::console::scores::{rows_of, subset_rows};
use crate::dataset::Dataset;
use crate::graph::{Drawing, Graph};
use crate::infer::{Assessment, Assessor, MANY_STEPS, Mistake};
use crate::procedure::{Contents, shortened};
use crate::run::{Definition, RunFolder, read_history};
use crate::workspace::Workspace;
use crate::workspace::digest::Digest;

/// A longer curve is averaged down to this many.
const CURVE_POINTS: usize = 200;

struct Run {
    name: String,
    definition: Definition,
    history: History,
    /// Or why there is none. One run that cannot be scored does not stop the report.
    scored: Result<(Dataset, Assessment)>,
}

pub fn section(workspace: &Workspace, folder: &Path, options: &Options) -> Result<Markup> {
    let read = |(name, run): (String, RunFolder)| {
        let score = || {
            anyhow::ensure!(run.weights().exists(), "it has not finished training");
            let assessor = Assessor::new(workspace, &run, options.split, options.terms)?;
            assessor.assess().map(|assessment| (assessor.dataset, assessment))
        };
        let scored = score().inspect_err(|cause| note!("{name} is shown without scores: {cause:#}"));
        Ok(Run { name, definition: run.definition()?, history: read_history(&run.path), scored })
    };
    let runs: Vec<Run> = RunFolder::all_in(workspace).map(read).collect::<Result<_>>()?;
    let scored = || runs.iter().filter_map(|run| Some((run, run.scored.as_ref().ok()?)));
    let labels: Vec<String> =
        scored().map(|(run, (dataset, _))| format!("{}, on {}", run.label(), dataset.manifest.name)).collect();
    let overview = labels.iter().zip(scored()).map(|(label, (_, (_, found)))| (&**label, &found.scores.all));
    Ok(html! {
        @if runs.is_empty() { p { "There is no run yet. " code { "hvo train" } " starts one." } }
        @if labels.len() > 1 { .panels { (panel(&format!("On the {} split", options.split), table(&subset_rows(overview)))) } }
        (sweeps::section(&scored().map(|(run, _)| (&run.definition, &run.history)).collect::<Vec<_>>()))
        @for run in &runs { (run.article(folder, options)?) }
        (alignment(scored().map(|(run, (_, found))| (run, found))))
    })
}

impl Run {
    fn label(&self) -> String {
        self.definition.marked(&self.name)
    }

    fn article(&self, folder: &Path, options: &Options) -> Result<Markup> {
        let Self { definition, history, scored, .. } = self;
        Ok(html! {
            article {
                h2 { (self.label()) }
                p {
                    "A " code { (definition.model().name()) } " model, trained on the " (definition.reads) " of " code { (definition.dataset.name) } ". "
                    @if let Some(best) = history.best() { "Epoch " (best.epoch) " of " (history.epochs.len()) " is best on validation." }
                }
                @match scored {
                    Err(cause) => p.warning { "No scores: " (format!("{cause:#}")) },
                    Ok((dataset, found)) => {
                        @for note in definition.note_on(dataset).into_iter().chain(found.notes()) { p.warning { (note) } }
                        @let title = format!("The {} split of {}, with 95% intervals", options.split, dataset.manifest.stats.fingerprint.short());
                        .panels { (panel(&title, html! { @for rows in rows_of(&found.scores) { (table(&rows)) } })) }
                    }
                }
                .panels {
                    (curves(history))
                    @if let Ok((_, found)) = scored { (panel("Acc by number of steps, %", by_steps(found))) (reliability(found)) }
                }
                @if let Some((dataset, found)) = scored.as_ref().ok().filter(|(_, found)| !found.mistakes.is_empty()) {
                    details open {
                        summary { "The worst mistakes" }
                        .panels.wide { @for mistake in &found.mistakes { (side_by_side(dataset, mistake, folder)?) } }
                    }
                }
                @if let Some((dataset, found)) = scored.as_ref().ok().filter(|(_, found)| !found.graphs.is_empty()) {
                    details open {
                        summary { "Dependencies" }
                        p { "A band is a stage, whose steps can be done side by side. A line leads down to a step that depends on it." }
                        @for (entry, graph) in &found.graphs { (graphs(dataset, *entry, graph)?) }
                    }
                }
            }
        })
    }
}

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
    let scores =
        [("tau", validation(|all| all.tau)), ("Acc", validation(|all| all.acc)), ("PMR", validation(|all| all.pmr))];
    html! {
        (panel("Training loss", chart::lines("updates", &[("loss", loss)])))
        (panel("Validation", chart::lines("epochs", &scores)))
    }
}

fn by_steps(found: &Assessment) -> Markup {
    let column = |(&steps, SubsetScores { n, mean, intervals, .. }): (&usize, &SubsetScores)| {
        let label = format!("{steps}{}", if steps == MANY_STEPS { "+" } else { "" });
        let value = 100.0 * mean.acc.unwrap_or(0.0);
        let interval = intervals.acc.map(|ends| ends.map(|end| 100.0 * end));
        Column { detail: format!("{value:.1}, n = {n}"), label, value, interval }
    };
    chart::columns("steps", &found.by_steps.iter().map(column).collect::<Vec<_>>())
}

/// A model whose probabilities mean what they say has its two lines together.
fn reliability(found: &Assessment) -> Markup {
    let Some(Reliability { error, bins, .. }) = &found.scores.calibration else { return html! {} };
    let line = |value: fn(&Bin) -> f64| {
        bins.iter().map(|bin| [bin.said, value(bin)].map(|share| (1e3 * share).round() / 10.0)).collect()
    };
    let series = [("right", line(|bin| bin.right)), ("said", line(|bin| bin.said))];
    panel(&format!("Reliability of neighbours, % (error {error:.3})"), chart::lines("probability", &series))
}

fn side_by_side(dataset: &Dataset, mistake: &Mistake, folder: &Path) -> Result<Markup> {
    let entry = &dataset.entries[mistake.entry];
    let mut steps = Vec::new();
    for step in dataset.read(entry, Contents { picture: true, ..Contents::NOTHING })? {
        let picture =
            (!step.images.picture.is_empty()).then(|| format!("{}.jpg", Digest::of(&step.images.picture).short()));
        if let Some(name) = &picture {
            std::fs::write(folder.join(name), thumbnails::strip(&step.images)?.0)?;
        }
        steps.push((picture, shortened(step.headline_or_text(), 120)));
    }
    let step = |at: usize, is_misplaced: bool| {
        let (picture, text) = &steps[at];
        html! {
            div.misplaced[is_misplaced] {
                b { (at + 1) } @if let Some(name) = picture { img src={ (FILES) "/" (name) } alt="" loading="lazy"; } span dir="auto" { (text) }
            }
        }
    };
    let orders = html! {
        .mistake {
            small { "Predicted" } small { "True" }
            @for (place, &at) in mistake.predicted.iter().enumerate() { (step(at, at != place)) (step(place, false)) }
        }
    };
    Ok(panel(&format!("{} (tau {:.2})", entry.record.name(), mistake.tau), orders))
}

/// The predicted graph beside the labelled one.
fn graphs(dataset: &Dataset, entry: usize, graph: &Graph) -> Result<Markup> {
    let entry = &dataset.entries[entry];
    let steps: Vec<String> =
        dataset.read(entry, Contents::NOTHING)?.iter().map(|step| step.headline_or_text().into()).collect();
    let name = entry.record.name();
    Ok(html! {
        .panels.wide {
            (panel(&format!("{name}: predicted"), Drawing::of_graph(&steps, graph).svg()))
            @if let Some(before) = entry.truth().before { (panel(&format!("{name}: labelled"), Drawing::of_label(&steps, &before).svg())) }
        }
    })
}

fn alignment<'a>(runs: impl Iterator<Item = (&'a Run, &'a Assessment)>) -> Markup {
    let plotted = |(run, found): (&'a Run, &Assessment)| Some((run, embedding::plot(&found.features)?));
    let plots: Vec<_> = runs.filter_map(plotted).collect();
    // The command for a run without alignment, where there is none yet.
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
                    (panel(&format!("{}: {how} alignment", run.name), plot))
                }
            }
        }
    }
}
