//! The settings that name files.

use std::path::Path;

use hvo_model::methods::Entry;
use toml::{Table, Value};

/// Makes what a pipeline's file names relative to its `folder`, wherever hvo runs.
pub fn anchor(table: &mut Table, folder: &Path) {
    let anchor_one = |value: &mut Value| change_path(value, |relative| folder.join(relative));
    for (key, value) in table {
        match (key.as_str(), value) {
            // Its `corpus` is a description.
            ("needs", _) => {}
            (_, Value::Table(inner)) => anchor(inner, folder),
            ("import", Value::Array(paths)) => paths.iter_mut().for_each(anchor_one),
            ("media" | "corpus" | "table" | "leave_out", path) => anchor_one(path),
            (key, path) if is_a_methods_file(key) => {
                anchor_one(path);
                pin(key, path);
            }
            _ => {}
        }
    }
}

/// Makes the path of a method's file absolute, since a run reads it again from whatever folder it is used in.
pub fn pin(key: &str, value: &mut Value) {
    if is_a_methods_file(key) {
        change_path(value, |path| std::path::absolute(path).unwrap_or(path.into()));
    }
}

fn is_a_methods_file(key: &str) -> bool {
    let last_part = key.rsplit('.').next().unwrap_or(key);
    Entry::all().any(|entry| entry.files.contains(&last_part))
}

/// Empty text names no file, and stays so.
fn change_path(value: &mut Value, change: impl FnOnce(&Path) -> std::path::PathBuf) {
    if let Some(text) = value.as_str().filter(|text| !text.is_empty()) {
        *value = change(Path::new(text)).to_string_lossy().as_ref().into();
    }
}
