//! Each dataset's statistics, the procedures left after each filter, and histograms of its contents.

use std::collections::BTreeMap;

use anyhow::Result;
use hvo_core::console::{Progress, count};
use hvo_core::procedure::{Contents, full_text};
use hvo_core::settings::DatasetKind;
use hvo_data::curate::{Reason, word_count};
use hvo_data::dataset::Dataset;
use maud::{Markup, html};

use super::catalogue::RunDoubts;
use super::chart::{self, Bar};
use super::{Route, panel, table};

const CATEGORIES_SHOWN: usize = 8;

pub fn section(datasets: &[Dataset], judgements: &[RunDoubts]) -> Result<Markup> {
    Ok(html! { @for dataset in datasets { (article(dataset, judgements)?) } })
}

fn article(dataset: &Dataset, judgements: &[RunDoubts]) -> Result<Markup> {
    let name = &dataset.manifest.name;
    let stats = &dataset.manifest.stats;
    let header = ["", "Train", "Validation", "Test"].map(String::from);
    let (considered, stages) = stats.funnel();
    let for_reason = |split, reason: Reason, count, lost| {
        let route = Route::procedures(name).with("split", split).with("reason", reason);
        Bar { label: reason.to_string(), route: Some(route), count, lost }
    };
    let all = Bar { label: "considered".into(), route: Some(Route::procedures(name)), count: considered, lost: 0 };
    let funnel: Vec<_> = [all]
        .into_iter()
        .chain(stages.map(|(reason, lost, left)| for_reason("rejected", reason, left, lost)))
        .collect();
    let dropped: Vec<_> =
        stats.dropped_steps.iter().map(|(&reason, &steps)| for_reason("kept", reason, steps, 0)).collect();
    let judgement = judgements.iter().find(|judgement| judgement.dataset == *name);
    let paper = if stats.kind == DatasetKind::Pairs { "the pairwise paper" } else { "VOTA's paper" };
    Ok(html! {
        article {
            h2 { (name) }
            p {
                a href=(Route::procedures(name).with("split", "kept")) { (count(stats.kept(), "procedure")) }
                ", with " (stats.describe_contents()) ". "
                @if let Some(RunDoubts { judge, doubts, .. }) = judgement {
                    a href=(Route::of("doubts").with("dataset", name)) { (judge) " doubts the order of " (doubts.len()) } ". "
                }
                "Its fingerprint is " code { (stats.fingerprint.short()) } "."
            }
            .panels.wide {
                (panel(format!("Table 1, as in {paper}"), table(&[header].into_iter().chain(stats.table()).collect::<Vec<_>>())))
                (panel("Procedures left after each filter", html! {
                    (chart::bars(&funnel))
                    @if !dropped.is_empty() { h3 { "Steps dropped from those" } (chart::bars(&dropped)) }
                }))
            }
            @if stats.kept() > 0 { (histograms(dataset)?) }
        }
    })
}

fn histograms(dataset: &Dataset) -> Result<Markup> {
    let mut words = Vec::new();
    let mut seconds = Vec::new();
    let mut categories = BTreeMap::<Option<&String>, usize>::new();
    let progress = Progress::new(&format!("measuring {}", dataset.manifest.name), dataset.entries.len());
    for entry in &dataset.entries {
        for step in dataset.read(entry, Contents::NOTHING)? {
            words.push(word_count(&full_text(&step.headline, &step.text)) as f64);
            seconds.push(step.seconds);
        }
        *categories.entry(entry.record.categories.first()).or_default() += 1;
        progress.advance(1);
    }
    let bar = |(name, count): (Option<&String>, usize)| {
        let route =
            name.map(|name| Route::procedures(&dataset.manifest.name).with("split", "kept").with("category", name));
        Bar { label: name.map_or("none stated".into(), Clone::clone), route, count, lost: 0 }
    };
    let mut categories: Vec<_> = categories.into_iter().map(bar).collect();
    categories.sort_by_key(|bar| std::cmp::Reverse(bar.count));
    if categories.len() > CATEGORIES_SHOWN {
        let rest = categories.split_off(CATEGORIES_SHOWN - 1);
        let procedures = rest.iter().map(|bar| bar.count).sum();
        categories.push(Bar { label: count(rest.len(), "other"), route: None, count: procedures, lost: 0 });
    }
    let steps = dataset.entries.iter().map(|entry| entry.samples.len() as f64).collect();
    let has = dataset.manifest.stats.contents;
    Ok(html! {
        .panels {
            (panel("Procedures by length", chart::histogram("steps", steps, 1.0)))
            @if has.frames { (panel("Clips by length", chart::histogram("seconds", seconds, 0.1))) }
            @if has.text { (panel("Steps by length of text", chart::histogram("words", words, 1.0))) }
            (panel("Procedures by category", chart::bars(&categories)))
        }
    })
}
