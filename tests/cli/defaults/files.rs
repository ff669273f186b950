//! hvo replaces or deletes only what it can tell that it wrote, and never an input.

use super::*;
use crate::support::video::make_video;

#[test]
fn no_command_that_writes_changes_a_file_of_the_users() {
    let lab = with_pictures(12);
    lab.ok("train word-counts");
    make_video(&lab, "clip.mp4", 1.0, "");
    lab.write(
        "table.toml",
        "sources.import = ['steps.jsonl']\ntable.mine.rows = [{ run = 'counts' }]\nrun.counts.model = 'word-counts'",
    );
    let hash = "ab".repeat(32);
    let names = format!(
        "procedures.jsonl wikihvo.json release.json train.jsonl README.md data/mine.parquet media/a.jpg index.html \
         report-files/a.js .partial/a .retired/old/a checkpoint/a model/a run.json metrics.jsonl clip/00.jpg out.txt \
         features/mine/a features/0123456789abcdef/a media/{hash} {hash} incoming/a .partial-backup hvo.toml.txt \
         wikihvo/manifest.json word-counts/checkpoint/a demo/a jobs/marks/a tables/mine.md report/index.html"
    );
    names.split_whitespace().for_each(|name| lab.write(&format!("own/{name}"), format!("my {name}")));
    let before = lab.files("own");

    let exports = ["jsonl", "parquet", "wikihvo", "links", "benchmark --pipeline tiny.toml"];
    let refused = exports.map(|format| format!("export --out own --format {format}")).into_iter().chain(
        [
            "report --out own",
            "frames clip.mp4 --out own",
            "train word-counts --run ./own",
            "train word-counts --set folders.runs=../own",
            "eval word-counts --predictions own/procedures.jsonl",
            "eval word-counts --input steps.jsonl --predictions steps.jsonl",
            "order word-counts steps.jsonl --out own/procedures.jsonl",
            "build --require image --set folders.datasets=../own",
            "demo --workspace own",
            "run table.toml --workspace own --require text",
            "report --workspace own",
        ]
        .map(String::from),
    );
    for line in refused {
        let ran = lab.run(&line);
        let is_for_a_file = ["exists, and is not", "part of the input", "is not a dataset", "exists and is not"];
        assert!(
            ran.code != Some(0) && is_for_a_file.iter().any(|why| ran.stderr.contains(why)),
            "{line}: {}",
            ran.stderr
        );
    }
    for line in [
        "import steps.jsonl --copy --set folders.blobs=../own",
        "build --require image --split 2:1:1 --set folders.blobs=../own --set folders.cache=../own",
        "remove steps",
        "gc --unshared --set folders.blobs=../own --set folders.cache=../own --set folders.datasets=../own/none",
        "init --workspace own",
        "doctor --workspace own",
    ] {
        lab.ok(line);
    }
    let after = lab.files("own");
    for (file, bytes) in &before {
        assert_eq!(after.get(file), Some(bytes), "{file:?}");
    }
}

#[test]
fn an_output_replaces_its_own_files_and_leaves_none_stale_unless_they_were_edited_or_imported() {
    let lab = with_pictures(8);
    let media = || lab.files("out/media").len();
    lab.write("out/notes.txt", "mine");
    lab.ok("export --format jsonl --out out");
    assert_eq!(media(), 28);
    lab.ok("build --require image --split 2:1:1 --set dataset.wikihvo.filters.max_steps=3");
    lab.ok("export --format jsonl --out out");
    assert_eq!((media(), lab.read("out/notes.txt")), (10, "mine".into()));

    lab.ok("import out/procedures.jsonl");
    lab.ok("build --require image --split 2:1:1");
    lab.fails("export --format jsonl --out out", 1, "is part of the input");

    lab.ok("train word-counts");
    lab.ok("eval word-counts --predictions p.jsonl");
    lab.ok("eval word-counts --on train --predictions p.jsonl");
    lab.write("p.jsonl", lab.read("p.jsonl") + "my note");
    lab.fails("eval word-counts --predictions p.jsonl", 2, "is not as hvo wrote it");
}

#[test]
fn a_rebuild_keeps_what_the_user_put_into_the_dataset() {
    let lab = with_pictures(8);
    lab.write("hvo-data/datasets/wikihvo/.git/HEAD", "mine");
    lab.write("hvo-data/datasets/wikihvo/README.md", "my card");
    lab.ok("build --require image --split 1:1:1").says("Your README.md");
    let files = lab.files("hvo-data/datasets/wikihvo");
    assert!([&b"mine"[..], b"my card"].iter().all(|own| files.values().any(|bytes| bytes == own)));
    lab.ok("verify");
}

#[test]
fn a_copy_outlasts_another_file_that_reuses_its_path() {
    let lab = Lab::new();
    for (id, seed) in [("first", 1), ("second", 3)] {
        [("1.png", seed), ("2.png", seed + 1)]
            .iter()
            .for_each(|(name, seed)| picture(*seed).save(lab.path(name)).unwrap());
        let steps = [1, 2].map(|step| json!({"text": format!("{id} {step}"), "image": format!("{step}.png")}));
        lab.write_records(&format!("{id}.jsonl"), [json!({"id": id, "steps": steps})]);
        lab.ok(&format!("import {id}.jsonl --copy"));
    }
    ["1.png", "2.png"].iter().for_each(|name| std::fs::remove_file(lab.path(name)).unwrap());
    for line in ["gc", "import second.jsonl", "gc", "verify"] {
        lab.ok(line);
    }
    let built = lab.json("build --require image --split 1:0:0");
    assert_eq!(built["datasets"]["pairwise"]["splits"]["train"]["unique_pictures"], 4);
}

#[test]
fn a_second_file_of_the_same_name_gets_a_collection_of_its_own() {
    let lab = Lab::new();
    let table = |month: &str| {
        (1..=12)
            .fold("procedure,text\n".to_owned(), |rows, id| format!("{rows}{id},{month}{id} a\n{id},b {month}{id}\n"))
    };
    for month in ["jan", "feb", "mar"] {
        lab.write(&format!("{month}/steps.csv"), table(month));
    }
    lab.ok("import jan/steps.csv");
    lab.ok("import feb/steps.csv --dry-run").says("goes into the collection feb/steps");
    lab.fails("import feb/steps.csv --collection steps", 1, "jan/steps.csv");
    for _ in 0..2 {
        assert_eq!(lab.json("import feb/steps.csv")["procedures"], 24);
    }
    // A file that has moved replaces what it gave, and one that is only gone does not.
    std::fs::rename(lab.path("jan"), lab.path("january")).unwrap();
    assert_eq!(lab.json("import january/steps.csv")["procedures"], 24);
    std::fs::remove_dir_all(lab.path("january")).unwrap();
    lab.ok("import mar/steps.csv");
    assert_eq!(lab.json("status")["collections"], json!({"steps": 12, "feb/steps": 12, "mar/steps": 12}));

    // Their ids are the same, and each is scored all the same.
    let tested = sizes(&lab.json("build --require text --split 1:1:2"))[2];
    lab.ok("train word-counts");
    assert_eq!(
        [&lab.json("eval word-counts")["all"]["n"], &lab.json("compare word-counts")["n"]],
        [tested; 2].each_ref()
    );
}

#[test]
fn a_remnant_does_not_replace_a_good_dataset() {
    let lab = with_pictures(12);
    let before = lab.files("hvo-data/datasets");
    lab.fails("build --split 2:1:1", 1, "it was built with --require image");
    std::fs::remove_dir_all(lab.path("hvo-data/cache")).unwrap();
    std::fs::remove_file(lab.path("pictures/3-0.png")).unwrap();
    lab.fails("build --require image --split 2:1:1", 1, "can no longer be read");
    assert!(lab.files("hvo-data/datasets") == before);
    assert_eq!(sizes(&lab.json("build --require image --split 2:1:1 --allow-fewer")).iter().sum::<u64>(), 11);

    lab.write_records("steps.jsonl", pictured_records(&lab, "pictures", 0..2));
    lab.ok("import steps.jsonl");
    lab.fails("build --require image --split 2:1:1", 1, "has 11 procedures and would have 2");
}

#[test]
fn a_model_folder_orders_by_itself_and_its_output_can_be_passed_on() {
    let lab = with_pictures(8);
    lab.ok("train word-counts");
    let expected = lab.json("order word-counts steps.jsonl");
    assert_eq!(lab.json("eval hvo-data/runs/word-counts/model"), lab.json("eval word-counts"));
    std::fs::rename(lab.path("hvo-data/runs/word-counts/model"), lab.path("model")).unwrap();
    for model in ["model", "./model", "model/"] {
        assert_eq!(lab.json(&format!("order {model} steps.jsonl --out elsewhere/ordered.jsonl")), expected);
    }
    assert!(lab.read("elsewhere/ordered.jsonl").contains(r#""image":"../pictures/"#));
}
