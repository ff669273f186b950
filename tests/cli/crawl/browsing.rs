//! What a browser does without being asked, and what a site asks of crawlers.

use serde_json::json;

use crate::support::Lab;
use crate::support::site::{Reply, Site};

fn page(head: &str, folder: &str) -> Reply {
    let steps = ["Boil", "Warm", "Pour"].map(|text| json!({"text": text, "image": format!("{folder}{text}.png")}));
    let guide = json!({"@type": "HowTo", "step": steps});
    Reply::ok(format!(r#"<html>{head}<script type="application/ld+json">{guide}</script>"#))
        .header("Content-Type", "text/html")
}

fn site() -> Site {
    Site::serve(|asked| match &*asked.path {
        "/deep/base" => page(r#"<base href="/">"#, "img/"),
        "/cookie" if asked.headers.contains("seen=1") => page("", "/img/"),
        "/cookie" => Reply::redirect("/cookie").header("Set-Cookie", "seen=1"),
        "/moved" => Reply::ok(r#"<html><meta http-equiv="Refresh" content="0; URL='/deep/base'">"#),
        "/noai-tag" => page(r#"<meta name="robots" content="index, noai">"#, "/img/"),
        "/noai-header" => page("", "/img/").header("X-Robots-Tag", "noai"),
        "/noimageai" => page(r#"<meta name="robots" content="noimageai">"#, "/img/"),
        "/marked-pictures" => page("", "/marked/"),
        "/lost-pictures" => page("", "/lost/"),
        "/moved-pictures" => page("", "/old/"),
        path if path.starts_with("/marked/") => Reply::ok(path).header("X-Robots-Tag", "noimageai"),
        path if path.starts_with("/lost/") => Reply::redirect("/img/logo.png"),
        path if path.starts_with("/old/") => Reply::redirect(&path.replace("/old/", "/img/new-")),
        path if path.starts_with("/img/") => Reply::ok(path),
        _ => Reply::status(404),
    })
}

/// The procedures and the media that the store has after a crawl, and after its pages are parsed again.
fn crawl(site: &Site, path: &str, flags: &str) -> [u64; 2] {
    let lab = Lab::new();
    lab.run(&format!("crawl {} --delay 0 {flags}", site.url(path)));
    lab.run(&format!("crawl --reparse {flags}"));
    lab.ok("gc");
    [lab.json("status")["procedures"].as_u64().unwrap(), lab.files("hvo-data/blobs").len() as u64]
}

#[test]
fn base_cookies_and_refresh_are_followed() {
    let site = site();
    for path in ["/deep/base", "/cookie", "/moved", "/moved-pictures"] {
        assert_eq!(crawl(&site, path, ""), [1, 3], "{path}");
    }
}

#[test]
fn noai_marks_are_obeyed_unless_the_user_says_otherwise() {
    let site = site();
    for (path, procedures) in [("/noai-tag", 0), ("/noai-header", 0), ("/noimageai", 1), ("/marked-pictures", 1)] {
        assert_eq!(crawl(&site, path, ""), [procedures, 0], "{path}");
        assert_eq!(crawl(&site, path, "--set crawl.obey_noai=false"), [1, 3], "{path}");
    }
}

#[test]
fn the_one_picture_that_all_lost_ones_lead_to_is_none_of_them() {
    assert_eq!(crawl(&site(), "/lost-pictures", ""), [1, 0]);
}
