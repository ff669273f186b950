//! Checks on real pages, clips and procedures, with real encoders. `make check-real` runs them and names the data.

mod narrated;
mod partial_orders;
mod vlogs;

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::video::assert_matches_a_full_decode;
use crate::support::{Lab, Ran, records_in, wait_until};

fn shared(relative: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HVO_SHARED").expect("run this with `make check-real`")).join(relative)
}

/// Runs hvo with the caller's environment, so that it finds or downloads the real encoders.
fn with_encoders(lab: &Lab, line: &str) -> Value {
    let mut command = lab.command(&format!("{line} --pipeline cpu --json"));
    Ran::of(command.env_clear().envs(std::env::vars_os()).stderr(Stdio::inherit()).spawn().unwrap()).ok().json()
}

/// Ends with the test.
struct Process(Child);

/// The saved pages as a site on loopback.
struct SavedSite {
    _server: Process,
    sitemap: String,
}

impl SavedSite {
    fn serve(flags: &[&str]) -> Self {
        let mut server = Command::new("python3")
            .arg(shared("tools/serve_pages.py"))
            .args(flags)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let sitemap = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { _server: Process(server), sitemap }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs the shared data"]
fn saved_pages_parse_as_expected() {
    let lab = Lab::new();
    let mut steps_checked = 0;
    for expected in records_in(&std::fs::read_to_string(shared("data/wikihow-pages/expected.jsonl")).unwrap()) {
        let file = expected["file"].as_str().unwrap();
        let ran = lab.run(&format!("parse '{}'", shared("data/wikihow-pages").join(file).display()));
        if expected["kind"] != "article" {
            println!(
                "{file}: {}",
                ran.stderr.rsplit(".html: ").next().filter(|_| ran.code == Some(1)).unwrap_or("read").trim()
            );
            assert!(
                expected["kind"] == "unjudged" || (ran.code == Some(1) && ran.stderr.contains("not an article")),
                "{file}"
            );
            continue;
        }
        let procedures = ran.ok().records();
        let sections: Vec<&Vec<Value>> =
            procedures.iter().map(|procedure| procedure["steps"].as_array().unwrap()).collect();
        let lengths = json!(sections.iter().map(|steps| steps.len()).collect::<Vec<_>>());
        assert!(expected["sections"].is_null() || expected["sections"] == lengths, "{file}");
        let kind = expected["structure"].as_str().unwrap().trim_end_matches('s');
        assert!(
            procedures.iter().all(|procedure| procedure["kind"] == kind && procedure["url"] == expected["url"]),
            "{file}"
        );

        let wanted = expected["steps"].as_array().unwrap();
        let steps: Vec<&Value> = sections.into_iter().flatten().collect();
        assert_eq!(steps.len(), wanted.len(), "{file}");
        for (step, wanted) in steps.into_iter().zip(wanted) {
            let headline = step["headline"].as_str().unwrap_or_default();
            // The expectation stops at the inner bold of <b><b class="whb">Snapchat</b>を開く</b>; the page wins.
            let page_wins = (wanted["headline"] == "Snapchat") && headline == "Snapchatを開く";
            assert!(wanted["headline"].is_null() || wanted["headline"] == headline || page_wins, "{file}: {step}");
            assert_eq!(
                (&step["video"], step["image"].is_string()),
                (&wanted["video"], wanted["has_image"] == true),
                "{file}"
            );
            let text = format!("{headline}{}", step["text"]);
            let junk = ["Research source", "出典文献", "WH.", "smallUrl", "Advertisement"]
                .iter()
                .find(|junk| text.contains(**junk));
            assert_eq!(junk, None, "{file}: {text}");
            steps_checked += 1;
        }
    }
    assert_eq!(steps_checked, 1_633);
}

#[test]
#[ignore = "needs the shared data"]
fn faults_lose_nothing_and_a_crawl_for_clips_saves_requests() {
    for (faults, flags, fetched, saved) in [(&["--faults"][..], "", 1_544, 53), (&[], "--require video", 385, 1_212)] {
        let site = SavedSite::serve(faults);
        let crawled = Lab::new().json(&format!("crawl {} --delay 0 {flags}", site.sitemap));
        let counts = ["procedures", "failed", "media_fetched", "media_not_needed"].map(|key| &crawled[key]);
        assert_eq!(counts, [307, 3, fetched, saved], "{faults:?} {flags}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn saved_pages_are_crawled_built_and_trained_on() {
    let lab = Lab::new();
    let site = SavedSite::serve(&[]);
    let crawled = lab.json(&format!("crawl {} --delay 0", site.sitemap));
    println!("crawl: {crawled}");
    assert_eq!([&crawled["articles_fetched"], &crawled["failed"], &crawled["waiting"]], [101, 3, 0]);
    println!("{}", lab.ok("build --split 8:1:1").stdout);
    // Two frames a clip keep the check short. The media are stand-ins, so no score here means anything.
    lab.ok("build --set media.frames=2");
    // Most of these pages are Japanese, which the small encoder does not know.
    lab.write("hvo-data/hvo.toml", "any_language = true");
    for model in ["vota", "pairwise"] {
        assert_eq!(with_encoders(&lab, &format!("train {model} --max-steps 3"))["steps"], 3);
        assert!(with_encoders(&lab, &format!("eval {model}"))["all"]["n"].as_u64() > Some(0));
    }
}

#[test]
#[ignore = "needs the shared data"]
fn every_shared_video_matches_a_full_decode() {
    for (folder, count) in [("data/bench-clips", 10), ("data/videos", 45)] {
        let files = walkdir::WalkDir::new(shared(folder))
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let decibels: Vec<f64> =
            files.filter_map(|file| assert_matches_a_full_decode(&Lab::new(), file.path(), None)).collect();
        let identical = decibels.iter().filter(|lowest| lowest.is_infinite()).count();
        println!(
            "{folder}: {identical} of {count} identical, lowest PSNR {:.1} dB",
            decibels.iter().copied().fold(f64::INFINITY, f64::min)
        );
        assert_eq!(decibels.len(), count);
    }
}

#[test]
#[ignore = "needs the shared data"]
fn joint_and_the_papers_models_learn_youcook2() {
    let lab = Lab::new();
    lab.ok(&format!("import '{}'", shared("data/procedures/youcook2/procedures.jsonl").display()));
    lab.ok("build --require image");
    for model in ["joint", "vota", "pairwise"] {
        with_encoders(&lab, &format!("train {model}"));
        println!("{}", lab.ok(&format!("eval {model}")).stdout);
        let all = &with_encoders(&lab, &format!("eval {model}"))["all"];
        assert!(all["n"] == 75 && all["tau"].as_f64() >= Some(0.55), "{model}: {all}");
    }
}

const TEA: &str =
    "Drink the tea.\nFill the kettle with water.\nPour the boiling water over the tea bag.\nBoil the water.\n";

#[test]
#[ignore = "needs the real language model"]
fn the_default_language_model_orders_steps() {
    let lab = Lab::new();
    lab.write("steps.txt", TEA);
    let found = with_encoders(&lab, "order steps.txt --title 'How to Make Tea'");
    assert_eq!(found["procedures"][0]["order"], json!([1, 3, 2, 0]));
}

/// The model is too small to order steps when it is asked. This checks the protocol, and not the answers.
#[test]
#[ignore = "needs llama.cpp and a model for it"]
fn llama_cpp_is_asked_with_its_key_and_its_refusals_are_named() {
    let lab = Lab::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = Command::new("llama-server");
    server.arg("--model").arg(std::env::var_os("HVO_GGUF").expect("run this with `make check-real`"));
    server.args(
        format!("--host 127.0.0.1 --port {port} --alias small --api-key key --ctx-size 1024 --parallel 4").split(' '),
    );
    let _server = Process(server.stderr(std::fs::File::create(lab.path("log")).unwrap()).spawn().unwrap());
    wait_until(|| lab.read("log").contains("listening on"));
    let ask = |key: &str, line: &str| {
        let mut command = lab.command(&format!("{line} --model http://127.0.0.1:{port} --json"));
        Ran::of(command.env("HVO_API_KEY", key).spawn().unwrap())
    };

    let foods = records_in(&std::fs::read_to_string(shared("data/procedures/wikihow-food.jsonl")).unwrap());
    let is_short = |record: &Value| record["split"] == "validation" && record["steps"].as_array().unwrap().len() == 3;
    lab.write_records("steps.jsonl", foods.into_iter().filter(is_short).take(4));
    lab.ok("import steps.jsonl");
    lab.ok("build --require text");
    let replies = ask("key", "train language-model").ok().json()["validation"]["replies"].take();
    println!("llama.cpp's replies: {replies}");
    assert!(replies["bad"].as_u64() < replies["n"].as_u64());
    assert!(lab.read("hvo-data/runs/language-model/model/model.json").contains("/v1#small"));

    lab.write("steps.txt", TEA);
    assert_eq!(ask("wrong", "order steps.txt").says("HVO_API_KEY").code, Some(1));
    image::RgbImage::new(8, 8).save(lab.path("a.png")).unwrap();
    lab.write_records("seen.jsonl", [json!({"steps": ["Boil.", {"text": "Pour.", "image": "a.png"}]})]);
    assert_eq!(ask("key", "order seen.jsonl").says("inputs.vision").code, Some(1));
}

/// The lists of steps that their sites' scrapers give have headings among them, and cut some steps otherwise. So a page
/// is right if its text is theirs with only parts left out, in about as many steps.
#[test]
#[ignore = "needs the shared data"]
fn recipe_pages_give_their_steps() {
    let lab = Lab::new();
    let folder = shared("data/formats/recipe-pages");
    let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>();
    let mut exact = 0;
    for page in records_in(&std::fs::read_to_string(folder.join("expected.jsonl")).unwrap()) {
        let file = page["file"].as_str().unwrap();
        let records = lab.ok(&format!("parse '{}'", folder.join(file).display())).records();
        let steps = records.iter().flat_map(|record| record["steps"].as_array().unwrap());
        let found: Vec<String> = steps.map(|step| letters(step["text"].as_str().unwrap())).collect();
        let expected: Vec<String> =
            page["steps"].as_array().unwrap().iter().map(|step| letters(step.as_str().unwrap())).collect();
        let mut rest = expected.iter().flat_map(|step| step.chars());
        let is_theirs = found.concat().chars().all(|letter| rest.any(|other| other == letter));
        let is_about_as_long = 3 * found.len() >= 2 * expected.len() && found.len() <= expected.len();
        assert!(is_theirs && is_about_as_long, "{file}: {found:?}");
        exact += usize::from(found == expected);
    }
    assert_eq!(exact, 30);
}
