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
    leaves_with(table, str::to_owned)
}

/// Like [`leaves`], but each segment of a key is written by `segment`.
pub fn leaves_with(table: &Table, segment: fn(&str) -> String) -> Vec<(String, Value)> {
    let below = |(key, value): (String, &Value)| match value {
        Value::Table(inner) => {
            leaves_with(inner, segment).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)).collect()
        }
        leaf => vec![(key, leaf.clone())],
    };
    table.iter().map(|(key, value)| (segment(key), value)).flat_map(below).collect()
}

/// Says what is wrong with the value of `key`, for which `parse` has given `message`. serde lists the choices only for
/// a string that is none of them, so such a string is tried in the value's place.
pub fn wrong_value<T>(
    table: &Table,
    key: &str,
    message: &str,
    parse: impl Fn(Table) -> Result<T, toml::de::Error>,
) -> String {
    let mut probe = table.clone();
    set(&mut probe, key, "?");
    let choices = parse(probe)
        .err()
        .and_then(|error| Some(error.message().strip_prefix("unknown variant `?`, expected ")?.to_owned()));
    let value =
        key.split('.').try_fold(&Value::Table(table.clone()), |outer, part| outer.get(part)).map(Value::to_string);
    choices.zip(value).map_or(message.into(), |(choices, value)| format!("it is {value}, but must be {choices}"))
}

/// Quotes a segment of a key if TOML requires it, as for a run named lambda-0.2.
pub fn quoted(segment: &str) -> String {
    let is_bare = segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_bare { segment.into() } else { format!("{segment:?}") }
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
