//! VOTA's Figure 5, for any runs that differ only in lambda, or only in sigma.

use std::collections::BTreeMap;

use hvo_model::ordering::Metrics;
use hvo_model::settings::{MethodSettings, VotaSettings};
use hvo_model::train::History;
use maud::{Markup, html};

use super::{chart, panel};
use crate::digest::Digest;
use crate::run::Definition;

/// Two are an ablation, and no curve.
const FEWEST_VALUES: usize = 3;

/// Each seed's scores by the setting's bits, which sort positive numbers by their value.
type Sweep = BTreeMap<u64, Vec<Metrics<Option<f64>>>>;
type Setting = fn(&mut VotaSettings) -> &mut f64;

/// The scores are those of the kept epoch on validation, since a sweep is for choosing. Seeds are averaged.
pub fn section(runs: &[(&Definition, &History)]) -> Markup {
    let settings: [(&str, Setting); 2] = [("lambda", |vota| &mut vota.lambda), ("sigma", |vota| &mut vota.sigma)];
    let plots: Vec<Markup> = settings.into_iter().flat_map(|(name, setting)| sweeps(runs, name, setting)).collect();
    html! {
        @if !plots.is_empty() {
            h2 { "Sweeps" }
            p { "Runs that differ in one setting, as in Figure 5 of VOTA's paper." }
            .panels { @for plot in plots { (plot) } }
        }
    }
}

fn sweeps(runs: &[(&Definition, &History)], name: &str, setting: Setting) -> Vec<Markup> {
    // By their dataset's name, and the rest of their definitions.
    let mut groups: BTreeMap<(&str, Digest), Sweep> = BTreeMap::new();
    for (definition, history) in runs {
        if let (MethodSettings::Vota(mut vota), Some(best)) = (definition.method.clone(), history.best()) {
            let value = std::mem::take(setting(&mut vota));
            let rest = Digest::of_json(&(vota, definition.dataset.fingerprint, &definition.init));
            let group = groups.entry((&definition.dataset.name, rest)).or_default();
            group.entry(value.to_bits()).or_default().push(best.validation.all.mean);
        }
    }
    let plot = |((dataset, _), values): (_, Sweep)| {
        let series = |score: fn(&Metrics<Option<f64>>) -> Option<f64>| {
            let mean = |seeds: &Vec<_>| Some(seeds.iter().map(score).sum::<Option<f64>>()? / seeds.len() as f64);
            values.iter().filter_map(|(&value, seeds)| Some([f64::from_bits(value), mean(seeds)?])).collect()
        };
        let scores = [("tau", series(|all| all.tau)), ("Acc", series(|all| all.acc)), ("PMR", series(|all| all.pmr))];
        panel(&format!("Validation of {dataset}, by {name}"), chart::sweep(name, &scores))
    };
    groups.into_iter().filter(|(_, values)| values.len() >= FEWEST_VALUES).map(plot).collect()
}
