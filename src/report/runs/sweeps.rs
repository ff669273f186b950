//! Validation scores by the value of a setting, for any runs that differ in that one number alone.

use std::collections::BTreeMap;

use hvo_core::ordering::Metrics;
use hvo_core::settings::table::{leaves, only};
use hvo_core::workspace::digest::Digest;
use hvo_model::train::History;
use hvo_run::run::Definition;
use maud::{Markup, html};

use crate::report::{chart, panel};

/// Two values are only an ablation, which needs no curve.
const MIN_VALUES: usize = 3;

/// What the runs of a sweep have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SweepKey {
    setting: String,
    dataset: String,
    /// A hash of everything else that defines the runs, except the seed.
    rest: Digest,
}

/// The scores of each seed, keyed by the bits of the setting's value. Bits sort positive floats correctly.
type Sweep = BTreeMap<u64, Vec<Metrics<Option<f64>>>>;

/// Plots the best epoch's validation scores, since a sweep is for tuning. Seeds are averaged.
pub fn section(runs: &[(&Definition, &History)]) -> Markup {
    let mut sweeps: BTreeMap<SweepKey, Sweep> = BTreeMap::new();
    for (definition, history) in runs {
        let Some(best) = history.best() else { continue };
        for (sweep_key, value) in numbers_of(definition) {
            sweeps.entry(sweep_key).or_default().entry(value.to_bits()).or_default().push(best.validation.all.mean);
        }
    }
    sweeps.retain(|_, sweep| sweep.len() >= MIN_VALUES);
    html! {
        @if !sweeps.is_empty() {
            h2 { "Sweeps" }
            p { "Runs that differ in one setting." }
            .panels { @for (sweep_key, sweep) in &sweeps { (plot(sweep_key, sweep)) } }
        }
    }
}

fn numbers_of(Definition { method, dataset, init, .. }: &Definition) -> impl Iterator<Item = (SweepKey, f64)> {
    leaves(method.table()).into_iter().filter_map(move |(setting, value)| {
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64))?;
        let others = only(method.table(), |key| key != setting);
        let rest = Digest::of_json(&(method.entry.name, others, dataset.fingerprint, init));
        Some((SweepKey { setting, dataset: dataset.name.clone(), rest }, number))
    })
}

fn plot(SweepKey { setting, dataset, .. }: &SweepKey, sweep: &Sweep) -> Markup {
    let series = |score: fn(&Metrics<Option<f64>>) -> Option<f64>| {
        let mean = |seeds: &Vec<_>| Some(100.0 * seeds.iter().map(score).sum::<Option<f64>>()? / seeds.len() as f64);
        sweep.iter().filter_map(|(&value, seeds)| Some([f64::from_bits(value), mean(seeds)?])).collect()
    };
    let scores =
        [("tau × 100", series(|all| all.tau)), ("Acc, %", series(|all| all.acc)), ("PMR, %", series(|all| all.pmr))];
    panel(format!("Validation of {dataset}, by {setting}"), chart::sweep(setting, &scores))
}
