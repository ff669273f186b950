//! Settings as TOML, under dotted keys such as `train.epochs`.

use toml::{Table, Value};

/// Merges `layer` into `base` recursively. Values of `layer` win.
pub fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => merge(inner, value),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

/// Sets one dotted key.
pub fn set(table: &mut Table, key: &str, value: impl Into<Value>) {
    let mut parts = key.rsplit('.');
    let innermost = Table::from_iter([(parts.next().unwrap_or_default().into(), value.into())]);
    let nested = parts.fold(innermost, |inner, part| Table::from_iter([(part.into(), inner.into())]));
    merge(table, nested);
}

/// Lists every value that is not a table, with its dotted key.
pub fn leaves(table: &Table) -> Vec<(String, Value)> {
    let below = |(key, value): (&String, &Value)| match value {
        Value::Table(inner) => leaves(inner).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)).collect(),
        leaf => vec![(key.clone(), leaf.clone())],
    };
    table.iter().flat_map(below).collect()
}

/// Keeps only the values whose dotted keys are `wanted`.
pub fn only(table: &Table, wanted: impl Fn(&str) -> bool) -> Table {
    let mut kept = Table::new();
    for (key, value) in leaves(table) {
        if wanted(&key) {
            set(&mut kept, &key, value);
        }
    }
    kept
}
