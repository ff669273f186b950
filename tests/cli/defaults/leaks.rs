//! Credentials and private parts of a video leave the machine by no route, and other text stays as it is.

use std::process::Command;

use super::*;
use crate::support::site::{Asked, Reply, Site, sitemap};
use crate::support::video::ffmpeg;
use crate::support::{Ran, column, records_in};

const SECRET: &str = "s3cret";

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

fn chat_server(content: &'static str, finish_reason: &'static str) -> Site {
    let answer = json!({"choices": [{"finish_reason": finish_reason, "message": {"content": content}}]});
    Site::serve(move |_| Reply::ok(answer.to_string()))
}

#[test]
fn a_secret_in_any_text_reaches_no_shard_export_report_or_server() {
    let lab = Lab::new();
    let record = |(number, mut record): (usize, Value)| {
        let text = format!("See https://ann:{SECRET}@howto.example/{number}?token={SECRET}&page=2.");
        record["title"] = json!(text);
        record["section"] = json!(text);
        record["categories"] = json!([text]);
        record["steps"][0]["text"] = json!(text);
        record["steps"][1]["headline"] = json!(format!("Run psql postgres://ann:{SECRET}@db/{number}"));
        record
    };
    lab.write_records("own.jsonl", noise_records(0..8).enumerate().map(record));
    let server = chat_server("[1, 2]", "stop");
    lab.ok("import own.jsonl");
    lab.ok("build --require text --split 1:0:0 --set split.duplicates=false");
    lab.ok("report --on train");
    for format in ["jsonl", "parquet", "wikihvo"] {
        lab.ok(&format!("export --format {format} --out {format}"));
    }
    lab.write("steps.txt", format!("Clone https://ann:{SECRET}@howto.example/a.git\nBuild it\n"));
    lab.ok(&format!("order steps.txt --model {}#m --out ordered.jsonl", server.origin));

    assert!(lab.read("jsonl/procedures.jsonl").contains("See https://howto.example/3?page=2."));
    assert!(server.log().iter().all(|asked| asked.body.contains("Clone https://howto.example/a.git")));
    let holders = lab.files("").into_iter().filter(|(_, bytes)| holds(bytes, SECRET));
    let holders: Vec<_> = holders.map(|(file, _)| file.display().to_string()).collect();
    assert_eq!(holders, ["hvo-data/store.sqlite", "own.jsonl", "steps.txt"]);
}

#[test]
fn text_without_a_secret_is_printed_as_it_is() {
    let lab = Lab::new();
    let steps = [
        "export A=1;B=2",
        "Uncomment #Port=2222",
        "Open https://howto.example/view.php?guide=7",
        "Select //div[@id]",
        "git clone ssh://git@howto.example/a",
    ];
    lab.write_records("steps.jsonl", [json!({"steps": steps})]);
    assert_eq!(column(&lab.json("import steps.jsonl --dry-run")["first"]["steps"], "headline"), json!(steps));
    steps.into_iter().fold(lab.ok("import steps.jsonl --dry-run"), Ran::says);
}

#[test]
fn a_release_keeps_its_urls_apart_or_is_refused() {
    let crawled = |queries: [&'static str; 3]| {
        let site = Site::serve(move |asked| match asked.path.split_once('?') {
            Some((_, query)) => {
                let guide = json!({"@type": "HowTo", "step": [format!("Open {query}"), format!("Close {query}")]});
                Reply::ok(format!(r#"<script type="application/ld+json">{guide}</script>"#))
            }
            None if asked.path == "/sitemap.xml" => Reply::ok(sitemap(queries.map(|one| format!("/view.php?{one}")))),
            None => Reply::status(404),
        });
        let lab = Lab::new();
        lab.ok(&format!("crawl {} --delay 0", site.url("/sitemap.xml")));
        lab.ok("build --require text --split 1:0:0");
        (lab, site)
    };
    let (lab, site) = crawled(["guide=1", "guide=2", "guide=green-tea"]);
    lab.ok("export --format links --out release");
    lab.ok("import release --allow-host 127.0.0.1 --workspace w");
    // A crawl with an empty queue would begin at `crawl.start`, so that is kept on this test's server.
    lab.ok(&format!("crawl --delay 0 --workspace w --set crawl.start={}", site.url("/none")));
    assert_eq!(lab.json("build --workspace w")["releases"]["wikihvo"]["same_fingerprint"], true);

    let (lab, _site) = crawled(["token=1", "token=2", "guide=3"]);
    lab.fails("export --format links --out release", 1, "2 pages have the URL");
    assert!(!lab.path("release/release.json").exists());
}

#[test]
fn an_export_holds_only_the_labelled_spans_without_sound_or_metadata() {
    let lab = Lab::new();
    let inputs = "-f lavfi -i testsrc2=size=64x36:rate=5:duration=30 -f lavfi -i sine=duration=30:sample_rate=8000";
    ffmpeg(&lab, &format!("{inputs} -metadata location=+48.8577+002.2950/ -metadata title={SECRET} whole.mp4"));
    let jpeg = hvo_media::images::to_jpeg(&picture(1), 90).unwrap();
    let comment = [&[0xff, 0xfe, 0, 8], SECRET.as_bytes()].concat();
    lab.write("photo.jpg", [&jpeg[..2], &comment, &jpeg[2..]].concat());
    let step = |text, start: u32| json!({"text": text, "image": "photo.jpg", "video": "whole.mp4", "start": start, "end": start + 2});
    lab.write_records("a.jsonl", [json!({"steps": [step("Mix.", 4), step("Bake.", 20)]})]);
    lab.ok("import a.jsonl");
    lab.ok("build --split 1:0:0 --set media.frames=2 --set media.picture_size=36");
    lab.ok("export --format jsonl --out out");

    for step in records_in(&lab.read("out/procedures.jsonl"))[0]["steps"].as_array().unwrap() {
        let mut probe = Command::new("ffprobe");
        probe.args(["-v", "error", "-show_streams", "-show_format", "-of", "json"]);
        let printed = probe.arg(lab.path("out").join(step["video"].as_str().unwrap())).output().unwrap().stdout;
        let about: Value = serde_json::from_slice(&printed).unwrap();
        assert_eq!(about["format"]["duration"], "2.000000");
        assert_eq!(column(&about["streams"], "codec_type"), json!(["video"]));
        assert!(!holds(&printed, "48.8577") && step["image"].is_string());
    }
    assert!(lab.files("out").values().all(|bytes| !holds(bytes, SECRET)));
}

#[test]
fn keys_and_tokens_go_over_plain_http_only_to_loopback() {
    let has_key = |asked: &Asked| asked.headers.contains(SECRET);
    let lab = Lab::new();
    lab.write("steps.txt", "Boil it\nPour it\n");
    let proxy = Site::serve(|_| Reply::status(401));
    for line in ["order steps.txt --model ORIGIN#m", "prefetch berson --set berson.inputs.text_encoder=lab/tiny"] {
        let server = Site::serve(|_| Reply::status(401));
        let run = |origin: &str, proxy: &str| {
            let mut command = lab.command(&line.replace("ORIGIN", origin));
            command.envs([("HVO_API_KEY", SECRET), ("HF_TOKEN", SECRET), ("HF_ENDPOINT", origin)]);
            Ran::of(command.envs([("HF_HUB_OFFLINE", "0"), ("HTTP_PROXY", proxy)]).spawn().unwrap())
        };
        // The address 0.0.0.0 is not loopback, but a connection to it reaches this test's own server.
        let ran = run(&server.origin.replace("127.0.0.1", "0.0.0.0"), "");
        assert!(!server.log().is_empty() && !server.log().iter().any(has_key), "{line}");
        ran.says("only over HTTPS or to loopback");
        run(&server.origin, &proxy.origin);
        assert!(server.log().iter().any(has_key) && proxy.log().is_empty(), "{line}");
    }
}

#[test]
fn a_reply_that_was_cut_off_is_no_answer() {
    let lab = Lab::new();
    lab.write("steps.txt", "Boil it\nPour it\n");
    for reason in ["length", "content_filter"] {
        let server = chat_server("As given they are [2, 1], but that cannot be right, because the", reason);
        let line = format!("order steps.txt --model {}#m", server.origin);
        assert_eq!(lab.fails(&line, 1, &format!("(finish_reason is {reason})")).stdout, "");
    }
}
