//! Validation scores by the value of a setting, for any runs that differ in that one number alone.

use std::collections::BTreeMap;

use hvo_core::ordering::Metrics;
use hvo_core::settings::table::{leaves, only};
use hvo_core::workspace::digest::Digest;
use hvo_model::train::History;
use hvo_run::run::Definition;
use maud::{Markup, html};

use crate::report::{chart, panel};

/// Two are an ablation, and no curve.
const FEWEST_VALUES: usize = 3;

/// What the runs of a sweep have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question {
    setting: String,
    dataset: String,
    /// Of all else that defines them, but for the seed.
    rest: Digest,
}

/// Each seed's scores by the setting's bits, which sort positive numbers by their value.
type Sweep = BTreeMap<u64, Vec<Metrics<Option<f64>>>>;

/// The scores are those of the kept epoch on validation, since a sweep is for choosing. Seeds are averaged.
pub fn section(runs: &[(&Definition, &History)]) -> Markup {
    let mut sweeps: BTreeMap<Question, Sweep> = BTreeMap::new();
    for (definition, history) in runs {
        let Some(best) = history.best() else { continue };
        for (question, value) in numbers_of(definition) {
            sweeps.entry(question).or_default().entry(value.to_bits()).or_default().push(best.validation.all.mean);
        }
    }
    sweeps.retain(|_, sweep| sweep.len() >= FEWEST_VALUES);
    html! {
        @if !sweeps.is_empty() {
            h2 { "Sweeps" }
            p { "Runs that differ in one setting." }
            .panels { @for (question, sweep) in &sweeps { (plot(question, sweep)) } }
        }
    }
}

fn numbers_of(Definition { method, dataset, init, .. }: &Definition) -> impl Iterator<Item = (Question, f64)> {
    leaves(method.table()).into_iter().filter_map(move |(setting, value)| {
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64))?;
        let others = only(method.table(), |key| key != setting);
        let rest = Digest::of_json(&(method.entry.name, others, dataset.fingerprint, init));
        Some((Question { setting, dataset: dataset.name.clone(), rest }, number))
    })
}

fn plot(Question { setting, dataset, .. }: &Question, sweep: &Sweep) -> Markup {
    let series = |score: fn(&Metrics<Option<f64>>) -> Option<f64>| {
        let mean = |seeds: &Vec<_>| Some(seeds.iter().map(score).sum::<Option<f64>>()? / seeds.len() as f64);
        sweep.iter().filter_map(|(&value, seeds)| Some([f64::from_bits(value), mean(seeds)?])).collect()
    };
    let scores = [("tau", series(|all| all.tau)), ("Acc", series(|all| all.acc)), ("PMR", series(|all| all.pmr))];
    panel(format!("Validation of {dataset}, by {setting}"), chart::sweep(setting, &scores))
}
