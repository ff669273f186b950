//! Passwords and tokens stay in the store, and a file grants no host.

use super::*;
use crate::support::site::{Reply, Site, sitemap};

const SECRET: &str = "s3cret";

fn png(seed: u64) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    picture(seed).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

/// Every link on it has a token. One image is missing, one is damaged, and one page is gone.
fn site() -> Site {
    Site::serve(|asked| {
        let name = asked.path[1..].split(['?', ';']).next().unwrap();
        let seed = name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31) + u64::from(byte));
        match name {
            "sitemap.xml" => Reply::ok(sitemap((0..12).map(|page| format!("/page{page}?key={SECRET}{page}")))),
            "page0" | "robots.txt" | "page1-0.png" => Reply::status(404),
            "page2" => Reply::redirect(&format!("/moved;jsessionid={SECRET}")),
            "page3-0.png" => Reply::ok("no picture"),
            _ if name.ends_with(".png") => Reply::ok(png(seed)),
            _ => {
                let step = |at| json!({"text": format!("{seed} {at}{seed}"), "image": format!("/{name}-{at}.png?X-Amz-Signature={SECRET}")});
                let guide = json!({"@type": "HowTo", "name": name, "step": [step(0), step(1)]});
                Reply::ok(format!(
                    r#"<link rel="license" href="/licence?token={SECRET}"><link hreflang="en" href="/en-{name}?t={SECRET}">
                       <script type="application/ld+json">{guide}</script>"#
                ))
            }
        }
    })
}

#[test]
fn a_secret_in_any_address_reaches_no_output_log_or_message() {
    let lab = Lab::new();
    let site = site();
    let origin = site.origin.replace("//", &format!("//ann:{SECRET}@"));
    let record = |(number, mut record): (usize, Value)| {
        let address = format!("{origin}/own{number}?auth={SECRET}");
        for key in ["id", "group", "url", "licence"] {
            record[key] = json!(address);
        }
        for (at, step) in record["steps"].as_array_mut().unwrap().iter_mut().enumerate() {
            step["image"] = json!(format!("{origin}/own{number}-{at}.png?{SECRET}"));
            step["image_licence"] = json!(address);
        }
        record
    };
    lab.write_records("own.jsonl", noise_records(0..8).enumerate().map(record));
    lab.write_records("bad.jsonl", [json!({"steps": [{"image": format!("ftp://ann:{SECRET}@howto.example/a.png")}]})]);
    lab.write("hvo-data/hvo.toml", format!("sources.crawl = ['{origin}/sitemap.xml?token={SECRET}']\ncrawl.delay = 0"));
    lab.write("plan.toml", "run.counts.model = 'word-counts'\ntable.all.rows = [{ run = 'counts' }]");

    let exports = ["jsonl", "parquet", "wikihvo", "links", "benchmark --set vota.inputs.vision=false"];
    let mut lines: Vec<String> = [
        "parse own.jsonl",
        "import own.jsonl --dry-run",
        "import own.jsonl bad.jsonl",
        "build --require image",
        "run plan.toml --require image",
        "crawl --retry-failed",
        "status --failed",
        "settings",
        "stats --rejected",
        "eval counts --on train --predictions predictions.jsonl",
        "eval counts --input own.jsonl --set include_seen=true",
        "score predictions.jsonl",
        "compare counts",
        "order counts own.jsonl --out ordered.jsonl",
        "check counts own.jsonl --threshold 0",
        "report --on train",
        "verify",
        "gc",
    ]
    .map(String::from)
    .into();
    lines.extend((0..).zip(exports).map(|(number, format)| format!("export --out out{number} --format {format}")));
    let failing = [
        format!("crawl htp://ann:{SECRET}@howto.example/"),
        format!("import {origin}/a.csv?token={SECRET}"),
        format!("parse a.html --url http://ann:{SECRET}@[/"),
    ];
    for line in lines.iter().chain(&failing).flat_map(|line| [line.clone(), format!("{line} --json")]) {
        let ran = lab.run(&line);
        let must_work = !failing.iter().any(|bad| line.starts_with(bad)) && !line.starts_with("build");
        assert_eq!(ran.code == Some(0), must_work, "{line}: {}", ran.stderr);
        assert!(!(ran.stdout.contains(SECRET) || ran.stderr.contains(SECRET)), "{line}: {}{}", ran.stdout, ran.stderr);
    }
    // The site still got what it needs, and pages that differ only in a token stay apart.
    assert!(site.log().iter().any(|asked| asked.headers.contains("authorization") && asked.path.contains(SECRET)));
    assert_eq!(sizes(&lab.json("stats")).iter().sum::<u64>(), 17);

    let holders =
        lab.files("").into_iter().filter(|(_, bytes)| memchr::memmem::find(bytes, SECRET.as_bytes()).is_some());
    let holders: Vec<_> = holders.map(|(file, _)| file.display().to_string()).collect();
    assert_eq!(holders, ["bad.jsonl", "hvo-data/hvo.toml", "hvo-data/store.sqlite", "own.jsonl"]);
}

#[test]
fn only_the_user_allows_a_private_host_and_can_take_that_back() {
    let lab = Lab::new();
    let site = site();
    let import = |id: &str| {
        let steps =
            [0, 1].map(|at| json!({"text": format!("{id} {at}"), "image": site.url(&format!("/{id}-{at}.png"))}));
        lab.write_records(&format!("{id}.jsonl"), [json!({"steps": steps})]);
        lab.ok(&format!("import {id}.jsonl"))
    };
    import("a").says("--allow-host 127.0.0.1");
    lab.ok("crawl --delay 0").says("--allow-host 127.0.0.1");
    assert!(site.log().is_empty());
    assert_eq!(lab.json("crawl --delay 0 --allow-host 127.0.0.1")["media_fetched"], 2);
    assert_eq!(lab.json("status")["allowed_hosts"], json!(["127.0.0.1"]));

    import("b");
    assert_eq!(lab.json("crawl --delay 0 --disallow-host 127.0.0.1")["media_fetched"], 0);
    lab.ok("import b.jsonl --allow-host 127.0.0.1");
    assert_eq!(lab.json("crawl --delay 0")["media_fetched"], 2);
}

#[test]
fn robots_rules_hold_in_any_spelling_and_an_empty_one_allows_nothing_more() {
    for (rules, asked_for) in [
        ("Disallow: /%61\nDisallow: /caf%c3%a9\nDisallow: /%7Eann", vec!["/b"]),
        ("Disallow: /\r\nDisallow:\r\n", vec![]),
        ("Disallow: # none\nUser-agent: other\nDisallow: /", vec!["/a", "/b", "/café", "/~ann"]),
    ] {
        let site = Site::serve(move |asked| match &*asked.path {
            "/robots.txt" => Reply::ok(format!("User-agent: *\n{rules}")),
            _ => Reply::status(404),
        });
        Lab::new()
            .run(&format!("crawl {} --delay 0", ["/a", "/b", "/café", "/~ann"].map(|path| site.url(path)).join(" ")));
        let mut paths = site.paths().split_off(1);
        paths.sort();
        assert_eq!(paths, asked_for, "{rules}");
    }
}
