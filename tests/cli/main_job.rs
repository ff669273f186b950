//! The whole path on the fixture site.

use serde_json::json;

use crate::support::site::{Site, fixture};
use crate::support::{Lab, repository};

fn crawled_and_built() -> Lab {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    let totals = lab.json(&format!("crawl {} --delay 0", site.url("/sitemap.xml")));
    assert_eq!((&totals["procedures"], &totals["failed"]), (&json!(42), &json!(3)));
    assert_eq!(site.repeats(), [""; 0]);
    assert!(
        !site
            .paths()
            .iter()
            .any(|path| ["private", "Summary", "Other", "poster"].iter().any(|word| path.contains(word)))
    );
    lab.ok("build --split 8:1:1");
    lab
}

#[test]
fn fixture_statistics_are_the_committed_ones() {
    let lab = crawled_and_built();
    let committed = repository().join("fixtures/stats.json");
    if std::env::var_os("HVO_REWRITE_STATS").is_some() {
        std::fs::write(&committed, lab.ok("stats --json").stdout).unwrap();
    }
    let checked = lab.run(&format!("stats --check '{}'", committed.display()));
    assert_eq!(checked.code, Some(0), "{}\nIf the change is meant, run `make stats`.", checked.stderr);

    // Each faulty article of fixtures/articles.txt, by what is wrong with it.
    let rejected = lab.ok("stats --dataset wikihvo --rejected").stdout;
    for line in [
        "Press-Flowers-1: missing-video: step 1",
        "Peel-an-Orange-1: missing-video: step 2",
        "Sharpen-a-Pencil-1: missing-video: step 2",
        "Wind-a-Clock-1: unavailable-media: step 2",
        "Skim-a-Stone-1: unreadable-media: step 2",
        "Fly-a-Kite-1: missing-text: step 2",
        "Yawn-1: too-few-steps",
    ] {
        assert!(rejected.contains(line), "{line} is not in {rejected}");
    }
}

#[test]
fn both_models_learn_the_fixtures_and_order_clips_away_from_their_workspace() {
    let lab = crawled_and_built();
    lab.write_tiny_pipeline();
    // A dataset trains without the store.
    for gone in ["blobs", "cache"] {
        std::fs::remove_dir_all(lab.path("hvo-data").join(gone)).unwrap();
    }
    std::fs::remove_file(lab.path("hvo-data/store.sqlite")).unwrap();

    let clip = |number: usize| {
        let name = format!("Boil an Egg Step {number}.360p.mp4");
        let mut files = walkdir::WalkDir::new(repository().join("fixtures/site/video")).into_iter().flatten();
        json!({"headline": "go on", "video": files.find(|file| file.file_name() == &*name).unwrap().path()})
    };
    let user = Lab::new();
    user.write_records("mine.jsonl", [json!({"id": "egg", "steps": [clip(5), clip(1), clip(3)]})]);
    for (name, number) in [("a", 5), ("b", 1), ("c", 3)] {
        user.write(&format!("clips/{name}.mp4"), std::fs::read(clip(number)["video"].as_str().unwrap()).unwrap());
    }
    user.write("steps.txt", "Peel it.\nBoil it.\n");

    for (model, reads) in [("vota", "clips"), ("pairwise", "images")] {
        // Random letters' embeddings only distract, and the jar is plain to see.
        lab.ok(&format!("train {model} --pipeline tiny.toml --epochs 25 --set {model}.inputs.text=false")).says(reads);
        let scores = lab.json(&format!("eval {model}"));
        assert_eq!(
            scores["fingerprint"],
            lab.json("stats")["datasets"][if model == "vota" { "wikihvo" } else { model }]["fingerprint"]
        );
        assert!(scores["all"]["tau"].as_f64().unwrap() > 0.6, "{model}: {scores}");
        assert_eq!(scores["pairs"].is_object(), model == "pairwise");

        std::fs::rename(lab.path("hvo-data/runs").join(model), user.path(model)).unwrap();
        let order = |input: &str| user.json(&format!("order {model} {input}"))["procedures"][0]["order"].take();
        assert_eq!(
            [order("mine.jsonl --out ordered.jsonl"), order("ordered.jsonl")],
            [json!([1, 2, 0]), json!([0, 1, 2])]
        );
        assert_eq!(order("clips --out sheet.png"), json!([1, 2, 0]));
        assert_eq!(order("clips/c.mp4 clips/a.mp4 clips/b.mp4"), json!([2, 0, 1]));
        // Three images take two columns and two rows.
        assert_eq!(image::image_dimensions(user.path("sheet.png")).unwrap(), (912, 712));
        user.fails(&format!("order {model} steps.txt"), 1, &format!("This model reads the {reads} of every step"));
    }
    assert!(!user.path("hvo-data").exists());
}

#[test]
fn the_demo_runs_every_stage_and_keeps_to_its_own_folder() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    let demo = lab.ok("demo --pipeline tiny.toml --set media.frames=2");
    demo.says("from its text and clips").says("from its text and images").says("(given as 1").says("On real material");

    lab.write("other/demo/notes.txt", "mine");
    lab.fails("demo --workspace other", 1, "is not the demo's");
    assert_eq!(lab.read("other/demo/notes.txt"), "mine");
}
