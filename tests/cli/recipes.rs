//! The papers' recipes in miniature, from clips to tables, and the baselines as a user meets them.

use serde_json::{Value, json};

use crate::support::video::ffmpeg;
use crate::support::{Lab, column, noise_records, records_in};

/// Twelve procedures of noise with a clip for each step, one more whose clips are gone, and the recipes' corpora.
pub fn with_clips() -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    ffmpeg(&lab, "-f lavfi -i testsrc2=size=64x48:rate=4:duration=10 -pix_fmt yuv420p clip.mp4");
    let with_clip = |(number, mut record): (usize, Value)| {
        for (at, step) in record["steps"].as_array_mut().unwrap().iter_mut().enumerate() {
            let file = if number < 12 { format!("{number}.mp4") } else { "gone.mp4".into() };
            step["video"] = json!(file);
            step["start"] = json!(2 * at);
            step["end"] = json!(2 * at + 1);
        }
        std::fs::copy(lab.path("clip.mp4"), lab.path(&format!("{number}.mp4"))).unwrap();
        record
    };
    lab.write_records("steps.jsonl", noise_records(0..13).enumerate().map(with_clip));
    lab.write_records("procedures.jsonl", noise_records(100..120));
    let rows = (0..12).map(|id| {
        format!(
            "{id}\tIt is {id}. The sun rose early. Birds sang loudly. Rain fell later. Then night came.\tDay {id}\n"
        )
    });
    lab.write(
        "psgs_w100.tsv.gz",
        crate::support::gzip(format!("id\ttext\ttitle\n{}", rows.collect::<String>()).as_bytes()),
    );
    lab.write(
        "mine.toml",
        // Every procedure has the same clips, which keeps the tests fast.
        "include_seen = true\nsources.import = ['steps.jsonl']\nmedia.frames = 2\n\
         split = { ratio = '2:1:1', duplicates = false }",
    );
    lab
}

/// Runs a recipe, and returns its table and how many runs it trained.
fn run_recipe(lab: &Lab, recipe: &str, flags: &str) -> (Value, usize) {
    let line = format!("run {recipe} tiny.toml mine.toml {flags}");
    let done = lab.json(&line);
    let again = lab.json(&line);
    assert!(again["stages"].as_array().unwrap().iter().all(|stage| stage["state"] == "up-to-date"), "{again}");
    let table: Value = serde_json::from_str(&lab.read(done["tables"][recipe].as_str().unwrap())).unwrap();
    assert_eq!((&table["n"], &table["datasets"][0]["missing_media"]), (&json!(3), &json!(1)));
    let is_trained = |stage: &&Value| stage["state"] == "done" && stage["stage"].as_str().unwrap().starts_with("train");
    (table, done["stages"].as_array().unwrap().iter().filter(is_trained).count())
}

fn adapted(table: &Value) -> Vec<&str> {
    let rows = table["rows"].as_array().unwrap().iter();
    rows.filter(|row| row["adapted"] == true).map(|row| row["label"].as_str().unwrap()).collect()
}

#[test]
fn votas_tables_2_and_4_and_its_figure_5_share_their_runs() {
    let lab = with_clips();
    let (table, trained) = run_recipe(&lab, "vota-table-2", "");
    assert_eq!((column(&table["rows"], "label"), trained), (column(&table["published"]["rows"], "label"), 12));
    assert_eq!(adapted(&table), ["RE-BART", "NACON", "BERSON+CLIP-ViL", "SVO", "MHAONet-video"]);
    for file in ["txt", "md", "tex"].map(|end| lab.read(&format!("hvo-data/tables/vota-table-2.{end}"))) {
        assert!(
            ["NACON (adapted)", "On the test split", "leaves out 1 other for missing clips"]
                .iter()
                .all(|part| file.contains(part))
        );
    }
    assert!(lab.read("hvo-data/report/index.html").contains("nacon (adapted)"));

    let (table, trained) = run_recipe(&lab, "vota-table-4", "");
    assert_eq!((column(&table["rows"], "label"), trained), (column(&table["published"]["rows"], "label"), 5));
    assert!(!lab.read("hvo-data/report/index.html").contains("Sweeps"));
    let (table, trained) = run_recipe(&lab, "vota-figure-5", "");
    assert_eq!((&table["split"], trained), (&json!("validation"), 7));
    let page = lab.read("hvo-data/report/index.html");
    assert!(
        ["by lambda", "by sigma", "PMR, %", "<th>0.6</th>", "<th>0.01</th>"].iter().all(|part| page.contains(part))
    );
}

#[test]
fn votas_table_3_has_its_own_dataset() {
    let lab = with_clips();
    lab.write("short.toml", "dataset.recipeqa.filters = { min_steps = 2, drop_headlines = false }");
    let (table, trained) = run_recipe(&lab, "vota-table-3", "short.toml");
    assert_eq!((&table["datasets"][0]["name"], trained), (&json!("recipeqa"), 8));
}

#[test]
fn the_pairwise_papers_tables_share_their_runs() {
    let lab = with_clips();
    lab.write("frames.toml", "dataset.pairwise.filters.categories = []\nmedia.picture = 'own'");
    for (recipe, runs) in [("pairwise-table-2", 11), ("pairwise-table-3", 0)] {
        let (table, trained) = run_recipe(&lab, recipe, "frames.toml");
        assert_eq!((column(&table["rows"], "label"), trained), (column(&table["published"]["rows"], "label"), runs));
        assert_eq!(adapted(&table).len(), 4);
        assert!(table["rows"].as_array().unwrap().iter().all(|row| row["scores"]["pairs"]["f1"]["mean"].is_number()));
    }
}

#[test]
fn the_best_recipe_runs_under_several_seeds_that_share_their_pre_training() {
    let (table, trained) = run_recipe(&with_clips(), "best", "--set seeds=[42,7]");
    assert_eq!((column(&table["rows"], "seeds"), trained), (json!([2, 2, 2]), 8));
    assert_eq!(table["rows"][2]["runs"], json!(["joint", "joint-seed-7"]));
}

#[test]
fn a_dry_run_lists_what_is_missing_and_a_real_one_stops_before_any_work() {
    let lab = Lab::new();
    let needs = |size: &str| lab.json(&format!("run vota-table-2 {size} --dry-run"))["needs"].take();
    let paper = needs("paper");
    let cpu = needs("cpu");
    let inputs = column(&paper["missing"], "input").to_string();
    assert!(
        ["nothing to start from", "psgs_w100.tsv.gz", "facebook/bart-large"].iter().all(|input| inputs.contains(input))
    );
    assert!(paper["disk_bytes"].as_u64() > cpu["disk_bytes"].as_u64() && cpu["disk_bytes"].as_u64() > Some(0));
    lab.ok("run vota-table-2 --dry-run")
        .says("table vota-table-2")
        .says("Source: wikiHow's articles")
        .says("of disk space");
    lab.fails("run vota-table-2", 1, "--set run.pretrain.corpus=FILE");
    assert!(!lab.path("hvo-data").exists());

    let lab = with_clips();
    lab.fails("run vota-table-2 tiny.toml mine.toml --require text", 1, "has only text, and nacon reads images");
    assert!(!lab.path("hvo-data/runs").exists());
    lab.fails("train svo --pipeline tiny.toml", 1, "svo reads images or clips");
    for (rows, cause) in [
        ("{ run = 'vtoa' }", "vtoa is neither"),
        ("{ run = 'vota' }, { run = 'vota' }", "two rows are named vota"),
        ("{ run = 'pairwise', with = ['vota'], combine = 'average' }", "vota gives none"),
        ("{ run = 'vota', combine = 'average' }", "combine needs other runs"),
    ] {
        lab.write("slip.toml", format!("table.mine.rows = [{rows}]"));
        lab.fails("run slip.toml --dry-run", 2, cause).says("in [table.mine]");
    }

    let lab = Lab::new();
    lab.write_records("steps.jsonl", noise_records(0..9));
    lab.ok("import steps.jsonl");
    lab.ok("run pairwise-table-2 --dry-run").says("pairwise would be empty, with 9 procedures rejected as category");
    assert!(!lab.ok("run best --require text --dry-run").stdout.contains("would be empty"));
}

/// A safetensors file with 3 regions of 5 features for each image.
fn regions_of(pictures: &[String]) -> Vec<u8> {
    let mut header = json!({"__metadata__": {"detector": "none"}});
    let mut data = Vec::new();
    for picture in pictures {
        for (part, width) in [("features", 5), ("boxes", 4)] {
            let start = data.len();
            data.extend(picture.bytes().take(3 * width).flat_map(|byte| (f32::from(byte) / 128.0).to_le_bytes()));
            header[format!("{picture}.{part}")] =
                json!({"dtype": "F32", "shape": [3, width], "data_offsets": [start, data.len()]});
        }
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn assert_scores_follow_the_file_of_regions(lab: &Lab, flags: &str, pictures: &[String]) {
    lab.write("one.toml", "run.uniter = { model = 'uniter' }");
    let line = format!("run mine.toml one.toml {}", flags.replace("--dataset pairwise", ""));
    let scoring = || {
        let stages = lab.json(&line)["stages"].take();
        stages.as_array().unwrap().iter().find(|stage| stage["stage"] == "eval uniter").unwrap()["state"].clone()
    };
    scoring();
    assert_eq!(scoring(), "up-to-date");
    let more = [pictures, &["another-picture-of-as-many-letters".into()]].concat();
    lab.write("regions.safetensors", regions_of(&more));
    assert_eq!(scoring(), "done");
}

#[test]
fn regions_from_a_file_take_the_place_of_the_picture_encoder() {
    let lab = with_clips();
    lab.ok("import steps.jsonl");
    lab.write("hvo-data/hvo.toml", "include_seen = true");
    lab.ok("build --pipeline mine.toml");
    lab.ok("export --dataset pairwise --format benchmark --out benchmark --pipeline tiny.toml");
    let line = &records_in(&lab.read("benchmark/test.jsonl"))[0];
    assert!(
        [&line["features"], &line["steps"][0]["image"]]
            .iter()
            .all(|file| lab.path("benchmark").join(file.as_str().unwrap()).exists())
    );

    let pictures: Vec<String> =
        lab.files("benchmark/media").keys().map(|file| file.with_extension("").display().to_string()).collect();
    let flags = "--dataset pairwise --pipeline tiny.toml --set baselines.regions=regions.safetensors --set baselines.inputs.vision_encoder=no/such";
    lab.write("regions.safetensors", regions_of(&pictures[1..]));
    lab.fails(&format!("train uniter {flags}"), 1, &format!("there is no tensor {}.features", pictures[0]));
    lab.write("regions.safetensors", regions_of(&pictures));
    for model in ["lxmert", "uniter", "berson-clip-vil", "mhaonet"] {
        lab.ok(&format!("train {model} {flags}"));
        assert_eq!(lab.json(&format!("eval {model}"))["all"]["n"], 3);
    }
    assert_scores_follow_the_file_of_regions(&lab, flags, &pictures);
    let elsewhere =
        lab.command("eval uniter --workspace ../hvo-data").current_dir(lab.path("benchmark")).spawn().unwrap();
    crate::support::Ran::of(elsewhere).ok();
    lab.fails("train uniter --set uniter.grid=5", 1, "uniter.grid is 2, not 5");
    lab.fails("train lxmert --run other --init uniter --pipeline tiny.toml", 1, "whose weights do not fit");
}
