//! From the store to shards: cutting, curating, writing, and what survives damage and kills.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde_json::{Value, json};

use crate::support::site::{Site, fixture};
use crate::support::video::{ffmpeg, make_video, psnr};
use crate::support::{Lab, Ran, noise_records, wait_until};

/// Each sample of a dataset by key: its members by extension, in the order stored.
type Samples = Vec<(String, Vec<(String, Vec<u8>)>)>;

fn samples(lab: &Lab, dataset: &str) -> Samples {
    let mut samples = Samples::new();
    for shard in lab.files(&format!("hvo-data/datasets/{dataset}/data")).values() {
        for mut member in tar::Archive::new(&shard[..]).entries().unwrap().flatten() {
            let name = member.path().unwrap().display().to_string();
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).unwrap();
            let (key, extension) = name.split_once('.').unwrap();
            if samples.last().is_none_or(|(last, _)| last != key) {
                samples.push((key.into(), Vec::new()));
            }
            samples.last_mut().unwrap().1.push((extension.into(), bytes));
        }
    }
    samples
}

fn json_of(members: &[(String, Vec<u8>)]) -> Value {
    serde_json::from_slice(&members[0].1).unwrap()
}

/// Each rejected procedure's reason, by id.
fn rejected(lab: &Lab, dataset: &str) -> Value {
    let entries = lab.json("stats --rejected")["datasets"][dataset]["rejections"].take();
    entries.as_array().unwrap().iter().map(|entry| (entry["id"].as_str().unwrap(), entry["reason"].clone())).collect()
}

pub fn crawled() -> Lab {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    lab.ok(&format!("crawl {} --delay 0", site.url("/sitemap.xml")));
    lab.write(
        "hvo-data/hvo.toml",
        "media = { frames = 4, frame_size = 64, picture_size = 80 }\ndataset.wikihvo.shard_megabytes = 0.3",
    );
    lab
}

#[test]
fn shards_are_the_same_bytes_at_any_jobs_from_any_host_and_after_kills() {
    let one = crawled();
    let many = crawled();
    one.ok("build --jobs 1 --mp4");
    assert!(one.read("hvo-data/datasets/wikihvo/manifest.json").contains(r#""format": 2,"#));
    for entries in [5, 60] {
        let mut child = many.command("build --jobs 3 --mp4").spawn().unwrap();
        wait_until(|| many.path("hvo-data/cache/media").read_dir().is_ok_and(|folders| folders.count() >= entries));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    many.ok("build --jobs 3 --mp4");
    for dataset in ["wikihvo", "pairwise"] {
        let shards = format!("hvo-data/datasets/{dataset}/data");
        assert!(one.files(&shards) == many.files(&shards));
    }
    assert_eq!(one.json("stats"), many.json("stats"));
}

#[test]
fn shards_have_the_shape_that_loaders_need_and_tell_no_order() {
    let lab = crawled();
    lab.ok("build");
    let all = samples(&lab, "wikihvo");
    let mut positions = BTreeMap::<String, Vec<u64>>::new();
    assert_eq!(all.iter().map(|(key, _)| key).collect::<BTreeSet<_>>().len(), 140);
    for (key, members) in &all {
        assert!(key.bytes().all(|byte| byte.is_ascii_hexdigit()));
        assert_eq!(
            members.iter().map(|(extension, _)| extension).collect::<Vec<_>>(),
            ["json", "jpg", "f00.jpg", "f01.jpg", "f02.jpg", "f03.jpg"]
        );
        let step = json_of(members);
        assert!(
            step["seconds"].is_f64()
                && step.as_object().unwrap().len() == 9
                && !step.as_object().unwrap().values().any(Value::is_null)
        );
        positions.entry(step["procedure"].to_string()).or_default().push(step["position"].as_u64().unwrap());
    }
    assert!(positions.values().filter(|stored| stored.is_sorted()).count() < 8);

    let train: Vec<usize> = lab
        .files("hvo-data/datasets/wikihvo/data")
        .iter()
        .filter(|(name, _)| name.to_string_lossy().starts_with("train"))
        .map(|(_, shard)| shard.len())
        .collect();
    assert!(train.len() > 2 && 2 * train.iter().min().unwrap() > *train.iter().max().unwrap(), "{train:?}");
    assert!(lab.read("hvo-data/datasets/wikihvo/README.md").contains("| Tasks |"));
}

#[test]
fn pairs_are_all_or_adjacent_with_true_and_balanced_labels() {
    let lab = Lab::new();
    lab.write_records("a.jsonl", noise_records(0..41));
    lab.ok("import a.jsonl");
    // Ten each of 3, 4 and 5 steps, and eleven of 2.
    for (scope, count, furthest) in [("all", 201, 4), ("adjacent", 101, 1)] {
        let built = lab.json(&format!("build --require text --split 1:0:0 --set dataset.pairwise.pairs={scope}"));
        assert_eq!(built["datasets"]["pairwise"]["splits"]["train"]["pairs"], count);
        let steps: BTreeMap<String, Value> =
            samples(&lab, "pairwise").into_iter().map(|(key, members)| (key, json_of(&members))).collect();
        let table = lab.read("hvo-data/datasets/pairwise/pairs.csv");
        let mut wrong_way = 0;
        let mut distances = Vec::new();
        for row in table.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
            let [first, second] = [&steps[row[1]], &steps[row[2]]].map(|step| step["position"].as_u64().unwrap());
            assert_eq!((&steps[row[1]]["procedure"], row[3] == "1"), (&steps[row[2]]["procedure"], first > second));
            wrong_way += usize::from(first > second);
            distances.push(first.abs_diff(second));
        }
        assert_eq!(
            (distances.len(), distances.iter().max(), (2 * wrong_way).abs_diff(count)),
            (count, Some(&furthest), 1)
        );
        assert_eq!(lab.files("hvo-data/datasets/pairwise/data").len(), 1, "an empty split has no shard");
    }
}

#[test]
fn timed_steps_are_cut_exactly_and_play_as_mp4() {
    let lab = Lab::new();
    make_video(&lab, "whole.mp4", 6.0, "-g 40 -crf 10");
    let step = |start: Value, end: Value| json!({"text": "go", "video": "whole.mp4", "start": start, "end": end});
    let timed = [step(json!(0.4), json!(1.4)), step(json!(2), Value::Null), step(json!(4.6), Value::Null)];
    let untimed = [step(json!(1), Value::Null), step(Value::Null, Value::Null)];
    let late = [step(json!(1), Value::Null), step(json!(30), Value::Null)];
    lab.write_records(
        "a.jsonl",
        [
            json!({"id": "timed", "steps": timed}),
            json!({"id": "untimed", "steps": untimed}),
            json!({"id": "late", "steps": late}),
        ],
    );
    lab.ok("import a.jsonl");
    lab.ok("build --split 1:0:0 --mp4 --set media.picture_size=72");
    assert_eq!(rejected(&lab, "wikihvo"), json!({"untimed": "untimed", "late": "unreadable-media"}));

    ffmpeg(&lab, "-i whole.mp4 -f rawvideo -pix_fmt rgb24 whole.rgb");
    let whole = std::fs::read(lab.path("whole.rgb")).unwrap();
    let frame_bytes = 128 * 72 * 3;
    for (_, members) in samples(&lab, "wikihvo") {
        let step = json_of(&members);
        let (first, last, seconds) =
            [(10, 35, 1.0), (50, 115, 2.6), (115, 150, 1.4)][step["position"].as_u64().unwrap() as usize];
        assert_eq!(step["seconds"], seconds);
        // A build does not enlarge this small video, and `frames` would.
        let span = format!("--size native --start {} --end {}", first as f64 / 25.0, last as f64 / 25.0);
        for (frame, (_, stored)) in lab.json(&format!("frames whole.mp4 --out f {span}"))["clips"][0]["frames"]
            .as_array()
            .unwrap()
            .iter()
            .zip(&members[2..18])
        {
            assert!(std::fs::read(lab.path(frame["file"].as_str().unwrap())).unwrap() == *stored);
        }
        lab.write("cut.mp4", &members[18].1);
        ffmpeg(&lab, "-i cut.mp4 -vsync passthrough -f rawvideo -pix_fmt rgb24 cut.rgb");
        let cut = std::fs::read(lab.path("cut.rgb")).unwrap();
        let likeness = |from: usize| psnr(&cut, &whole[from * frame_bytes..][..(last - first) * frame_bytes]);
        assert!(likeness(first) > likeness(first - 1) + 3.0 && likeness(first) > 25.0, "{} dB", likeness(first));
        lab.fails("frames cut.mp4 --out f --start 9", 1, &format!("the video lasts {seconds:.2} s"));
    }
}

#[test]
fn a_steps_picture_is_its_own_or_else_the_middle_frame() {
    let lab = Lab::new();
    ffmpeg(
        &lab,
        "-f lavfi -i color=red:32x32:d=1 -f lavfi -i color=lime:32x32:d=1 -filter_complex [0]split[a][b];[a][1][b]concat=n=3 a.mp4",
    );
    ffmpeg(&lab, "-f lavfi -i color=blue:32x32 -frames 1 own.png");
    lab.write("b.mp4", std::fs::read(lab.path("a.mp4")).unwrap());
    lab.write("broken.png", "");
    let steps = json!([{"text": "x", "video": "a.mp4", "image": "own.png"}, {"text": "y", "video": "b.mp4", "image": "broken.png"}]);
    lab.write_records("a.jsonl", [json!({"steps": steps})]);
    lab.ok("import a.jsonl");
    let brightest_channels = |flags: &str| {
        lab.ok(&format!("build --split 1:0:0 {flags}"));
        let channel = |jpeg: &[u8]| {
            (0..3).max_by_key(|&channel| image::load_from_memory(jpeg).unwrap().into_rgb8()[(9, 9)][channel]).unwrap()
        };
        let by_position: BTreeMap<_, _> = samples(&lab, "pairwise")
            .iter()
            .map(|(_, members)| (json_of(members)["position"].as_u64(), channel(&members[1].1)))
            .collect();
        by_position.into_values().collect::<Vec<_>>()
    };
    assert_eq!([brightest_channels(""), brightest_channels("--set media.picture=middle-frame")], [[2, 1], [1, 1]]);

    // A medium that is not required is stored only if every kept step has it.
    assert_eq!(
        lab.json("build --split 1:0:0 --require text")["datasets"]["wikihvo"]["contents"],
        json!({"text": true, "picture": true, "frames": true})
    );
    lab.write_records("b.jsonl", noise_records(0..1));
    lab.ok("import b.jsonl");
    lab.fails("build --split 1:0:0 --require text", 1, "would find it without images");
    lab.ok("build --split 1:0:0 --require text --allow-fewer")
        .says("wikihvo: text for every step")
        .says("only some kept steps have");
}

#[test]
fn each_filter_gives_its_reason() {
    let lab = Lab::new();
    for (name, source) in [("a", "testsrc2"), ("b", "testsrc"), ("black", "color"), ("still", "smptebars")] {
        ffmpeg(&lab, &format!("-f lavfi -i {source}=size=64x64:duration=1 {name}.mp4"));
    }
    make_video(&lab, "long.mp4", 3.0, "");
    lab.write("again.mp4", std::fs::read(lab.path("a.mp4")).unwrap());
    let step = |text: &str, clip: &str| json!({"headline": text, "video": format!("{clip}.mp4")});
    let with = |id: &str, second: Value| json!({"id": id, "language": "en-GB", "categories": ["Food"], "steps": [step("Step 1: Chop it up", "a"), second]});
    let changed = |mut record: Value, key: &str, value: Value| {
        record[key] = value;
        record
    };
    let fine = || step("2. Fry it well", "b");
    let german = json!([
        step("Schneiden Sie die Zwiebeln nicht zu klein", "a"),
        step("Braten Sie sie dann mit etwas Butter an", "b")
    ]);
    lab.write_records(
        "a.jsonl",
        [
            with("kept", fine()),
            changed(with("garden", fine()), "categories", json!(["Garden"])),
            changed(changed(with("german", fine()), "language", Value::Null), "steps", german),
            with("terse", step("Fry", "b")),
            with("long", step("Fry it well", "long")),
            with("blank", step("Fry it well", "black")),
            with("frozen", step("Fry it well", "still")),
            with("twice", step("Fry it well", "again")),
            with("closing", step("Finished!", "b")),
            with("number", step("Step 2", "b")),
        ],
    );
    lab.ok("import a.jsonl");
    lab.ok("build --split 1:0:0");
    let by_default =
        json!({"number": "missing-text", "blank": "blank-clip", "twice": "repeated-clip", "closing": "too-few-steps"});
    assert_eq!(rejected(&lab, "wikihvo"), by_default);

    let filters =
        "categories = ['food']\nlanguages = ['en']\nmin_words = 2\nmax_clip_seconds = 2\nreject_frozen_clips = true";
    lab.write("strict.toml", format!("[dataset.wikihvo.filters]\n{filters}"));
    lab.ok("build --split 1:0:0 --pipeline strict.toml");
    let reasons = json!({
        "garden": "category", "german": "language", "terse": "text-length", "long": "clip-length", "blank": "blank-clip",
        "frozen": "frozen-clip", "twice": "repeated-clip", "closing": "too-few-steps", "number": "missing-text",
    });
    assert_eq!(rejected(&lab, "wikihvo"), reasons);
    let headlines: BTreeSet<String> = samples(&lab, "wikihvo")
        .iter()
        .map(|(_, members)| json_of(members)["headline"].as_str().unwrap().into())
        .collect();
    assert_eq!(Vec::from_iter(headlines), ["Chop it up", "Fry it well"]);
}

#[test]
fn dropping_a_step_keeps_the_rest_and_renumbers_the_alternatives() {
    let lab = Lab::new();
    let steps = json!(["a", {"image": "none.jpg"}, "c", "d"]);
    lab.write_records("a.jsonl", [json!({"id": "p", "split": "test", "steps": steps, "alternatives": [[3, 1, 0, 2]]})]);
    lab.ok("import a.jsonl");
    lab.ok("build --require text --set dataset.wikihvo.on_missing=drop-step").says("pairwise is empty");
    lab.ok("export --format jsonl --out out");
    let expected = json!({"id": "p", "group": "p", "split": "test", "steps": [{"headline": "a"}, {"headline": "c"}, {"headline": "d"}], "alternatives": [[2, 0, 1]]});
    assert_eq!(crate::support::records_in(&lab.read("out/procedures.jsonl")), [expected]);

    lab.fails("build", 1, "it was built with --require text. Nothing was replaced");
    assert_eq!(lab.json("stats")["datasets"]["wikihvo"]["splits"]["test"]["steps"], 3);
}

#[test]
fn a_rebuild_decodes_nothing_again_and_a_failed_one_leaves_the_last_dataset() {
    let lab = crawled();
    let first = lab.json("build");
    std::fs::rename(lab.path("hvo-data/blobs"), lab.path("blobs")).unwrap();
    lab.ok("build --split 1:1:1 --set dataset.wikihvo.filters.min_steps=4");
    assert_eq!(lab.json("build"), first);
    std::fs::rename(lab.path("blobs"), lab.path("hvo-data/blobs")).unwrap();

    // The first fails in a worker, and the second while it writes shards.
    for (bytes, line) in
        [(100_000, "build --set media.frames=64 --set media.frame_size=400"), (150_000, "build --seed 1")]
    {
        assert_eq!(Ran::of(lab.with_small_disk(bytes, line).spawn().unwrap()).says("cannot write").code, Some(1));
        assert_eq!(lab.json("stats"), first);
    }
    lab.ok("verify");

    lab.write("stats.json", first.to_string());
    lab.ok("stats --check stats.json");
    lab.ok("build --set dataset.wikihvo.filters.max_steps=5");
    lab.fails("stats --check stats.json", 1, "wikihvo.rejected.too-many-steps: expected none, found 1");
}

#[test]
fn verify_finds_a_flipped_byte_and_its_remedy_works() {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    lab.write("hvo-data/hvo.toml", "split.ratio = '1:0:0'");
    lab.ok(&format!("crawl {} --delay 0", site.url("/Boil-an-Egg")));
    let built = lab.json("build");
    type Locate<'a> = &'a dyn Fn(&[u8]) -> usize;
    let flip = |file: String, at: Locate| {
        let mut bytes = std::fs::read(lab.path(&file)).unwrap();
        let at = at(&bytes);
        bytes[at] ^= 1;
        lab.write(&file, bytes);
    };
    let first_in = |folder: &str| format!("{folder}/{}", lab.files(folder).keys().next().unwrap().display());
    let find =
        |needle: &'static [u8], past: usize| move |bytes: &[u8]| memchr::memmem::find(bytes, needle).unwrap() + past;
    let cases: [(String, Locate, &str, &[&str]); 4] = [
        (first_in("hvo-data/datasets/wikihvo/data"), &|bytes| bytes.len() / 2, "run `hvo build` again", &["build"]),
        (first_in("hvo-data/blobs"), &|bytes| bytes.len() / 2, "--mend", &["verify --mend", "crawl --delay 0"]),
        (
            "hvo-data/store.sqlite".into(),
            &find(b"Fill a small pot with water.\",\"text", 0),
            "--reparse",
            &["crawl --reparse"],
        ),
        // zstd's magic number starts the stored page.
        (
            "hvo-data/store.sqlite".into(),
            &find(b"\x28\xb5\x2f\xfd", 300),
            "--mend",
            &["verify --mend", "crawl --delay 0"],
        ),
    ];
    for (file, at, remedy, commands) in cases {
        flip(file, at);
        lab.fails("verify", 1, "found damage").says(remedy).says("1 problem.");
        commands.iter().for_each(|command| drop(lab.ok(command)));
        lab.ok("verify").says("0 problems");
        assert_eq!(lab.json("build"), built);
    }
}
