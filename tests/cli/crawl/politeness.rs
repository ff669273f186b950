//! Which hosts the crawler contacts, and how often. Waits have only lower bounds, so a slow machine cannot fail them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{crawl_line, site_of, stored_ids, totals};
use crate::support::site::{Reply, Site, sitemap};
use crate::support::{Lab, Ran, wait_until};

fn shortest_gap(site: &Site) -> f64 {
    site.log().windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64()).fold(f64::INFINITY, f64::min)
}

#[test]
fn robots_txt_binds_pages_media_and_every_hop_of_a_redirect() {
    const RULES: &str = "User-agent: *\nDisallow: /\n\nUser-agent: HVO\nDisallow: /A1\nAllow: /A1$\nDisallow: /*-2.mp4\nDisallow: /Asecret";
    let site = site_of(12, |asked| match &*asked.path {
        "/robots.txt" => Some(Reply::redirect("/rules.txt")),
        "/rules.txt" => Some(Reply::ok(RULES)),
        "/A2" => Some(Reply::redirect("/Asecret")),
        _ => None,
    });
    let lab = Lab::new();
    assert_eq!(totals(&lab.json(&format!("{} --set crawl.contact=lab@howto.example", crawl_line(&site)))), [9, 0, 0]);
    assert_eq!(
        ["/robots.txt", "/A1", "/A10", "/Asecret", "/video/A0-1.mp4", "/video/A0-2.mp4"]
            .map(|path| site.times_asked(path)),
        [1, 1, 0, 0, 1, 0]
    );
    assert!(
        site.log()
            .iter()
            .all(|asked| asked.headers.contains("user-agent: hvo/") && asked.headers.contains("lab@howto.example"))
    );
    Lab::new().fails(&format!("{} --set crawl.user_agent=other/1.0", crawl_line(&site)), 1, "robots.txt disallows it");
}

#[test]
fn a_robots_txt_that_cannot_be_read_allows_nothing_and_fails_nothing() {
    let lab = Lab::new();
    let site = site_of(1, |asked| (asked.path == "/robots.txt" && asked.earlier < 5).then(|| Reply::status(503)));
    assert_eq!(
        totals(&lab.fails(&format!("{} --json", crawl_line(&site)), 1, "robots.txt cannot be read").json()),
        [0, 0, 1]
    );
    assert_eq!(site.paths(), ["/robots.txt"; 5]);
    assert_eq!(totals(&lab.json("crawl --delay 0")), [1, 0, 0]);
}

#[test]
fn the_longer_of_the_delay_and_crawl_delay_parts_all_requests() {
    for (delay, crawl_delay) in [(0.2, 0.05), (0.0, 0.2)] {
        let site = site_of(2, move |asked| {
            (asked.path == "/robots.txt").then(|| Reply::ok(format!("User-agent: *\nCrawl-delay: {crawl_delay}")))
        });
        Lab::new().ok(&format!("crawl {} --delay {delay}", site.url("/sitemap.xml")));
        assert!(site.log().len() == 8 && shortest_gap(&site) >= 0.199, "{}", shortest_gap(&site));
    }
}

#[test]
fn the_default_delay_is_three_seconds_and_status_tells_the_time_left() {
    let lab = Lab::new();
    let site = site_of(100, |_| None);
    let mut child = lab.command(&format!("crawl {}", site.url("/sitemap.xml"))).spawn().unwrap();
    wait_until(|| site.times_asked("/sitemap.xml") == 1 && lab.json("status")["done"].as_u64() > Some(0));
    let status = lab.json("status");
    lab.fails("crawl", 1, "another hvo is writing the store");
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(shortest_gap(&site) >= 2.99);
    assert!(status["seconds_left"].as_f64().unwrap() >= 3.0 * 90.0, "{status}");
}

#[test]
fn retry_after_pauses_the_whole_host_media_too() {
    let site = site_of(3, |asked| {
        (asked.path == "/A1" && asked.earlier == 0).then(|| Reply::status(429).header("Retry-After", "2"))
    });
    assert_eq!(totals(&Lab::new().json(&format!("crawl {} --delay 0.01", site.url("/sitemap.xml")))), [3, 0, 0]);
    let log = site.log();
    let refused = log.iter().position(|asked| asked.path == "/A1").unwrap();
    assert!((log[refused + 1].at - log[refused].at).as_secs_f64() >= 1.99);
}

#[test]
fn hosts_run_side_by_side_and_a_pause_outlasts_the_process() {
    let is_refusing = Arc::new(AtomicBool::new(false));
    let flag = is_refusing.clone();
    let paused = site_of(1, move |_| {
        Some(Reply::status(429).header("Retry-After", "3600")).inspect(|_| flag.store(true, Ordering::Relaxed))
    });
    let lab = Lab::new();
    let free = site_of(3, |_| None);
    let mut child = lab.command(&format!("{} {}", crawl_line(&paused), free.url("/sitemap.xml"))).spawn().unwrap();
    wait_until(|| is_refusing.load(Ordering::Relaxed) && free.log().len() == 11);
    wait_until(|| lab.json("status")["seconds_left"].as_f64() > Some(3_000.0));
    child.kill().and_then(|()| child.wait()).unwrap();

    let other = site_of(1, |_| None);
    let mut child = lab.command(&crawl_line(&other)).spawn().unwrap();
    wait_until(|| other.log().len() == 5);
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(paused.log().len(), 1);
}

/// Every request goes to the test's own server, as a proxy, so these names are never resolved.
#[test]
fn wikihow_is_asked_for_nothing_without_permission_which_is_then_remembered() {
    let proxy = Site::serve(|asked| match asked.path.rsplit('/').next().unwrap() {
        "robots.txt" => Reply::status(404),
        "mirror.xml" => Reply::ok(sitemap(["http://www.wikihow.example/A0"])),
        name => Reply::ok(crate::support::site::article(name)),
    });
    let lab = Lab::new();
    let crawl = |flags: &str| {
        let mut command = lab.command(&format!(
            "crawl {flags} --delay 0 --require text --set crawl.start=http://www.wikihow.example/A9"
        ));
        Ran::of(command.env("HTTP_PROXY", &proxy.origin).spawn().unwrap())
    };
    for flags in
        ["", "http://www.wikihow.example/A0", "http://mirror.example/mirror.xml --allow-host www.wikihow.example"]
    {
        assert_eq!(crawl(flags).says("written permission").says("wiki@wikihow.com").says("hvo import").code, Some(1));
    }
    assert!(!proxy.paths().iter().any(|path| path.contains("wikihow")));
    crawl("--have-permission").ok();
    crawl("http://www.wikihow.example/A1").ok();
    crawl("").ok();
    assert_eq!(stored_ids(&lab), ["A0-1", "A1-1"]);
}

#[test]
fn a_link_does_not_lead_to_a_loopback_host_that_the_user_did_not_name() {
    let inner = site_of(0, |_| None);
    let by_another_name = inner.url("/A1").replace("127.0.0.1", "localhost");
    let lab = Lab::new();
    let site = site_of(2, move |asked| (asked.path == "/A1").then(|| Reply::redirect(&by_another_name)));
    assert_eq!(totals(&lab.json(&crawl_line(&site))), [1, 0, 0]);
    assert!(inner.log().is_empty());
    lab.ok("status").says("--allow-host");
    assert_eq!(totals(&lab.json("crawl --retry-failed --allow-host localhost --delay 0")), [2, 0, 0]);
}
