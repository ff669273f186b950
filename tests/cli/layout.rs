//! The rules of docs/architecture.md that Cargo does not enforce. It keeps the imports between crates in order, but
//! not those within one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{Lab, repository};

/// Each Rust file below `folder`, by its path from there.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let read = |file: PathBuf| (file.strip_prefix(folder).unwrap().to_owned(), std::fs::read_to_string(&file).unwrap());
    files.filter(|file| file.extension().is_some_and(|end| end == "rs")).map(read).collect()
}

/// The top-level modules of a crate that lie on a circle of imports, or that import one which does.
fn modules_in_circles(folder: &Path) -> Vec<String> {
    let from_the_root = Regex::new(r"\bcrate::(\w+)").unwrap();
    let climbing = Regex::new(r"((?:\bsuper::)+)(\w+|\{)").unwrap();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (file, text) in sources(folder) {
        assert!(!text.contains("crate::{"), "{file:?} groups its imports, which hides them from this test");
        let path = file.with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        let depth = path.iter().filter(|part| *part != "mod").count();
        // Within an inline module, `super` is the file itself.
        let outside_tests = text.split("mod tests {").next().unwrap();
        let at_the_margin = outside_tests.lines().filter(|line| line.starts_with("use "));
        let climbed = at_the_margin.filter_map(|line| climbing.captures(line));
        let by_super = climbed.filter(|found| found[1].matches("super").count() == depth).map(|found| found[2].into());
        let by_crate = from_the_root.captures_iter(&text).map(|found| found[1].to_owned());
        imports.entry(module.into()).or_default().extend(by_crate.chain(by_super).filter(|other| other != module));
    }
    while let Some(lowest) = imports.iter().find(|(_, used)| used.iter().all(|other| !imports.contains_key(other))) {
        let name = lowest.0.clone();
        imports.remove(&name);
    }
    imports.into_keys().collect()
}

#[test]
fn imports_point_one_way_within_a_crate() {
    // hvo-media and hvo-source are each one module, whose files may use each other.
    for folder in ["src", "model/src", "crates/core/src", "crates/data/src", "crates/run/src"] {
        assert!(sources(&repository().join(folder)).len() > 30);
        assert_eq!(modules_in_circles(&repository().join(folder)), [""; 0], "in {folder}");
    }
}

#[test]
fn a_circle_is_found_whichever_way_it_is_written() {
    let lab = Lab::new();
    lab.write("low.rs", "");
    lab.write("a/mod.rs", "use super::b::Thing;");
    lab.write("b/inner.rs", "use crate::low;\nfn f() { crate::c::g() }");
    assert_eq!(modules_in_circles(&lab.path("")), [""; 0]);
    lab.write("c/inner.rs", "use super::super::a::Other;");
    assert_eq!(modules_in_circles(&lab.path("")), ["a", "b", "c"]);
}

#[test]
#[cfg(feature = "train")]
fn nothing_outside_the_model_crate_names_a_method() {
    // One of the usual datasets is called after the paper that a method is called after.
    const NAMES_A_DATASET: &str = "DatasetKind::Pairs =>";
    let files = ["src", "crates"].map(|folder| sources(&repository().join(folder))).concat();
    for (file, text) in files.iter().filter(|(file, _)| !file.ends_with("tests.rs")) {
        for line in text.lines().filter(|line| !line.contains(NAMES_A_DATASET)) {
            for name in hvo_model::methods::Entry::all().map(|entry| entry.name) {
                assert!(
                    !line.contains(&format!("\"{name}\"")) && !line.contains(&format!("\"{name}.")),
                    "{file:?}: {line}"
                );
            }
        }
    }
}
