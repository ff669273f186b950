//! The contract of the command line as a whole.

use crate::support::{Lab, Ran, noise_records};

#[test]
fn settings_are_layered_and_global_flags_go_on_either_side() {
    let lab = Lab::new();
    lab.write_records("steps.jsonl", noise_records(0..12));
    lab.ok("--workspace w import steps.jsonl");
    let train_share =
        |line: &str| lab.json(line)["datasets"]["wikihvo"]["splits"]["train"]["procedures"].as_u64().unwrap();
    lab.write("w/hvo.toml", "split.ratio = '1:1:1'");
    lab.write("half.toml", "\u{feff}[split]\r\nratio = '2:1:1'\r\n");
    assert_eq!(train_share("build --require text --workspace w"), 4);
    assert_eq!(train_share("--pipeline half.toml build --require text --workspace w --pipeline cpu"), 6);
    assert_eq!(
        train_share(
            "--set split.ratio=1:0:0 --workspace w build --set dataset.wikihvo.require=text --set dataset.pairwise.require=text --pipeline half.toml"
        ),
        12
    );
    assert_eq!(train_share("--workspace w build --split 1:1:2 --set split.ratio=1:0:0 --require text"), 3);
}

#[test]
fn wrong_usage_exits_with_2_and_a_failure_with_1_and_neither_creates_anything() {
    let lab = Lab::new();
    for (line, code, cause) in [
        ("build --split 8:2", 2, "such as 8:1:1"),
        ("build --set media.frame=3", 2, "the nearest is media.frames"),
        ("build --pipeline laptop", 2, "one of paper, base, cpu"),
        ("crawl howto.example", 2, "starts with http"),
        ("crawl http://127.0.0.1:9/ --delay nan", 2, "delay must be"),
        ("frames a.mp4 --out f --start 5 --end 5", 2, "--end must be after --start"),
        ("build", 1, "start with `hvo crawl` or `hvo import`"),
        ("stats", 1, "run `hvo build` first"),
        ("import absent.jsonl", 1, "no file or folder absent.jsonl"),
    ] {
        assert_eq!(lab.fails(&format!("{line} --json"), code, cause).stdout, "");
    }
    assert!(lab.files("").is_empty());
}

#[test]
fn a_closed_pipe_is_no_error() {
    let lab = Lab::new();
    lab.write_records("steps.jsonl", noise_records(0..5_000));
    let mut child = lab.command("parse steps.jsonl").spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(Ran::of(child).ok().stderr, "");
}

#[test]
fn a_users_text_cannot_steer_the_terminal() {
    let lab = Lab::new();
    lab.write("steps.jsonl", r#"{"id": "\u001b[2Jgone", "steps": ["alone"]}"#);
    lab.ok("import steps.jsonl");
    lab.run("build --split 1:0:0 --require text");
    assert!(!lab.ok("stats --rejected").says("[2Jgone").stdout.contains('\u{1b}'));
}

/// Those two libraries are most of the time that a command takes to start. src/cli/program.rs says how they are kept out.
#[test]
#[cfg(all(target_os = "linux", not(debug_assertions)))]
fn each_program_loads_only_its_own_library_and_hvo_says_so_if_hvo_full_is_not_beside_it() {
    use std::process::Command;

    let libraries = |program| String::from_utf8(Command::new("ldd").arg(program).output().unwrap().stdout).unwrap();
    let programs = [env!("CARGO_BIN_EXE_hvo"), env!("CARGO_BIN_EXE_hvo-full"), env!("CARGO_BIN_EXE_hvo-worker")];
    let loaded = programs.map(libraries).map(|all| ["libc10", "libavcodec"].map(|name| all.contains(name)));
    assert_eq!(loaded, [[false, false], [cfg!(feature = "train"), false], [false, cfg!(feature = "video")]]);

    let lab = Lab::new();
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_hvo")).arg(lab.path("hvo")).status().unwrap().success());
    let said = Command::new(lab.path("hvo")).arg("doctor").current_dir(lab.path("")).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("hvo-full, which must lie beside hvo"));
}
