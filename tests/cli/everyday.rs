//! `init`, `run`, `doctor`, `gc` and `completions`.

use serde_json::json;

use crate::build::crawled;
use crate::support::site::{Site, fixture};
use crate::support::{Lab, column, noise_records};

/// The stages that were done, or are due.
fn work(lab: &Lab, line: &str) -> String {
    let stages = lab.json(line)["stages"].take();
    let due = stages.as_array().unwrap().iter().filter(|stage| stage["state"] != "up-to-date");
    due.map(|stage| stage["stage"].as_str().unwrap()).collect::<Vec<_>>().join(", ")
}

#[test]
fn run_does_every_stage_that_is_out_of_date_and_no_other() {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("plan/steps.jsonl", noise_records(0..40));
    let plan = |epochs: u8| {
        let runs = format!(
            "[run.a]\nmodel = 'vota'\ninit = 'z'\n[run.pairs]\nmodel = 'pairwise'\n\
             [run.z]\nmodel = 'pretrain'\nset = {{ 'pretrain.train.epochs' = {epochs} }}"
        );
        lab.write("plan/plan.toml", format!("sources.import = ['steps.jsonl']\n{runs}"));
    };
    let run = "run tiny.toml plan/plan.toml --require text";
    let everything = "import steps, build, train pairs, eval pairs, train z, eval z, train a, eval a, report";
    plan(1);
    assert_eq!(work(&lab, &format!("{run} --dry-run")), everything);
    assert!(!lab.path("hvo-data").exists());
    assert_eq!([work(&lab, run), work(&lab, run)], [everything, ""]);

    plan(2);
    let retrained = "train z, eval z, train a, eval a, report";
    assert_eq!([work(&lab, &format!("{run} --dry-run")), work(&lab, run)], [retrained; 2]);
    assert!(lab.path("hvo-data/runs/.outdated/z-1/model/weights.safetensors").exists());

    // Saved again, and the same.
    lab.write_records("plan/steps.jsonl", noise_records(0..40));
    assert_eq!(work(&lab, run), "import steps");
    std::fs::remove_dir_all(lab.path("hvo-data/datasets/pairwise")).unwrap();
    assert_eq!(work(&lab, run), "build");
    std::fs::remove_dir_all(lab.path("hvo-data/report")).unwrap();
    assert_eq!(work(&lab, run), "report");
    lab.write_records("plan/steps.jsonl", noise_records(0..50));
    assert_eq!(work(&lab, run), everything);

    lab.write("circle.toml", "[run.a]\nmodel = 'vota'\ninit = 'a'");
    lab.fails("run circle.toml", 2, "form a circle");
    lab.write("wrong.toml", "[run.a]\nmodel = 'vota'\nset = { vota.lamda = 1 }");
    lab.fails("run wrong.toml", 2, "in [run.a]: there is no setting vota.lamda");
}

#[test]
fn init_writes_settings_that_run_takes_from_a_site_to_three_models() {
    let lab = Lab::new();
    let site = Site::serve(fixture);
    lab.write_tiny_pipeline();
    lab.fails("run", 1, "nothing to start from");
    assert_eq!(lab.json("init --size cpu")["size"], "cpu");
    lab.fails("init", 1, "exists already");
    lab.ok("doctor --set vota.inputs.text_encoder=no/such")
        .says("MiniLM")
        .says("no/such is not downloaded")
        .says("hvo prefetch");

    // Every line that is offered is a true setting.
    let template = lab.read("hvo-data/hvo.toml");
    lab.write("all.toml", regex::Regex::new(r"(?m)^#(\S)").unwrap().replace_all(&template, "$1").as_bytes());
    lab.ok("doctor --pipeline all.toml");

    let crawl = format!("crawl = ['{}']", site.url("/sitemap.xml"));
    let edited = template.replace("#delay = 3.0", "delay = 0").replace("#frames = 16", "frames = 2");
    lab.write("hvo-data/hvo.toml", edited.replace("[sources]\n", &format!("[sources]\n{crawl}\n")));
    assert_eq!(
        work(&lab, "run tiny.toml"),
        "crawl, build, train joint, eval joint, train pairwise, eval pairwise, train vota, eval vota, report"
    );
    let asked = site.log().len();
    assert_eq!((work(&lab, "run tiny.toml"), site.log().len()), (String::new(), asked));
    assert_eq!(lab.json("gc")["bytes"], 0);
}

#[test]
fn doctor_fails_on_a_folder_that_cannot_be_written() {
    let lab = Lab::new();
    let checks = lab.json("doctor")["checks"].take();
    let trials = ["transfers", "products", "attention", "convolution", "optimizer", "all-reduce"];
    let names = [&["FFmpeg", "libtorch", "CUDA"][..], &trials, &["model", "model", "disk"]].concat();
    assert_eq!(column(&checks, "name"), json!(names));
    lab.write("file", "");
    lab.fails("doctor --workspace file/below", 1, "found a fault").says("name another folder");
}

#[test]
fn gc_frees_only_what_nothing_refers_to() {
    let lab = crawled();
    let built = lab.json("build --set media.frames=2");
    let blobs = lab.files("hvo-data/blobs").len();
    lab.write("hvo-data/blobs/notes.txt", "mine");
    assert_eq!(lab.json("gc")["bytes"], 0);

    lab.sql("DELETE FROM procedures WHERE id = 'Cook-Rice-1'");
    lab.write("hvo-data/datasets/.hvo-partial/data/train.tar", "half");
    let found = lab.json("gc --dry-run")["found"].take();
    let cached = lab.files("hvo-data/cache/media").len();
    assert_eq!(lab.files("hvo-data/blobs").len(), blobs + 1);
    assert_eq!(lab.json("gc")["found"], found);
    let freed = |heap: &str| found[heap]["files"].as_u64().unwrap() as usize;
    assert!(freed("blobs") >= 3 && freed("cache") == freed("blobs") && freed("leftovers") == 1, "{found}");
    assert_eq!(lab.files("hvo-data/blobs").len(), blobs + 1 - freed("blobs"));
    assert_eq!(lab.files("hvo-data/cache/media").len(), cached - freed("cache"));
    lab.ok("verify");
    assert_eq!(lab.json("stats")["datasets"], built["datasets"]);

    // The procedure comes back from its stored page, and its media are asked for again.
    assert_eq!(lab.json("crawl --reparse")["waiting"], freed("blobs"));
    std::fs::rename(lab.path("hvo-data/blobs"), lab.path("shared")).unwrap();
    lab.fails("gc --set folders.blobs=../shared", 1, "--unshared");
}

#[test]
fn completions_know_every_command_and_flag() {
    let lab = Lab::new();
    let matches = |pattern: &str, text: &str| -> Vec<String> {
        regex::Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
    };
    let scripts = ["bash", "zsh", "fish"].map(|shell| lab.ok(&format!("completions {shell}")).stdout);
    let help = lab.ok("--help").stdout;
    let commands = matches(r"(?m)^  ([a-z]+)  ", help.split("  help  ").next().unwrap());
    assert!(commands.len() > 20, "{commands:?}");
    for command in commands {
        let flags = matches(r"(?m)^      --([a-z0-9-]+)", &lab.ok(&format!("{command} --help")).stdout);
        assert!(flags.contains(&"workspace".into()), "{command}: {flags:?}");
        // Each pattern captures the section of a script that belongs to this command.
        let patterns = [
            format!(r"hvo__(?:subcmd__)?{command}\)\s+opts=(.*)"),
            format!(r"(?s)\({command}\)\n(.*?);;"),
            format!(r#"using_subcommand {command}"(.*)"#),
        ];
        for (script, pattern) in scripts.iter().zip(patterns) {
            let offered = matches(r"(?:--|-l )([a-z0-9-]+)", &matches(&pattern, script).join("\n"));
            assert!(flags.iter().all(|flag| offered.contains(flag)), "{pattern}: {flags:?} and {offered:?}");
        }
    }
}
