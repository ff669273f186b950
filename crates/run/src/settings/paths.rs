//! The settings that name files.

use std::path::Path;

use hvo_model::methods::Entry;
use toml::{Table, Value};

/// Resolves the relative paths in a pipeline's file against its `folder`, so that they hold wherever hvo runs.
pub fn resolve_relative(table: &mut Table, folder: &Path) {
    let resolve_one = |value: &mut Value| change_path(value, |relative| folder.join(relative));
    for (key, value) in table {
        match (key.as_str(), value) {
            // `needs.corpus` is a description, not a path.
            ("needs", _) => {}
            (_, Value::Table(inner)) => resolve_relative(inner, folder),
            ("import", Value::Array(paths)) => paths.iter_mut().for_each(resolve_one),
            ("media" | "corpus" | "table" | "leave_out", path) => resolve_one(path),
            (key, path) if is_method_file(key) => {
                resolve_one(path);
                make_absolute(key, path);
            }
            _ => {}
        }
    }
}

/// Makes the path of a method's file absolute, since a run reads it again from whatever folder it is used in.
pub fn make_absolute(key: &str, value: &mut Value) {
    if is_method_file(key) {
        change_path(value, |path| std::path::absolute(path).unwrap_or(path.into()));
    }
}

fn is_method_file(key: &str) -> bool {
    let last_segment = key.rsplit('.').next().unwrap_or(key);
    Entry::all().any(|entry| entry.files.contains(&last_segment))
}

/// An empty string names no file, so it is left empty.
fn change_path(value: &mut Value, change: impl FnOnce(&Path) -> std::path::PathBuf) {
    if let Some(text) = value.as_str().filter(|text| !text.is_empty()) {
        *value = change(Path::new(text)).to_string_lossy().as_ref().into();
    }
}
