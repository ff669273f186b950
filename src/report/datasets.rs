//! Each dataset's Table 1, its funnel of filters, and the spread of its contents.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, html};

use super::{chart, panel, table};
use crate::console::{Progress, count};
use crate::curate::word_count;
use crate::dataset::Dataset;
use crate::procedure::{Contents, full_text};
use hvo_model::settings::DatasetKind;

const CATEGORIES_SHOWN: usize = 8;

pub fn section(datasets: &[Dataset]) -> Result<Markup> {
    Ok(html! { @for dataset in datasets { (article(dataset)?) } })
}

fn article(dataset: &Dataset) -> Result<Markup> {
    let name = &dataset.manifest.name;
    let stats = &dataset.manifest.stats;
    let header = ["", "Train", "Validation", "Test"].map(String::from);
    let (considered, stages) = stats.funnel();
    let stages = stages.map(|(reason, rejected, left)| (reason.to_string(), left, rejected));
    let funnel: Vec<_> = [("considered".into(), considered, 0)].into_iter().chain(stages).collect();
    let paper = if stats.kind == DatasetKind::Pairs { "the pairwise paper" } else { "VOTA's paper" };
    Ok(html! {
        article {
            h2 { (name) }
            p { (count(stats.kept(), "procedure")) ", with " (stats.describe_contents()) ". Fingerprint " code { (stats.fingerprint.short()) } }
            .panels.wide {
                (panel(&format!("Table 1, as in {paper}"), table(&[header].into_iter().chain(stats.table()).collect::<Vec<_>>())))
                (panel("Procedures left after each filter", chart::bars(&funnel)))
            }
            @if stats.kept() > 0 { (spreads(dataset)?) }
        }
    })
}

fn spreads(dataset: &Dataset) -> Result<Markup> {
    let mut words = Vec::new();
    let mut seconds = Vec::new();
    let mut categories = BTreeMap::<&str, usize>::new();
    let progress = Progress::new(&format!("measuring {}", dataset.manifest.name), dataset.entries.len());
    for entry in &dataset.entries {
        for step in dataset.read(entry, Contents::NOTHING)? {
            words.push(word_count(&full_text(&step.headline, &step.text)) as f64);
            seconds.push(step.seconds);
        }
        *categories.entry(entry.record.categories.first().map_or("none stated", String::as_str)).or_default() += 1;
        progress.advance(1);
    }
    let mut categories: Vec<_> = categories.into_iter().map(|(name, count)| (name.to_owned(), count, 0)).collect();
    categories.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
    if categories.len() > CATEGORIES_SHOWN {
        let rest = categories.split_off(CATEGORIES_SHOWN - 1);
        categories.push((count(rest.len(), "other"), rest.iter().map(|(_, count, _)| count).sum(), 0));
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
