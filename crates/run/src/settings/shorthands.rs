//! The two keys that set something for several methods at once.

use hvo_core::settings::table::{leaves, merge, set};
use hvo_model::methods::{Category, Entry};
use toml::{Table, Value};

pub const BASELINES: &str = "baselines";

pub fn baselines() -> impl Iterator<Item = &'static Entry> {
    Entry::all().filter(|entry| entry.category == Category::Baseline)
}

/// A bare `step_text` applies to every method. A key under `[baselines]` applies to each baseline that has it; if none
/// does, it stays in place and is refused later. A key that names one method overrides both.
pub fn expanded(mut layer: Table) -> Table {
    let mut whole = Table::new();
    if let Some(choice) = layer.remove("step_text") {
        for entry in Entry::all() {
            set(&mut whole, &format!("{}.inputs.step_text", entry.name), choice.clone());
        }
    }
    if let Some(Value::Table(shared)) = layer.get(BASELINES) {
        let keys_of: Vec<_> = baselines().map(|entry| (entry.name, entry.keys())).collect();
        for (key, value) in leaves(shared) {
            let mut targets: Vec<&str> =
                keys_of.iter().filter(|(_, keys)| keys.contains(&key)).map(|(name, _)| *name).collect();
            if targets.is_empty() {
                targets.push(BASELINES);
            }
            for name in targets {
                set(&mut whole, &format!("{name}.{key}"), value.clone());
            }
        }
        layer.remove(BASELINES);
    }
    merge(&mut whole, layer);
    whole
}
