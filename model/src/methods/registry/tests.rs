use std::path::Path;

use super::*;

fn at(name: &str, size: Size) -> MethodSettings {
    let entry = Entry::named(name).unwrap();
    MethodSettings::new(entry, &entry.values_at(size)).unwrap()
}

#[test]
fn every_method_has_valid_values_for_the_same_keys_at_every_size() {
    let keys = |table: &Table| leaves(table).into_iter().map(|(key, _)| key).collect::<Vec<_>>();
    for entry in Entry::all() {
        for size in Size::ALL {
            let settings = at(entry.name, size);
            assert_eq!(settings.table(), &entry.values_at(size));
            assert_eq!(keys(settings.table()), keys(&entry.values_at(Size::Paper)), "{}", entry.name);
            let has_encoder = settings.inputs().vision_encoder.is_some();
            assert_eq!(settings.visual_input().is_some(), has_encoder || entry.name == "continuity", "{}", entry.name);
        }
        assert!(entry.files.iter().all(|&file| entry.keys().contains(file)), "{}", entry.name);
    }
}

/// A build without libtorch knows a method by its module alone.
#[test]
fn every_method_has_the_name_of_its_module() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/methods");
    for entry in Entry::all() {
        let module = folder.join(entry.name.replace('-', "_"));
        let source = std::fs::read_to_string(module.with_extension("rs"))
            .or_else(|_| std::fs::read_to_string(module.join("mod.rs")));
        assert!(source.unwrap().contains(&format!("\"{}\"", entry.name)), "{}", entry.name);
    }
}

#[test]
fn each_kind_of_dataset_has_one_usual_method_and_text_and_media_each_have_one_that_needs_no_run() {
    let kinds: Vec<DatasetKind> = Entry::usual().map(|entry| entry.dataset).collect();
    assert_eq!(kinds, [DatasetKind::Sequences, DatasetKind::Pairs]);
    let untrained = Entry::all().filter(|entry| entry.category == Category::Untrained);
    assert_eq!(untrained.map(|entry| entry.needs_media).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_wrong_value_is_named_by_its_key_even_within_a_group() {
    for (change, message) in [
        ("hidden = 0", "the setting mhaonet.hidden is wrong: it is 0, but must be at least 1"),
        ("grid = 17", "the setting mhaonet.grid is wrong: it is 17, but must be from 1 to 16"),
        ("dropout = 'some'", "the setting mhaonet.dropout is wrong: invalid type"),
        ("train.warmup = 2", "in [mhaonet]: train.warmup is 2, but must be from 0 to 1"),
    ] {
        let error = at("mhaonet", Size::Cpu).with(change.parse().unwrap()).unwrap_err();
        assert!(format!("{error:#}").starts_with(message), "{error:#}");
    }
}

#[test]
fn a_baseline_of_format_1_reads_as_one_of_today() {
    let today = at("re-bart", Size::Cpu);
    let mut stored = today.table().clone();
    stored["inputs"].as_table_mut().unwrap().remove("title");
    let unused = "name = 're-bart'\ngrid = 2\nregions = ''\ninputs = { vision = true, vision_encoder = 'any' }";
    crate::settings::table::merge(&mut stored, unused.parse().unwrap());
    let read: MethodSettings = serde_json::from_value(serde_json::json!({"baseline": stored})).unwrap();
    assert_eq!(Table::from(read), Table::from(today));
}
